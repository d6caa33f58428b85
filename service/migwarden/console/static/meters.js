// Bars for GPUs, from the rows of a usage report.

import { h } from "./dom.js";
import { ANY, SLICES, profile } from "./words.js";

export const legend = (limit) =>
  h("span.legend", h("span.used", "used"), h("span.granted", "granted"), h("span.limit", limit));

/**
 * A bar for each row: what is used and granted, against the budget or else what is present. null is unknown.
 * `plus_any` marks a total that leaves out grants of `any`.
 */
export function meters(rows) {
  const [total, profiles] = [rows.find(isTotal), rows.filter((row) => !isTotal(row))];
  const largest = Math.max(...profiles.map((row) => row.granted ?? 0));
  return [profiles.map((row) => meter(row, largest)), total && meter(total, 0)];
}

const isTotal = (row) => row.resource === SLICES;

export const isOverused = ({ used, granted, plus_any }) => granted !== null && !plus_any && used > granted;
export const isOverborrowed = ({ borrowed, may_borrow }) => may_borrow != null && borrowed > may_borrow;

function meter(row, largest) {
  const { resource, used, granted, budget = null, present = null, limit = null, pending, tighter_quotas = [] } = row;
  const track = budget ?? present;
  // With only grants known, each bar would be full; they are compared with each other instead.
  const scale = Math.max(used ?? 0, granted ?? 0, limit ?? 0, track ?? (used === null ? largest : 0), 1);
  const layer = (kind, amount) => {
    const element = h(`span.${kind}`);
    element.style.width = `${(100 * (amount ?? 0)) / scale}%`;
    return element;
  };
  // Under a gpuLimit, grants are meant to come to more than there is.
  const isShort = present !== null && Math.min(granted, limit ?? Infinity) > present;
  const excess = budget === null ? isShort : granted > budget;
  const figure = (amount, name, tone) =>
    amount != null && h(`span.${tone ? "warn" : "plain"}`, h("b", amount), ` ${name}`);
  const notes = sharing(row);
  return h(
    isTotal(row) ? "div.meter.total" : "div.meter",
    h("span.profile", { title: resource }, profile(resource)),
    h(
      "span.bar",
      { "aria-hidden": "true" },
      layer("limit", track),
      layer(row.any ? "granted.any" : "granted", granted),
      layer("used", used),
      excess && layer("excess", track),
      limit !== null && layer("cap", limit),
    ),
    h(
      "span.figures",
      figure(used, pending ? `used (${pending} pending)` : "used", isOverused(row) || (limit !== null && used > limit)),
      figure(limit, "limit"),
      figure(grantOf(row), "granted", excess),
      figure(budget, "budget"),
      figure(present, "present", isShort && !excess),
    ),
    notes.length > 0 && h("p.shared", notes),
    tighter_quotas.map((quota) => h("p.capped", otherQuota(quota))),
  );
}

export const grantOf = ({ granted, any, plus_any }) =>
  any || (plus_any && !granted) ? ANY : plus_any ? `${granted} + ${ANY}` : granted;

function sharing(row) {
  const { granted, any, loaned, borrowed, may_borrow: most } = row;
  const borrowing = most == null ? `${borrowed} borrowed` : `${borrowed} of ${most} borrowed`;
  return [
    isTotal(row) && h("span", "all MIG profiles together"),
    any && h("span", `up to ${granted} within the slices`),
    loaned ? h("span", loaned > 0 ? `loans add ${loaned}` : `loans take ${-loaned}`) : false,
    (borrowed > 0 || most > 0) &&
      h(isOverborrowed(row) ? "span.warn" : "span", borrowed === null ? `may borrow ${most}` : borrowing),
  ].filter(Boolean);
}

export function otherQuota({ name, hard, scopes }) {
  const whose = scopes.length ? ` to pods that are ${scopes.join(" and ")}` : "";
  return `The ResourceQuota “${name}” allows ${hard}${whose}. It is not part of the policy.`;
}
