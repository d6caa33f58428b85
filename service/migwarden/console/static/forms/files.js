// The file that holds a project or loan, where the policy includes files.

import { h } from "../dom.js";
import { draft } from "../draft.js";
import { card, prose } from "../parts.js";
import { READ, labelled, named } from "./fields.js";

export const FITTING = "(where it fits)";

/** `path` is the project's or loan's. */
export function fileField(form, path) {
  const [names, key] = [draft.file.files.map(({ name }) => name), [...path, "file"]];
  if (names.length === 1 && form.get(key) === undefined) return null;
  const isNew = form.get(key) === undefined || (form.scope[0] === "projects" && !draft.saved(form.scope));
  return labelled("File", form.select(key, "File", named(names), { absent: isNew && FITTING, redraws: true }));
}

/** The department that includes this project's file. */
export const includedBy = (form) => draft.file.files.find(({ name }) => name === form.get(["file"]))?.department;

export function projectFile(form) {
  const own = draft.file.files[0].name;
  const limits = "An included file may set only some keys, and no other department. For more, choose ";
  return [fileField(form, []), includedBy(form) && h("p.note", limits, h("code", own), ".")];
}

export function includeCard(form) {
  const list = (key, label, placeholder) => form.field([key], label, READ.list, placeholder);
  const files = draft.file.files.filter(({ department }) => department === form.scope[1]);
  return card(
    "Included files",
    prose("each with `projects` of this department, and `loans` among them"),
    h(
      "div.body.stack",
      h(
        "div.fields",
        list("include", "Include", "none; or teams/*.yaml"),
        list("tiers", "Tiers that they may use"),
        list("namespaces", "Namespaces that they may use", `such as ${form.scope[1]}-*`),
      ),
      files.length > 0 &&
        h(
          "div.wrap",
          files.map(({ name }) => h("code", name)),
        ),
    ),
  );
}
