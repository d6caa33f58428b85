import { same } from "../data.js";
import { fill, h } from "../dom.js";
import { draft } from "../draft.js";
import * as parts from "../parts.js";
import { count, spelled } from "../words.js";

const { button, card, empty, notice } = parts;
const TITLE = "Review and save";

export async function reviewPage(_, signal) {
  const preview = draft.edits.length > 0 && (await draft.ask("impact?live=false"));
  if (!draft.edits.length) {
    const edit = h("a", { href: "#/edit/cluster" }, "Edit the policy");
    return parts.heading(TITLE, ["There are no unsaved changes. ", edit]);
  }
  const reviewed = draft.file.etag;
  const errors = parts.errorsOf(preview.problems);
  const warnings = preview.problems.filter((problem) => problem.severity === "warning");
  const [page, outcome] = [h("div"), h("div", { tabindex: -1 })];
  const impact = h(
    "div",
    { role: "status" },
    preview.valid ? parts.loading("Reading the cluster…") : empty("Fix the errors first."),
  );
  if (preview.valid) {
    draft
      .ask("impact")
      .then(liveImpact, parts.failure)
      .then((shown) => fill(impact, shown));
  }
  let saving = false;
  draft.addEventListener("replace", () => !saving && parts.redraw(), { signal });

  async function save() {
    saving = page.inert = true;
    try {
      const saved = await draft.save();
      if (saved) fill(page, savedPage(saved, draft.file.etag !== reviewed));
      document.getElementById("main").focus();
    } catch (error) {
      // The merged draft is not valid, or cannot be written.
      if (draft.file.etag !== reviewed) return parts.redraw();
      saving = page.inert = false;
      fill(outcome, parts.failure(error)).focus();
    }
    page.inert = false;
  }

  const written = preview.files.map((name, index) => [index ? ", " : "Saving writes ", h("code", name)]);
  const lead = [written, written.length > 0 && ". ", "The cluster changes only when you deploy."];
  return fill(
    page,
    parts.heading(TITLE, lead, parts.discardButton(), button("Save", save, "primary", { disabled: !preview.valid })),
    outcome,
    errors.length > 0 &&
      notice("bad", `This cannot be saved: ${count(errors.length, "error")}.`, parts.problems(errors)),
    preview.leftovers.length > 0 && leftovers(preview.leftovers),
    h(
      "div.columns.even",
      h("div.stack", card("Changes", draft.edits.length, parts.pagedRows(draft.edits, 20, change)), diffCard(preview)),
      h(
        "div.stack",
        card("Impact on the cluster", "of the next deploy", impact),
        warnings.length > 0 && warningsCard(warnings),
      ),
    ),
  );
}

function diffCard({ files, diff }) {
  const lines = diff ? parts.diff(diff, "Diff", { named: draft.file.files.length > 1 }) : empty("No line changes.");
  return card(files.length > 1 ? "The files' diff" : "The file's diff", null, lines);
}

const warningsCard = (warnings) => card("Warnings", parts.badge(warnings.length, "warn"), parts.problems(warnings));

function leftovers(problems) {
  const remove = () => {
    const isLeftOver = (index) => problems.some(({ path }) => path[1] === index);
    draft.set(
      ["exceptions"],
      draft.get(["exceptions"]).filter((_, index) => !isLeftOver(index)),
    );
    parts.redraw();
  };
  const label = `Remove ${count(problems.length, "exception")} too`;
  return notice("warn", "A removed project is still named.", parts.problems(problems), button(label, remove));
}

function change({ op, path, value }) {
  const before = draft.saved(path);
  const tied = draft.tiedTo(path);
  const undo = () => {
    draft.undo(tied);
    parts.redraw();
  };
  const arrow = (from, to) => h("div.message", from, " → ", h("b", to));
  const said = ["exceptions", "loans"].includes(path[0])
    ? changedItems(before ?? [], value ?? []).map(([old, item]) => arrow(old, item))
    : arrow(before === undefined ? "not set" : spelled(before), op === "remove" ? "removed" : spelled(value));
  const label = tied.length === 1 ? "Undo" : path.length > 2 ? "Undo the move" : "Undo, with its move";
  return h(
    "li.spread",
    h("div", h("div.subject", parts.pathLink(path)), said),
    button(label, undo, "quiet", { "aria-label": `${label} ${path.join(".")}` }),
  );
}

/** Each as [before, after]. Items have no names, so one that differs in few keys counts as changed. */
function changedItems(before, after) {
  const only = (list, other) => list.filter((item) => !other.some((each) => same(each, item)));
  const [gone, come] = [only(before, after), only(after, before)];
  const isAlike = (old, item) => Object.keys(old).filter((key) => !same(old[key], item[key])).length <= 2;
  const successors = [];
  for (const old of gone) successors.push(come.find((item) => !successors.includes(item) && isAlike(old, item)));
  return [
    ...gone.map((old, index) => [spelled(old), successors[index] ? spelled(successors[index]) : "removed"]),
    ...come.filter((item) => !successors.includes(item)).map((item) => ["added", spelled(item)]),
  ];
}

function liveImpact({ cluster, impact, replaces, lost_limits: lostLimits }) {
  const line = (text) => h("li.message", text);
  const lost = lostLimits.length > 0 && [
    h("h3.body.lost", "Limits that your changes take out of the file"),
    parts.pagedRows(lostLimits, 5, line),
  ];
  if (!impact) return [empty(`The impact is unknown. ${cluster.error}`), lost];
  const basis = {
    deployed: !cluster.runs_this_policy && "The saved file is not what the cluster runs. That difference counts too.",
    nothing: "No policy is deployed, so this is what the first deploy would do.",
    unknown: "The policy that the cluster runs could not be read, so this may include what is wrong already.",
  }[replaces];
  const found = impact.flatMap((group) => group.findings);
  const harmless = found.every(({ severity, observed }) => severity === "info" || observed);
  const observed = found.some(({ severity, observed }) => severity !== "info" && observed);
  return [
    basis && notice(replaces === "nothing" ? "plain" : "warn", basis),
    harmless &&
      empty(
        h("span.dot.good"),
        "Nothing that runs now would break.",
        observed && " What is marked “observe” is only warned about.",
      ),
    parts.findings(impact),
    lost,
  ];
}

function savedPage({ files, diff, problems }, merged) {
  return [
    parts.heading("Saved", null, h("a.button", { href: "#/" }, "Go to the overview")),
    notice("good", "The policy is written.", "To put it in force, deploy it with ", h("code", "pulumi up"), "."),
    merged && notice("plain", "Somebody else saved the file after your review. Their changes are kept beside yours."),
    h("div.stack", problems.length > 0 && warningsCard(problems), files.length > 0 && diffCard({ files, diff })),
  ];
}
