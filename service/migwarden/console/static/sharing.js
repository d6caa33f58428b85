// The cards for loans, people and time limits. Each is left out where it has nothing to show.

import { address, h } from "./dom.js";
import { badge, card, empty, paged, pagedRows, table } from "./parts.js";
import { profile, spelled } from "./words.js";

// In the order in which they are shown.
const STATES = ["running", "coming", "ended"];

const link = (name) => h("a", { href: address("namespace", name) }, name);

/** Each loan is as its `project` sees it. */
export function loansCard(loans) {
  const row = ({ project, received, other, gpus, start, until, reason, state }) => {
    const [from, to] = received ? [other, project] : [project, other];
    return h(
      "li",
      h(
        "div.subject.spread",
        h("span", h("code", spelled(gpus)), " from ", from ? link(from) : "the budget", " to ", link(to)),
        badge(state, state === "running" ? "good" : "plain"),
      ),
      h("div.note", start ? `${start} until ${until}` : `Until ${until}`),
      h("div.message", reason),
    );
  };
  const sorted = loans.toSorted((one, other) => STATES.indexOf(one.state) - STATES.indexOf(other.state));
  return loans.length > 0 && card("Loans", "those that run count in the grants", pagedRows(sorted, 5, row));
}

/** Those nearest to their cap come first. `otherwise` is said in place of an empty list. */
export function peopleCard(people, { withNamespaces = false, otherwise } = {}) {
  const share = ({ used, limit }) => used / Math.max(limit, 0.5);
  const tone = ({ used, limit }) => (used > limit ? "bad" : used === limit ? "warn" : "plain");
  const cells = (row) => [
    h("span.message", row.person),
    ...(withNamespaces ? [link(row.namespace)] : []),
    h(`span.chip.${tone(row)}`, profile(row.resource), h("b", `${row.used}/${row.limit}`)),
  ];
  const columns = ["Person", ...(withNamespaces ? ["Namespace"] : []), "Used/cap"];
  const sorted = people.toSorted((one, other) => share(other) - share(one));
  const body = people.length
    ? paged(sorted, 10, (shown) => table(columns, shown.map(cells)))
    : otherwise && empty(otherwise);
  return body ? card("People", "against perUser, with what they borrow", body) : false;
}

/** From a namespace's effective values. */
export function timeLimitsCard(values) {
  const limits = values.filter(({ key }) => /^workloads\.\w+\.(defaults\.runtime|rules\.runtime\.max)$/.test(key));
  const cell = (own, section) => {
    const found = own.find(({ key }) => key.split(".")[2] === section);
    return found ? [found.value, found.locked && [" ", badge("locked", "warn")]] : h("span.muted", "–");
  };
  const byType = Map.groupBy(limits, ({ key }) => key.split(".")[1]);
  const rows = [...byType].map(([type, own]) => [type, cell(own, "defaults"), cell(own, "rules")]);
  const aside = "for GPU pods; “all” holds for every type";
  return rows.length > 0 && card("Time limits", aside, table(["Workload type", "Default", "Max"], rows));
}
