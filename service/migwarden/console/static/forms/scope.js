// The cards of one scope's form.

import { h } from "../dom.js";
import { draft } from "../draft.js";
import { card } from "../parts.js";
import { READ, fieldRow, labelled } from "./fields.js";
import { budgetCard, grantsCard, sharingCard } from "./grants.js";
import { mergedMap } from "./maps.js";
import { workloadsCard } from "./workloads.js";

const QUOTA_KEYS = [
  "requests.cpu",
  "requests.memory",
  "limits.cpu",
  "limits.memory",
  "requests.storage",
  "pods",
  "services",
];

export function scopeCards(form) {
  const [section] = form.scope;
  return [
    card("General", null, h("div.body.fields", generalFields(form))),
    section === "departments" && budgetCard(form),
    grantsCard(form),
    sharingCard(form),
    section !== "cluster" &&
      card("Quota", "for each namespace", h("div.body", mergedMap(form, ["quota"], "quota key", QUOTA_KEYS))),
    workloadsCard(form),
    limitsCard(form),
  ];
}

function generalFields(form) {
  const choices = (names) => names.map((name) => [name, name]);
  const text = (key, label, read = READ.text, placeholder = "") =>
    labelled(label, form.input([key], label, { read, placeholder }));
  const parent = (key, label, section) =>
    labelled(label, form.select([key], label, choices(draft.names(section)), { absent: "none", redraws: true }));
  const own = {
    cluster: () => [parent("defaultTier", "Default tier", "tiers"), text("exclude", "Excluded namespaces", READ.list)],
    tiers: () => [
      text("priority", "Priority", READ.amount),
      labelled("Preempts", form.flag(["preempts"], "Preempts", { absent: "(yes)" })),
      text("description", "Description"),
    ],
    departments: () => [],
    projects: () => [parent("tier", "Tier", "tiers"), parent("department", "Department", "departments")],
  };
  return [
    own[form.scope[0]](),
    labelled("Mode", form.select(["mode"], "Mode", choices(["enforce", "observe"]), { absent: "(enforce)" })),
    text("nodePools", "Node pools, best first", READ.list, "any node"),
    text("contact", "Contact"),
  ];
}

function limitsCard(form) {
  const resource = (name) =>
    fieldRow(
      "div.rule.limits",
      h("h4.path", name),
      ["min", "defaultRequest", "default", "max"].map((section) =>
        labelled(section, form.input(["limitRange", section, name], `container ${name} ${section}`)),
      ),
    );
  const aside = form.scope[0] === "cluster" ? "for namespaces without a tier" : "the LimitRange";
  return card("Container limits", aside, h("div.body", ["cpu", "memory", "ephemeral-storage"].map(resource)));
}
