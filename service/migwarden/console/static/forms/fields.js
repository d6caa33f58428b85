// Controls that are bound to a path of the draft, each with a place for its errors.

import { same, startsWith } from "../data.js";
import { fill, h, newId } from "../dom.js";
import { draft } from "../draft.js";
import { datalist, errorsOf } from "../parts.js";
import { dotted, spelled } from "../words.js";

const YES_OR_NO = [
  [true, "yes"],
  [false, "no"],
];

const INHERITING = ["tiers", "departments", "projects"];

/** The choices of a select, each shown as it is written. */
export const named = (names) => names.map((name) => [name, name]);

const keyOf = (path) => JSON.stringify(path);

/** What was typed, as the value that the same text would have in YAML. The server judges it. */
export const READ = {
  text: (text) => text,
  amount: (text) => (/^-?(0|[1-9]\d{0,14})$/.test(text) ? Number(text) : text),
  // A number only where that keeps every digit.
  price: (text) => (/^(0|[1-9]\d{0,9})(\.\d{0,3}[1-9])?$/.test(text) ? Number(text) : text),
  list: (text) =>
    text === "[]"
      ? []
      : text
          .split(",")
          .map((item) => item.trim())
          .filter(Boolean),
};

// Not type=number, which the mouse wheel changes, and which hides from us what is no number.
export const COUNT_INPUT = { type: "text", inputmode: "numeric" };

const shown = (value) => (value === undefined ? "" : Array.isArray(value) && !value.length ? "[]" : spelled(value));

/** What a scope gets from its parents, as the draft has them. */
export async function inheritedBy(scope) {
  if (!INHERITING.includes(scope[0])) return [];
  const parents = () => {
    const { tier, department } = scope[0] === "projects" ? (draft.get(scope) ?? {}) : {};
    return { section: scope[0], tier, department };
  };
  const asked = parents();
  const inherited = await draft.ask("inherited", asked);
  // The file may have given it other parents meanwhile.
  return same(asked, parents()) ? inherited : inheritedBy(scope);
}

/** The fields of one scope. Paths are relative to it. */
export class Form {
  // By control, its text, for a redraw to put back.
  #typed = new Map();

  constructor(scope, inherited, redraw) {
    this.scope = scope;
    this.inheritedValues = inherited;
    this.redraw = redraw;
  }

  get inherits() {
    return INHERITING.includes(this.scope[0]);
  }

  get(path) {
    return draft.get([...this.scope, ...path]);
  }

  /** `keep` is how much of the path stays, as an empty map, when its last value goes. */
  set(path, value, keep = 0) {
    draft.set([...this.scope, ...path], value, this.scope.length + keep);
  }

  changed(path) {
    return draft.changed([...this.scope, ...path]);
  }

  inherited(path) {
    const unsetHere = path.some((_, depth) => depth > 0 && this.get(path.slice(0, depth)) === null);
    return unsetHere ? undefined : this.inheritedValues.find((setting) => keyOf(setting.path) === keyOf(path));
  }

  /** The scope's own value or else the inherited one, with the scope that sets it. */
  effective(path) {
    const value = this.get(path);
    return value === undefined ? this.inherited(path) : { value, scope: dotted(this.scope) };
  }

  /** An input whose text is not part of the policy yet. */
  scratch(key, selector, attributes, ...children) {
    const oninput = () => this.#typed.set(key, control.value);
    const control = h(selector, { ...attributes, "data-key": key, oninput }, children);
    if (this.#typed.has(key)) control.value = this.#typed.get(key);
    if (control.selectedIndex === -1) control.selectedIndex = 0;
    return control;
  }

  forget(key) {
    this.#typed.delete(key);
  }

  inheritedKeys(path) {
    const below = this.inheritedValues.filter((setting) => keyOf(setting.path.slice(0, -1)) === keyOf(path));
    return below.map((setting) => setting.path.at(-1));
  }

  /** Where the problems at `path`, or below it, are shown. `also` is a path elsewhere that concerns it. */
  slot(path, content, also) {
    const paths = [[...this.scope, ...path], ...(also ? [also] : [])];
    const messages = h("div.problems", { id: newId() });
    const slot = h("div.slot", { "data-paths": keyOf(paths), "data-messages": messages.id }, content, messages);
    slot.classList.toggle("changed", this.changed(path));
    return slot;
  }

  #bound(path, control, label, also) {
    control.dataset.key = keyOf(path);
    control.ariaLabel = label;
    const slot = this.slot(path, control, also);
    control.setAttribute("aria-describedby", slot.dataset.messages);
    slot.addEventListener("input", () => slot.classList.toggle("changed", this.changed(path)));
    return slot;
  }

