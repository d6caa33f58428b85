// Fields for maps whose keys the user chooses: GPU counts, quotas, labels and prices.

import { focusKey, h, newId } from "../dom.js";
import { button, datalist } from "../parts.js";
import { profile, slicesIn } from "../words.js";
import { READ } from "./fields.js";

const row = (name, slot, last) => h("div.map-row", h("span.path", name), slot, h("span.note", last));

function adder(form, path, noun, suggestions, add, placeholder = `Add a ${noun}`) {
  const list = datalist(newId(), suggestions);
  const input = form.scratch(`add ${path}`, "input", {
    list: list.id,
    "aria-label": `New ${noun}`,
    placeholder,
  });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (!input.value.trim()) return input.focus();
    const key = add(input.value.trim());
    form.forget(`add ${path}`);
    await form.redraw();
    focusKey(document, JSON.stringify([...path, key]));
    document.activeElement.select?.();
  };
  return h(
    "form.map-row",
    { onsubmit },
    input,
    h("span", h("button.button", { "aria-label": `Add ${noun}` }, "Add")),
    list,
  );
}

function remover(form, path, key, keep) {
  const remove = async () => {
    form.set([...path, key], undefined, keep);
    await form.redraw();
    focusKey(document, `add ${path}`);
  };
  return button("Remove", remove, "quiet", { "aria-label": `Remove ${key}` });
}

/** The map's own key for a profile, which has several spellings. */
export const keyFor = (counts, name) => Object.keys(counts ?? {}).find((key) => profile(key) === profile(name)) ?? name;

/**
 * GPU counts, which a narrower scope replaces whole. `alsoAt` names where else a count's problems are reported.
 * With `orAny`, a MIG profile's count may be `any`, which a numeric keypad could not type.
 */
export function gpuCounts(form, path, noun, profiles, { keep = path.length, alsoAt, orAny, what = "profile" } = {}) {
  const counts = form.get(path) ?? {};
  const add = (name) => {
    const key = keyFor(counts, name);
    if (!Object.hasOwn(counts, key)) form.set([...path, key], 1);
    return key;
  };
  const field = (key) =>
    row(
      key,
      form.input([...path, key], `${key} ${noun}`, {
        numeric: true,
        orAny: orAny && slicesIn(key) > 0,
        also: alsoAt?.(key),
      }),
      remover(form, path, key, keep),
    );
  const unused = profiles.filter((name) => !Object.hasOwn(counts, keyFor(counts, name)));
  return h(
    "div.map",
    Object.keys(counts).map(field),
    adder(form, path, `${what} for the ${noun}`, unused, add, `Add a ${what}`),
  );
}

/** A map whose keys are set one by one, beside any that it inherits. */
export function keyedMap(form, path, noun, { suggestions = [], read = READ.text, placeholder } = {}) {
  const own = form.get(path) ?? {};
  const keys = [...new Set([...form.inheritedKeys(path), ...Object.keys(own)])];
  const add = (key) => {
    if (!keys.includes(key)) form.set([...path, key], "");
    return key;
  };
  const field = (key) => {
    const inherited = form.inherited([...path, key]);
    const last = inherited ? `${inherited.value} in ${inherited.scope}` : remover(form, path, key);
    return row(key, form.input([...path, key], `${noun} ${key}`, { read }), last);
  };
  const unused = suggestions.filter((key) => !keys.includes(key));
  return form.slot(
    path,
    h(
      read === READ.text ? "div.map.wide" : "div.map",
      keys.map(field),
      adder(form, path, noun, unused, add, placeholder),
    ),
  );
}
