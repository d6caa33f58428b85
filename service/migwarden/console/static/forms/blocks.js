// Keys that hold a whole block, which a scope can set, inherit or unset.

import { same, startsWith } from "../data.js";
import { h } from "../dom.js";
import { draft } from "../draft.js";
import { spelled } from "../words.js";

// By path, the values that a checkbox took away, and what the file had there at the time.
const putAside = new Map();

/** Sets a value in place of the block. What was typed comes back with `restored`. */
function replace(form, path, value) {
  const whole = [...form.scope, ...path];
  if (form.get(path) != null) putAside.set(String(whole), { value: form.get(path), saved: draft.saved(whole) });
  form.set(path, value);
  form.redraw();
}

function restored(form, path) {
  const whole = [...form.scope, ...path];
  const [saved, earlier] = [draft.saved(whole), putAside.get(String(whole))];
  return (earlier && same(earlier.saved, saved) ? earlier.value : saved) ?? undefined;
}

function checkbox(key, checked, onchange, label) {
  return h("label.wrap", h("input", { type: "checkbox", checked, onchange, "data-key": key }), label);
}

/** Writes null for the block. `back` is what it becomes again when that is unticked. */
function nullBox(form, path, back) {
  const isNull = form.get(path) === null;
  if (!form.inherits && !isNull) return null;
  const onchange = () => replace(form, path, isNull ? back() : null);
  const label = h("span.note", "Unset ", h("code", path.join(".")));
  return checkbox(JSON.stringify(path), isNull, onchange, label);
}

/** A block that merges with wider scopes key by key. A part of one can be unset where it inherits something. */
export function merged(form, path, ...body) {
  const isNull = form.get(path) === null;
  const inherits = form.inheritedValues.some((setting) => startsWith(setting.path, path));
  const box = (isNull || inherits || path.length === 1) && nullBox(form, path, () => restored(form, path));
  return [!isNull && body, box && h("div.unset", isNull ? form.slot(path, box) : box)];
}

/** A block that replaces the inherited one whole. `unset` says what holds without any. */
export function replacing(form, path, label, fields, unset, { inherits = true } = {}) {
  const [value, saved] = [form.get(path), draft.saved([...form.scope, ...path])];
  const inherited = value === null ? undefined : form.inherited(path);
  const onchange = () => {
    if (value != null) replace(form, path, saved === null ? null : undefined);
    else replace(form, path, restored(form, path) ?? inherited?.value ?? {});
  };
  const otherwise = inherited ? `From ${inherited.scope}: ${spelled(inherited.value)}.` : unset;
  return [
    h(
      "div.spread.block-head",
      fields ? checkbox(`own ${path}`, value != null, onchange, label) : h("span", label),
      inherits && value == null && nullBox(form, path, () => undefined),
    ),
    form.slot(path, value == null ? h("p.muted", otherwise) : fields()),
  ];
}
