import { address, fill, h, refill } from "../dom.js";
import { draft, isMap } from "../draft.js";
import { meters } from "../meters.js";
import * as parts from "../parts.js";
import { loansCard, peopleCard, timeLimitsCard } from "../sharing.js";
import { ago, dotted, spelled } from "../words.js";

const { badge, card, empty } = parts;

const OWN_QUOTAS = ["migwarden-project", "migwarden-tier"];
const ON_GPUS = ["gpus", "borrow", "gpuLimit"];
const GROUPS = { quota: "Quota", limitRange: "Container limits", workloads: "Workloads" };

export async function namespacePage([name = ""]) {
  const page = h("div");
  const path = `namespaces/${encodeURIComponent(name)}`;
  const fromFile = draft.ask(`${path}?live=false`);
  const live = draft.ask(path).catch((error) => error);
  fill(page, content(await fromFile));
  live.then((result) => refill(page, result instanceof Error ? parts.failure(result) : content(result)));
  return page;
}

function content(report) {
  const { namespace, project, tier, department, excluded, values, exceptions, notes, loans } = report.effective;
  const observes = values.some(({ key, value }) => key === "mode" && value === "observe");
  const file = draft.get(["projects", namespace, "file"]);
  const facts = h(
    "div.wrap",
    badge(project ? "project" : "namespace", "good"),
    tier && badge(`tier ${tier}`),
    department && badge(`department ${department}`),
    file && badge(file),
    observes && badge("observe: nothing is refused", "warn"),
    parts.clusterState(report.cluster),
  );
  const actions = [
    h("a.button", { href: address("try", namespace), "data-key": "try" }, "Try a manifest"),
    project && h("a.button.primary", { href: address("edit", "projects", namespace), "data-key": "edit" }, "Edit"),
    !project &&
      !excluded &&
      h("a.button", { href: address("new", namespace, tier ?? ""), "data-key": "new" }, "Make it a project"),
  ];
  const missing = report.exists === false ? ["The cluster has no such namespace."] : [];
  return [
    parts.heading(namespace, facts, actions),
    parts.draftNotice(report.basis),
    [...missing, ...notes].map((note) => parts.notice("plain", note)),
    h(
      "div.columns.even",
      h(
        "div.stack",
        card("GPUs", report.unsaved.some((key) => ON_GPUS.includes(key)) && badge("unsaved", "warn"), gpus(report)),
        people(report),
        card("Recent denials", "from Events, one for each workload", denials(report)),
        loansCard(loans.map((loan) => ({ ...loan, project: namespace }))),
        timeLimitsCard(values),
        report.quotas.length > 0 && card("Quota in use", null, quotas(report.quotas)),
        report.audit?.length > 0 && card("Audit", null, parts.findings(report.audit)),
        exceptions.length > 0 && card("Exceptions", null, h("ul.rows", exceptions.map(exception))),
      ),
      !excluded && card("Effective policy", "each value with the scope that sets it", effective(report)),
    ),
  ];
}

const valueOf = ({ values }, name) => values.find(({ key }) => key === name)?.value ?? {};

function gpus({ usage, effective }) {
  if (!usage.length) return empty("No GPU is granted or known to be in use.");
  const limit = valueOf(effective, "gpuLimit");
  const shared = [`The projects of ${effective.department} together are limited to `, h("code", spelled(limit)), "."];
  return h("div.body", meters(usage), Object.keys(limit).length > 0 && h("p.note", shared));
}

function people({ people, effective, cluster }) {
  const cap = valueOf(effective, "perUser");
  const isSeen = cluster && !cluster.error && !cluster.unseen.includes("pods");
  const who = isSeen ? "No known person holds any of that." : "Who holds what is not known.";
  const otherwise = Object.keys(cap).length > 0 && ["Each may hold ", h("code", spelled(cap)), `. ${who}`];
  return peopleCard(people, { otherwise });
}

function quotas(rows) {
  const origin = ({ quota }) => !OWN_QUOTAS.includes(quota) && badge(`ResourceQuota ${quota}`);
  return parts.table(
    ["Resource", "Used", "Limit"],
    rows.map((row) => [[h("span.path", row.key), " ", origin(row)], row.used, row.hard]),
  );
}

function denials({ cluster, denials }) {
  if (!cluster) return parts.loading("Reading the cluster…");
  if (!denials)
    return empty(
      cluster.error ? "Denials need a cluster." : "You may not read its Events, or the cluster did not give them.",
    );
  if (!denials.length) return empty("No Event tells of a denial. Kubernetes keeps Events for an hour by default.");
  const row = ({ kind, name, count, time, violations }) =>
    h(
      "li",
      h(
        "div.subject.spread",
        h("span", h("span.muted", kind), " ", name, " ", count > 1 && badge(`${count} times`)),
        h("time.muted", { datetime: time, title: new Date(time).toLocaleString() }, ago(time)),
      ),
      parts.violations(violations),
    );
  return parts.pagedRows(denials, 5, row);
}

function exception({ rule, match_labels: labels, until, reason, expired }) {
  const pods = Object.keys(labels).length ? ["pods labelled ", h("code", spelled(labels))] : "every pod";
  return h(
    "li",
    h(
      "div.subject.spread",
      h("span", "Lifts ", h("code", rule), " for ", pods),
      badge(`${expired ? "ended" : "until"} ${until}`, expired ? "plain" : "warn"),
    ),
    h("div.message", reason),
  );
}

function lines(value) {
  const entries = isMap(value) ? Object.entries(value) : [];
  return entries.length ? entries.map(([key, inner]) => `${key}: ${spelled(inner)}`).join("\n") : spelled(value);
}

function effective({ effective: { values, namespace, department }, unsaved }) {
  // Any tier, since a system namespace has none, yet takes its GPU grants from the one that its label names.
  const tiers = draft.names("tiers").map((name) => ["tiers", name]);
  const scopes = [["cluster"], ...tiers, ["departments", department], ["projects", namespace]];
  const removed = unsaved.filter((key) => !values.some((kept) => kept.key === key));
  const shown = [...values, ...removed.map((key) => ({ key, value: "not set", scope: "default" }))];
  const groups = Map.groupBy(shown, ({ key }) => GROUPS[key.split(".")[0]] ?? "General");
  const row = ({ key, value, scope, locked }, title) => {
    const href = parts.formAddress(scopes.find((path) => dotted(path) === scope) ?? []);
    const tone = scope === `projects.${namespace}` ? "good" : "plain";
    return h(
      "tr",
      h("th.path", { scope: "row" }, title === "General" ? key : key.slice(key.indexOf(".") + 1)),
      h(
        "td",
        h("span.message", lines(value)),
        locked && [" ", badge("locked", "warn")],
        unsaved.includes(key) && [" ", badge("unsaved", "warn")],
      ),
      h("td", href ? h(`a.badge.${tone}`, { href, "data-key": key }, scope) : badge(scope)),
    );
  };
  return h(
    "table.effective",
    [...groups].map(([title, rows]) =>
      h(
        "tbody",
        h("tr.caption", h("th", { colspan: 3, scope: "rowgroup" }, title)),
        rows.map((value) => row(value, title)),
      ),
    ),
  );
}
