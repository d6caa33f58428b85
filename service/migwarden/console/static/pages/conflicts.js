// Where the draft and the file changed the same thing. It stands in for the forms until each conflict is decided.

import { differences, isMap } from "../data.js";
import { h } from "../dom.js";
import { draft } from "../draft.js";
import * as parts from "../parts.js";
import { count, dotted, spelled } from "../words.js";

export function conflictsPage() {
  const { conflicts, edits } = draft;
  const lead = [
    "Somebody saved ",
    h("code", draft.file.file),
    draft.file.files.length > 1 && ", or a file that it includes,",
    " while you were editing. Choose whose value stays. Nothing is written until you save.",
    edits.length > 0 && ` The rest of your draft, ${count(edits.length, "change")}, is kept.`,
  ];
  const forAll = conflicts.length > 1 && [
    choice(conflicts, "theirs", "Keep the file's for all"),
    choice(conflicts, "mine", "Use mine for all"),
  ];
  return [
    parts.heading(`${count(conflicts.length, "conflict")} with the file`, lead, forAll),
    parts.paged(conflicts, 10, (shown) => h("div.stack", shown.map(conflictCard))),
  ];
}

function choice(conflicts, side, label) {
  return parts.button(label, (event) => {
    // The second half of a double click would decide the conflict that has moved up.
    if (event.detail > 1) return;
    draft.decide(conflicts, side);
    parts.redraw();
  });
}

function conflictCard(conflict) {
  const { values, move } = conflict;
  const title = move ? "A move of GPUs" : dotted(values[0].path);
  return h(
    "section.card.conflict",
    { "aria-label": title },
    h("header", h(move ? "h2" : "h2.path", title), h("div.aside", reason(conflict))),
    values.map((value) => h("div.body.group", move && h("h3.path", dotted(value.path)), sides(value))),
    h(
      "div.body.group.wrap",
      choice([conflict], "theirs", "Keep the file's"),
      choice([conflict], "mine", "Use mine"),
      h("span.note", consequence(conflict)),
    ),
  );
}

function reason({ move, values: [{ base, mine, theirs }] }) {
  if (move) return "the file no longer has the numbers that it began from";
  if (theirs === undefined) return "you changed it, and somebody else removed it";
  if (mine === undefined) return "you removed it, and somebody else changed it";
  return `you ${base === undefined ? "set" : "changed"} it, and so did somebody else`;
}

function consequence({ move, values: [{ mine, theirs }] }) {
  if (move) return "A move is kept or dropped whole. To count from the file's numbers, keep those and move again.";
  if (theirs === undefined) return "Yours brings all of it back.";
  return mine === undefined && "Yours removes it, with the file's change.";
}

function sides({ path, base, mine, theirs }) {
  const side = (name, ...shown) => h("div", h("dt", name), h("dd.message", shown));
  const changed = (value) => {
    if (value === undefined) return base === undefined ? "unchanged" : h("b", "removed");
    const edits = [...differences(base, value, path)];
    if (!edits.length) return "unchanged";
    if (!isMap(base) || !isMap(value)) return h("b", spelled(value));
    // In a whole project, the one changed value would be hard to find.
    return edits.map((edit) =>
      h(
        "div",
        h("span.path", dotted(edit.path.slice(path.length))),
        ": ",
        h("b", edit.op === "remove" ? "removed" : spelled(edit.value)),
      ),
    );
  };
  return h(
    "dl.sides",
    side("Before", base === undefined ? "not set" : spelled(base)),
    side("In the file", changed(theirs)),
    side("Yours", changed(mine)),
  );
}
