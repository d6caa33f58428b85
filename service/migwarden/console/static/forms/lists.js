// Lists of mappings: loans, exceptions and tolerations.

import { same } from "../data.js";
import { focusKey, h } from "../dom.js";
import { draft } from "../draft.js";
import { badge, button, card, empty } from "../parts.js";
import { spelled } from "../words.js";
import { READ, labelled, named } from "./fields.js";
import { fileField } from "./files.js";
import { amountKeys } from "./grants.js";
import { gpuCounts, keyedMap } from "./maps.js";

const RULES = "cpu memory memoryLimit gpus profiles images labels runtime priority nodePools deviceGuard".split(" ");

/** The buttons that add to the list at `path`, and remove from it. `changed` is told which item is new, if one is. */
export function listButtons(form, path, noun, changed = () => {}) {
  // Typing changes them without a redraw.
  const items = () => form.get(path) ?? [];
  const put = async (list, added) => {
    const isAsSaved = !list.length && draft.saved([...form.scope, ...path]) === undefined;
    form.set(path, isAsSaved ? undefined : list);
    changed(added);
    await form.redraw();
    const last = [...document.querySelectorAll("[data-item]")].at(-1);
    if (added === undefined) focusKey(document, `append ${path}`);
    else last.querySelector("input, select").focus();
  };
  return {
    add: button(`Add ${noun}`, () => put([...items(), {}], items().length), "plain", { "data-key": `append ${path}` }),
    remove: (index) =>
      // The second half of a double click would remove the item that has moved up.
      button("Remove", ({ detail }) => detail < 2 && put(items().toSpliced(index, 1)), "quiet", {
        "aria-label": `Remove ${noun} ${index + 1}`,
      }),
  };
}

/** A line for each item, of which one at a time opens to its fields. */
function listCard(form, title, aside, noun, summary, fields) {
  const items = form.get([]) ?? [];
  const open = (index) => (form.opened = { index, item: form.get([index]), etag: draft.file.etag });
  const { index: before, item, etag } = form.opened ?? {};
  // Another item may have its index once the file has changed.
  const opened = open(etag === draft.file.etag ? before : items.findIndex((each) => same(each, item))).index;
  const { add, remove } = listButtons(form, [], noun, open);
  const row = (own, index) => {
    const isOpen = index === opened;
    const toggle = () => {
      open(isOpen ? undefined : index);
      form.redraw();
    };
    const attributes = { "aria-label": `Edit ${noun} ${index + 1}`, "aria-expanded": String(isOpen) };
    const head = h(
      "div.spread",
      isOpen
        ? h("div.subject", `${title.slice(0, -1)} ${index + 1}`)
        : h("div", h("div.subject", summary(own), own.file && [" ", badge(own.file)]), h("div.message", own.reason)),
      h(
        "div",
        button(isOpen ? "Close" : "Edit", toggle, "quiet", { ...attributes, "data-key": `open ${index}` }),
        remove(index),
      ),
    );
    const body = isOpen && h("div.item.stack", { "data-item": true }, fields(index));
    return h("li", { oninput: () => open(index) }, form.slot([index], [head, body]));
  };
  const list = items.length ? h("ul.rows", items.map(row)) : empty(`The policy has no ${noun}s.`);
  return card(title, aside, list, h("div.body.list-end", form.slot([], add)));
}

const textField = (form, index) => (key, label, placeholder, suggestions) =>
  form.field([index, key], label, READ.text, placeholder, { suggestions });

export function loansCards(form) {
  const summary = ({ gpus, from, to, until }) => [
    h("code", spelled(gpus ?? {})),
    ` from ${from ?? "the budget"} to ${to ?? "?"}, until ${until ?? "?"}`,
  ];
  const fields = (index) => {
    const text = textField(form, index);
    return [
      h(
        "div.fields",
        text("to", "To", "project", draft.names("projects")),
        text("from", "From", "its department's budget", draft.names("projects")),
        text("start", "Start", "at once"),
        text("until", "Until", "2030-01-31"),
      ),
      h("div.fields", text("reason", "Reason"), fileField(form, [index])),
      h("h4", "GPUs"),
      form.slot([index, "gpus"], gpuCounts(form, [index, "gpus"], "loan", amountKeys())),
    ];
  };
  return listCard(form, "Loans", "days are in UTC, and the last one counts", "loan", summary, fields);
}

export function exceptionsCards(form) {
  const summary = ({ rule, namespace, until }) => [
    h("code", rule ?? "?"),
    ` in ${namespace ?? "?"}, until ${until ?? "?"}`,
  ];
  const fields = (index) => {
    const text = textField(form, index);
    return [
      h(
        "div.fields",
        text("namespace", "Namespace", "", draft.names("projects")),
        labelled("Rule", form.select([index, "rule"], "Rule", named(RULES))),
        text("until", "Until", "2030-01-31"),
      ),
      text("reason", "Reason"),
      h("h4", "Only pods with these labels"),
      keyedMap(form, [index, "matchLabels"], "pod label"),
    ];
  };
  return listCard(form, "Exceptions", "none lifts a GPU grant or a lock", "exception", summary, fields);
}
