import { address, fill, h, refill } from "../dom.js";
import { draft } from "../draft.js";
import { grantOf, isOverborrowed, isOverused, legend, meters, otherQuota } from "../meters.js";
import * as parts from "../parts.js";
import { loansCard, peopleCard } from "../sharing.js";
import { count, profile } from "../words.js";

const { badge, card, empty, paged } = parts;

export async function overviewPage() {
  const [state, gpus, audit, list, ladder] = [h("div", { role: "status" }), h("div"), h("div"), h("div"), h("div")];
  const [departments, basis, shared] = [h("div"), h("div"), h("div.stack.optional")];
  const tally = h("span.muted", { role: "status" });
  const search = h("input", {
    type: "search",
    "aria-label": "Search projects and namespaces",
    placeholder: "Search by name, tier, department, GPU or denied workload",
    oninput: () => drawList(),
    onkeydown: (event) => event.key === "Enter" && list.querySelector("tbody a")?.click(),
  });
  let rows = [];

  function drawList() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter((row) => words.every((word) => matches(row, word)));
    found.sort((one, other) => (other.name === words[0]) - (one.name === words[0]));
    fill(tally, words.length ? `${found.length} of ${rows.length}` : rows.length);
    refill(list, found.length ? paged(found, 25, (shown) => namespaceTable(shown, words)) : nothingFound(words));
  }

  function draw(overview) {
    fill(state, parts.clusterState(overview.cluster));
    fill(basis, parts.draftNotice(overview.basis));
    fill(gpus, profileBars(overview));
    refill(departments, departmentBars(overview));
    refill(ladder, tierLadder(overview.classes));
    fill(audit, auditFindings(overview));
    fill(shared, sharingCards(overview));
    rows = namespaceRows(overview);
    drawList();
  }

  // The file is shown at once, however long the cluster takes.
  draw(await draft.ask("overview?live=false"));
  draft.ask("overview").then(draw, (error) => fill(state, parts.failure(error)));

  const warnings = draft.file.problems;
  return [
    parts.heading("Overview", state, parts.button("Refresh", parts.redraw)),
    basis,
    h(
      "div.columns",
      h(
        "div.stack",
        card("GPUs", legend("present"), gpus),
        draft.names("departments").length > 0 && card("Departments", legend("budget"), departments),
        card(
          "Projects and namespaces",
          tally,
          h("div.toolbar", search, h("a.button", { href: "#/new" }, "Add project")),
          list,
        ),
      ),
      h(
        "div.stack",
        card("Tiers", "highest priority first", ladder),
        card("Audit", null, audit),
        shared,
        warnings.length > 0 && card("Warnings in the file", badge(warnings.length, "warn"), parts.problems(warnings)),
      ),
    ),
  ];
}

function profileBars({ usage }) {
  if (!usage.profiles.length) return empty("No GPU is granted, used or known to be present.");
  const withAny = new Set(usage.namespaces.filter((row) => row.any).map((row) => row.resource));
  return h("div.body", meters(usage.profiles.map((row) => ({ ...row, plus_any: withAny.has(row.resource) }))));
}

function sharingCards({ usage, loans }) {
  const received = Object.entries(loans).flatMap(([project, own]) => own.map((loan) => ({ ...loan, project })));
  return [loansCard(received), peopleCard(usage.people, { withNamespaces: true })];
}

function departmentBars({ usage, present_in_departments: inPools, basis }) {
  const idOf = ({ department, resource }) => `${department} ${resource}`;
  const withAny = new Set(usage.namespaces.filter((row) => row.any).map(idOf));
  const completed = (row) => ({
    ...row,
    present: inPools && (inPools[row.department][row.resource] ?? 0),
    // A budget that names the profile is charged with all that `any` could come to.
    plus_any: row.budget === null && withAny.has(idOf(row)),
  });
  const rows = Map.groupBy(usage.departments.map(completed), (row) => row.department);
  const department = ({ name }) =>
    h(
      "div.body.group",
      h("h3", h("a", { href: address("edit", "departments", name), "data-key": name }, name)),
      rows.has(name) ? meters(rows.get(name)) : h("p.muted", "No budget and no grants."),
    );
  const names = basis === "draft" ? draft.names("departments") : Object.keys(draft.saved(["departments"]) ?? {});
  const ranked = names.map((name) => ({ name, ...fullness(rows.get(name) ?? []) }));
  ranked.sort((one, other) => other.taken - one.taken || other.used - one.used);
  return paged(ranked, 3, (shown) => shown.map(department));
}

/** The share of its scarcest GPU that is granted or used, and the share that is used. */
function fullness(rows) {
  const share = (amount, bound) =>
    Math.max(0, ...rows.map((row) => (row[amount] ?? 0) / Math.max(bound(row) ?? Infinity, 1)));
  const used = share("used", (row) => row.limit ?? row.budget ?? row.present);
  const granted = share("granted", (row) => row.budget ?? row.present);
  return { taken: Math.max(granted, used), used };
}