  input(path, label, { read = READ.amount, placeholder = "", keep, also, numeric, orAny, suggestions } = {}) {
    const inherited = this.inherited(path);
    // A count that is empty is sent as it is, to be refused: it must not pass for a removal.
    const valueOf = (text) => (text === "" && !numeric ? undefined : text === "null" ? null : read(text));
    const typed = this.#typed.get(keyOf(path));
    const stillHolds = typed !== undefined && same(valueOf(typed.trim()), this.get(path));
    const list = suggestions && datalist(newId(), suggestions);
    const control = h("input", {
      list: list?.id,
      value: stillHolds ? typed : shown(this.get(path)),
      placeholder: inherited ? shown(inherited.value) : placeholder,
      title: inherited && `Inherits ${shown(inherited.value)} from ${inherited.scope}`,
      ...(numeric && !orAny ? COUNT_INPUT : { type: "text" }),
      autocomplete: "off",
      spellcheck: "false",
      oninput: () => {
        this.#typed.set(keyOf(path), control.value);
        this.set(path, valueOf(control.value.trim()), keep);
      },
    });
    const slot = this.#bound(path, control, label, also);
    if (list) slot.append(list);
    return slot;
  }

  /** `choices` are [value, text]. Unless `absent` is false, the first option leaves the value out. */
  select(path, label, choices, { absent = "–", redraws = false, unsets = false } = {}) {
    const [current, inherited] = [this.get(path), this.inherited(path)];
    const textOf = (value) => choices.find(([choice]) => choice === value)?.[1] ?? String(value);
    const all = [
      ...(absent === false ? [] : [[undefined, inherited ? `(${textOf(inherited.value)})` : absent]]),
      ...choices,
      ...(unsets && this.inherits ? [[null, "null"]] : []),
    ];
    if (!all.some(([value]) => value === current)) all.push([current, textOf(current)]);
    const oninput = () => {
      this.set(path, all[control.selectedIndex][0]);
      if (redraws) this.redraw();
    };
    const control = h(
      "select",
      { oninput },
      all.map(([value, text]) =>
        h(value === undefined ? "option.absent" : "option", { selected: value === current }, text),
      ),
    );
    return this.#bound(path, control, label);
  }

  /** An input with its label above it. */
  field(path, label, read = READ.text, placeholder = "", more = {}) {
    return labelled(label, this.input(path, label, { read, placeholder, ...more }));
  }

  flag(path, label, options) {
    return this.select(path, label, YES_OR_NO, { unsets: true, ...options });
  }
}

export function labelled(text, slot) {
  const control = slot.querySelector("input, select");
  control.id = newId();
  return h("div.field", h("label", { for: control.id }, text), slot);
}

/** A row of fields that are too narrow for a message, which goes below the row with its field's name. */
export function fieldRow(selector, ...children) {
  const row = h(selector, ...children);
  for (const field of row.querySelectorAll(".field")) {
    const messages = field.querySelector(".problems");
    messages.dataset.field = field.querySelector("label").textContent;
    row.append(messages);
  }
  return row;
}

/** Puts each problem beside the field nearest to it, and returns those that have none on this page. */
export function placeProblems(page, problems) {
  const slots = [...page.querySelectorAll(".slot")].flatMap((slot) =>
    JSON.parse(slot.dataset.paths).map((path) => ({ slot, path })),
  );
  slots.sort((one, other) => other.path.length - one.path.length);
  const nearest = (target) => slots.find(({ path }) => startsWith(target, path))?.slot;
  const placed = Map.groupBy(problems, (problem) => nearest(problem.path) ?? nearest(problem.other));
  for (const { slot } of slots) {
    const own = placed.get(slot) ?? [];
    const [home] = JSON.parse(slot.dataset.paths);
    const place = ({ path }) => (startsWith(path, home) && path.length <= home.length + 1 ? "" : `${dotted(path)}: `);
    const messages = own.map((problem) => h(`p.${problem.severity}`, place(problem), problem.message));
    fill(page.querySelector(`#${slot.dataset.messages}`), messages);
    const control = slot.querySelector(":scope > input, :scope > select");
    if (control) control.ariaInvalid = errorsOf(own).length ? "true" : null;
  }
  for (const tab of page.querySelectorAll("[data-holds]")) {
    tab.hidden = !errorsOf(problems).some(({ path }) => startsWith(path, JSON.parse(tab.dataset.holds)));
  }
  return placed.get(undefined) ?? [];
}
