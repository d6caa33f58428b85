// Adding a project, tier, department or node pool. Its own form takes over once it has a name.

import { request } from "../api.js";
import { NAMED } from "../data.js";
import { address, fill, h } from "../dom.js";
import { draft } from "../draft.js";
import { FITTING } from "../forms/files.js";
import { withScopes } from "../forms/navigation.js";
import { nounOf } from "../forms/sections.js";
import * as parts from "../parts.js";

// With these values, any error at the entry itself is about its name.
const VALID = { projects: { gpus: {} }, tiers: { priority: 0 }, departments: {}, nodePools: { selector: { a: "b" } } };
const LEADS = {
  projects: "A project is one namespace. A deploy creates the namespace if it is missing.",
  tiers: "A tier gives its namespaces a priority, and settings to inherit.",
  departments: "A department's projects share its budget, and inherit its settings.",
  nodePools: "A node pool is the nodes that have some labels.",
};

// What was typed outlives a redraw, such as for a conflict.
let typed = {};

export const newProjectPage = (given, signal) => addPage(["projects", ...given], signal);

export function addPage([asked, given = "", givenTier], signal) {
  const section = NAMED.includes(asked) ? asked : "projects";
  const isProject = section === "projects";
  if (typed.address !== location.hash) typed = { address: location.hash, name: given, tier: givenTier };
  const remember = (key) => (event) => (typed[key] = event.target.value);
  const name = h("input", {
    value: typed.name,
    oninput: remember("name"),
    required: true,
    "data-first": true,
    autocomplete: "off",
    "aria-describedby": "refusal",
  });
  const field = (label, ...control) => h("label.field", h("span", label), control);
  const choice = (key, label, names, absent = "none") => {
    const options = names.map((each) => h("option", { selected: each === typed[key] }, each));
    return field(
      label,
      h("select", { name: key, oninput: remember(key) }, h("option", { value: "" }, absent), options),
    );
  };
  const files = draft.file.files.map((file) => file.name);
  const choices = isProject && [
    choice("tier", "Tier", draft.names("tiers")),
    choice("department", "Department", draft.names("departments")),
    files.length > 1 && choice("file", "File", files, FITTING),
  ];
  const refusal = h("div.problems", { id: "refusal", role: "alert" });
  const refuse = (message) => {
    fill(refusal, h("p.error", message));
    name.ariaInvalid = "true";
    name.focus();
  };

  async function add(event) {
    event.preventDefault();
    const path = [section, name.value.trim()];
    if (draft.get(path)) return refuse(`There is a ${nounOf(section)} of this name already.`);
    const value = Object.fromEntries([...new FormData(event.target)].filter(([, chosen]) => chosen));
    const department = draft.file.files.find((file) => file.name === value.file)?.department;
    if (department) value.department ??= department;
    try {
      const { problems } = await request("POST", "impact?live=false", { edits: [{ path, value: VALID[section] }] });
      const wrong = parts.errorsOf(problems).find((error) => String(error.path) === String(path));
      if (wrong) return refuse(wrong.message);
    } catch (error) {
      return refuse(error.message);
    }
    if (signal.aborted) return;
    typed = {};
    draft.set(path, value);
    location.hash = address("edit", ...path);
  }

  return withScopes(
    [],
    parts.heading(`Add a ${nounOf(section)}`, LEADS[section]),
    h(
      "form.card.body.stack",
      { onsubmit: add },
      h("div.fields", h("div", field(isProject ? "Namespace" : "Name", name), refusal), choices),
      h("div", h("button.button.primary", isProject ? "Continue to its grants" : "Continue")),
    ),
  );
}