function tierLadder(classes) {
  if (!classes.length) return empty("The policy has no tiers.");
  const rung = ({ name, tier, borrows, priority, preempts, description, namespaces }) =>
    h(
      `li.${tier === null ? "gpu-class" : "tier"}`,
      h(
        "div.rung",
        tier === null ? h("strong", name) : h("a", { href: address("edit", "tiers", tier), "data-key": tier }, tier),
        h("span.priority", priority.toLocaleString("en")),
      ),
      h(
        "div.muted",
        [
          borrows && "Pods that borrow idle GPUs",
          !borrows && (tier === null ? "GPU pods of lower tiers" : count(namespaces, "namespace")),
          !preempts && "never preempts",
          description,
        ]
          .filter(Boolean)
          .join(" · "),
      ),
    );
  return paged(classes, 10, (shown) => h("ol.ladder", shown.map(rung)));
}

function auditFindings({ cluster, audit }) {
  if (!cluster) return parts.loading("Reading the cluster…");
  if (!audit) return empty("Drift and violations need a cluster.");
  return audit.length ? parts.findings(audit) : empty(h("span.dot.good"), "No drift, and no pod breaks the policy.");
}

/** Those with denials come first, or a long list would hide them. */
function namespaceRows({ namespaces, usage, audit, denials }) {
  const gpus = Map.groupBy(usage.namespaces, (row) => row.namespace);
  const grave = (audit ?? []).filter((group) => group.severity === "error").flatMap((group) => group.findings);
  const found = Map.groupBy(grave, parts.namespaceOf);
  const denied = Map.groupBy(denials ?? [], (denial) => denial.namespace);
  const rows = namespaces.map((row) => {
    const [own, workloads] = [gpus.get(row.name) ?? [], denied.get(row.name) ?? []];
    const marks = [row.observe && "observe", row.unsaved && "unsaved", workloads.length > 0 && "denied"];
    const words = [row.name, row.tier, row.department, ...marks, ...workloads.map(({ name }) => name)];
    const text = words.filter(Boolean).join(" ").toLowerCase();
    return { ...row, gpus: own, denied: workloads, findings: found.get(row.name)?.length, text };
  });
  return rows.sort((one, other) => (other.denied.length > 0) - (one.denied.length > 0));
}

/** A profile may be typed as the policy, a pod or a quota spells it. */
const bare = (gpu) => gpu.replace(/^(requests\.|limits\.)?(nvidia\.com\/)?(mig-)?/, "").replaceAll("+", ".");

function matches({ text, gpus }, word) {
  return text.includes(word) || gpus.some(({ resource }) => bare(resource.toLowerCase()).includes(bare(word)));
}

function namespaceTable(rows, words) {
  const live = rows.some((row) => row.gpus.some((gpu) => gpu.used !== null));
  const none = (text) => h("span.muted", text);
  const ratio = (held, most) => [held ?? (live ? "?" : null), most].filter((amount) => amount !== null).join("/");
  const chip = (gpu) => {
    const [tightest] = gpu.tighter_quotas;
    return h(
      `span.chip.${isOverused(gpu) || isOverborrowed(gpu) ? "bad" : tightest ? "warn" : "plain"}`,
      { title: tightest && otherQuota(tightest) },
      profile(gpu.resource),
      h("b", ratio(gpu.used, grantOf(gpu))),
      gpu.loaned !== 0 && ` (loans ${gpu.loaned > 0 ? "+" : ""}${gpu.loaned})`,
      (gpu.may_borrow > 0 || gpu.borrowed > 0) && ` (borrow ${ratio(gpu.borrowed, gpu.may_borrow)})`,
      tightest && ` (quota ${tightest.hard})`,
    );
  };
  const isSought = ({ name }) => words.some((word) => name.toLowerCase().includes(word));
  const workload = ({ kind, name }) => h("span.sought", h("span.muted", kind), " ", name);
  const cells = (row) => [
    h(
      "div.wrap",
      h("a.name", { href: address("namespace", row.name), "data-key": row.name }, row.name),
      !row.project && badge("namespace"),
      row.observe && badge("observe", "warn"),
      row.timed && badge("time limit"),
      row.unsaved && badge("unsaved", "warn"),
      row.denied.length > 0 && badge(`${row.denied.length.toLocaleString("en")} denied`, "bad"),
      row.findings && badge(count(row.findings, "finding"), "bad"),
      row.denied.filter(isSought).slice(0, 3).map(workload),
    ),
    row.tier ?? none("–"),
    row.department ?? none("–"),
    row.gpus.length ? h("div.wrap", row.gpus.map(chip)) : none(row.closed ? "none" : "not limited"),
  ];
  return parts.table(
    ["Name", "Tier", "Department", live ? "GPUs used/granted" : "GPUs granted"],
    rows.map(cells),
    "stacked",
  );
}

function nothingFound(words) {
  if (!words.length) return empty("The policy has no projects yet.");
  const couldBeANamespace = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(words[0]);
  return empty(
    "Nothing matches. ",
    couldBeANamespace && h("a", { href: address("namespace", words[0]) }, `See what would hold in “${words[0]}”`),
  );
}
