import { NAMED, same } from "../data.js";
import { address, fill, h, refill } from "../dom.js";
import { draft } from "../draft.js";
import { Form, inheritedBy, placeProblems } from "../forms/fields.js";
import { withScopes } from "../forms/navigation.js";
import { SECTIONS, nounOf } from "../forms/sections.js";
import * as parts from "../parts.js";
import { count } from "../words.js";

// Long enough to let a number be typed to its end.
const PAUSE_MS = 250;

export async function editPage(given, signal) {
  const section = Object.hasOwn(SECTIONS, given[0]) ? given[0] : "cluster";
  const { title, lead, cards: cardsOf } = SECTIONS[section];
  const isNamed = NAMED.includes(section);
  const scope = isNamed ? [section, given[1] ?? ""] : [section];
  const inherited = await inheritedBy(scope);
  const isGone = () => isNamed && !draft.get(scope);
  if (isGone()) return withScopes(scope, parts.heading(`There is no ${nounOf(section)} “${scope[1]}”`));
  const [cards, elsewhere, merged] = [h("div.stack"), h("div"), h("div")];
  let [problems, timer, validating] = [[], 0, false];

  function showProblems() {
    const errors = parts.errorsOf(placeProblems(cards, problems));
    fill(
      elsewhere,
      errors.length > 0 &&
        parts.notice("bad", `${count(errors.length, "error")} in your changes`, parts.problems(errors)),
    );
  }

  // One at a time, since a large policy takes longer to validate than a value takes to type.
  async function validate() {
    if (validating || signal.aborted) return;
    validating = true;
    const { edits } = draft;
    try {
      const preview = await draft.ask("impact?live=false");
      if (edits === draft.edits) problems = preview.problems;
      showProblems();
    } catch (error) {
      fill(elsewhere, parts.failure(error));
    }
    validating = false;
    if (edits === draft.edits) cards.ariaBusy = null;
    else validateSoon();
  }

  function validateSoon(pause = PAUSE_MS) {
    cards.ariaBusy = "true";
    clearTimeout(timer);
    timer = setTimeout(validate, pause);
  }

  function draw() {
    refill(cards, cardsOf(form));
    showProblems();
  }

  const basis = () =>
    JSON.stringify([draft.file.etag, draft.get([...scope, "tier"]), draft.get([...scope, "department"])]);
  let inheritedOn = basis();
  const form = new Form(scope, inherited, async () => {
    // At once, or a value that is shown would be taken for the one that is replaced.
    draw();
    if (basis() === inheritedOn) return;
    const asked = (inheritedOn = basis());
    const values = await inheritedBy(scope).catch(() => null);
    // Validation reports the failure, and the next redraw asks again.
    if (!values) inheritedOn = null;
    if (asked !== inheritedOn || signal.aborted || same(values, form.inheritedValues)) return;
    form.inheritedValues = values;
    draw();
  });

  function followFile() {
    if (isGone()) return parts.redraw();
    fill(merged, parts.notice("plain", "The file has changed. The form now shows it, with your unsaved changes."));
    form.redraw();
  }

  draft.addEventListener("change", () => validateSoon(), { signal });
  draft.addEventListener("replace", followFile, { signal });
  draw();
  validateSoon(0);

  const heading = parts.heading([title, ...scope.slice(1)].join(" "), parts.prose(lead), isNamed && actions(scope));
  return withScopes(scope, heading, merged, elsewhere, cards);
}

function actions(scope) {
  const remove = () => {
    if (draft.changed(scope) && !confirm(`Remove ${scope[1]}, with your unsaved changes to it?`)) return;
    draft.set(scope, undefined);
    location.hash = "#/review";
  };
  return [
    scope[0] === "projects" && h("a.button", { href: address("namespace", scope[1]) }, "View"),
    parts.button(`Remove ${nounOf(scope[0])}`, remove, "danger"),
  ];
}
