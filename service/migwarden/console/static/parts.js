// Pieces that several pages show.

import { NAMED } from "./data.js";
import { address, fill, h } from "./dom.js";
import { draft } from "./draft.js";
import { count, dotted } from "./words.js";

export const button = (label, onclick, kind = "plain", attributes = {}) =>
  h(`button.button.${kind}`, { type: "button", onclick, ...attributes }, label);
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const empty = (...text) => h("p.empty", text);
export const loading = (text) => h("p.empty.loading", text);
export const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
export const redraw = () => dispatchEvent(new HashChangeEvent("hashchange"));
const suggestion = (value) => h("option", { value });
export const datalist = (id, values) => h("datalist", { id }, values.map(suggestion));
export const errorsOf = (problems) => problems.filter((problem) => problem.severity === "error");

export const discardButton = () =>
  button("Discard", () => {
    if (!confirm(`Discard ${count(draft.size, "unsaved change")}?`)) return;
    draft.discard();
    redraw();
  });

export function heading(title, lead, ...actions) {
  document.title = `${title} · migwarden`;
  return h("div.heading", h("div", h("h1", title), h("div.lead", lead)), h("div.actions", actions));
}

export function card(title, aside, ...body) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), h("div.aside", aside)), body);
}

export function notice(tone, title, ...body) {
  const role = tone === "bad" ? "alert" : "status";
  return h(`div.notice.${tone}`, { role }, h("strong", title), body.length > 0 && h("div", body));
}

export function table(columns, rows, kind = "plain") {
  const head = columns.map((name) => h("th", { scope: "col" }, name));
  const cells = (row) => row.map((cell) => h("td", cell));
  const body = rows.map((row) => h("tr", cells(row)));
  return h(`table.${kind}`, h("thead", h("tr", head)), h("tbody", body));
}

/** Long lists come a page at a time. `draw` is given the items to show. */
export function paged(items, size, draw) {
  const box = h("div", { tabindex: -1 });
  const show = (shown) => {
    const more = () => {
      show(shown + size * 4);
      (box.querySelector(":scope > .more button") ?? box).focus({ preventScroll: true });
    };
    const rest = items.length - shown;
    return fill(box, draw(items.slice(0, shown)), rest > 0 && h("div.more", button(`Show more (${rest} left)`, more)));
  };
  return show(size);
}

export const pagedRows = (items, size, row) => paged(items, size, (shown) => h("ul.rows", shown.map(row)));

/** Whether the cluster runs the file's policy. */
export function clusterState(cluster) {
  const state = (tone, text, more) => h("span.state", h(`span.dot.${tone}`), h("strong", text), h("span", more));
  if (!cluster) return state("plain", "Reading the cluster…");
  if (cluster.error) return state("plain", "Showing the file alone.", cluster.error);
  if (cluster.runs_this_policy === null) return state("plain", "You may not see which policy runs.", cluster.server);
  if (cluster.runs_this_policy) return state("good", "The cluster runs this policy.", cluster.server);
  const text = cluster.deployed ? "The cluster runs another policy." : "No policy is deployed.";
  return state("warn", text, ["Deploy this one with ", h("code", "pulumi up"), "."]);
}

const TONES = { error: "bad", warning: "warn", info: "plain" };

export function findings(groups) {
  return groups.map(({ code, title, severity, findings }, index) => {
    // What RBAC hides fails an audit, but is nothing that the reader could put right here.
    const isUnseen = code === "unseen";
    const isOpen = index === 0 || (severity === "error" && findings.length <= 3);
    const tally = isUnseen ? findings.length : count(findings.length, severity === "info" ? "note" : severity);
    const isMild = isUnseen || findings.every(({ observed }) => observed);
    return h(
      "details.findings",
      { open: isOpen },
      h("summary", h("span", title), badge(tally, isMild ? "plain" : TONES[severity])),
      pagedRows(findings, 5, finding),
    );
  });
}

export const namespaceOf = ({ kind, namespace, name }) => (kind === "Namespace" ? name : namespace);

function finding({ kind, namespace, name, message, observed }) {
  const home = namespaceOf({ kind, namespace, name });
  const link = home && h("a", { href: address("namespace", home) }, home);
  const form = kind === "Department" && formAddress(["departments", name]);
  const subject = kind === "Namespace" ? link : [link, home && " / ", form ? h("a", { href: form }, name) : name];
  const mode = observed && [" ", badge("observe", "warn")];
  const head = kind !== "" && h("div.subject", h("span.muted", kind), " ", subject, mode);
  return h("li", head, h("div.message", message));
}

export function violations(list) {
  return list.map(({ code, message }) => h("div.violation", h("code", code), h("span.message", message)));
}

/** The form that holds a path of the policy, if one does. */
export function formAddress(path) {
  if (["cluster", "loans", "exceptions", "prices"].includes(path[0])) return address("edit", path[0]);
  const exists = NAMED.includes(path[0]) && path.length > 1 && draft.get(path.slice(0, 2));
  return exists ? address("edit", path[0], path[1]) : null;
}

export function pathLink(path) {
  const href = formAddress(path);
  return href ? h("a.path", { href }, dotted(path)) : h("span.path", dotted(path));
}

export function problems(list) {
  const row = ({ path, file, line, message }) => {
    const place = [file, line && `line ${line}`].filter(Boolean).join(", ");
    return h("li", h("div.subject", pathLink(path), " ", h("span.muted", place)), h("div.message", message));
  };
  return pagedRows(list, 10, row);
}

/** With `named`, each file's lines follow its name. */
export function diff(text, label, { named = false } = {}) {
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  const lines = text.split(/\r?\n/).slice(0, -1);
  const startsFile = (index) => ["--- ", "+++ ", "@@ "].every((start, by) => lines[index + by]?.startsWith(start));
  const rows = lines.flatMap((line, index) => {
    if (startsFile(index)) return named ? [["name", line.slice("--- ".length)]] : [];
    return startsFile(index - 1) ? [] : [[kinds[line[0]] ?? "context", line]];
  });
  const row = ([kind, line]) => h(`div.${kind}`, line);
  return paged(rows, 400, (shown) => h("div.diff", { role: "group", "aria-label": label }, shown.map(row)));
}

export function failure(error) {
  // Only these two are wholly our own words, in which backticks mark code.
  const message = [0, 401].includes(error.status) ? prose(error.message) : error.message;
  return notice("bad", message, ...(error.problems?.length ? [problems(error.problems)] : []));
}

/** What a report was made from, if that is not simply the file. */
export function draftNotice(basis) {
  const review = h("a", { href: "#/review" }, "Review them");
  if (basis === "invalid-draft") {
    return notice("warn", "Your unsaved changes have errors, so this shows the saved file. ", review);
  }
  return basis === "draft" && notice("plain", [`With your ${count(draft.edits.length, "unsaved change")}. `, review]);
}
