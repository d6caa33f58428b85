// Defaults and rules by workload type.

import { h } from "../dom.js";
import { badge, card } from "../parts.js";
import { READ, labelled } from "./fields.js";
import { knownProfiles } from "./grants.js";
import { gpuCounts, mergedMap } from "./maps.js";

const TYPES = ["all", "interactive", "training", "distributed", "inference", "other"];
const AMOUNTS = ["gpus", "cpu", "memory", "memoryLimit"];
const LISTS = [
  ["profiles", "options", "Allowed profiles", "any; or 1g.12gb, 2g.*"],
  ["images", "options", "Allowed images", "any; or registry.example/*"],
  ["labels", "required", "Required labels", "none; or team, cost-center"],
];

export function workloadsCard(form) {
  const type = (form.workloadType ??= TYPES.find((each) => form.get(["workloads", each])) ?? "all");
  const choose = (each) => () => {
    form.workloadType = each;
    form.redraw();
  };
  const tab = (each) =>
    h(
      "button",
      { type: "button", "aria-pressed": String(each === type), onclick: choose(each), "data-key": `type ${each}` },
      each,
      form.get(["workloads", each]) && h("span.dot.good", { title: "Set in this scope" }),
    );
  const root = ["workloads", type];
  const rule = (key, field) => [...root, "rules", key, field];
  const lock = (key) => {
    const inherited = form.inherited(rule(key, "locked"));
    return (
      inherited?.value &&
      h("span", { title: `Locked in ${inherited.scope}: it may only be tightened` }, badge("locked", "warn"))
    );
  };

  const amounts = (key) =>
    form.slot(
      [...root, "rules", key],
      h(
        "div.rule",
        h("h4.wrap", h("span.path", key), lock(key)),
        ["min", "max", "step"].map((field) => labelled(field, form.input(rule(key, field), `${key} ${field}`))),
        ["required", "fixed", "locked"].map((field) => labelled(field, form.flag(rule(key, field), `${key} ${field}`))),
      ),
    );
  const list = ([key, field, title, placeholder]) =>
    form.slot(
      [...root, "rules", key],
      h(
        "div.rule.list",
        h("h4.wrap", h("span.path", key), lock(key)),
        labelled(title, form.input(rule(key, field), title, { read: READ.list, placeholder })),
        labelled("locked", form.flag(rule(key, "locked"), `${key} locked`)),
      ),
    );
  const defaults = AMOUNTS.slice(1).map((key) =>
    labelled(key, form.input([...root, "defaults", key], `default ${key}`)),
  );
  const gpus = [...root, "defaults", "gpus"];
  const inheritedGpus = form.inherited(gpus);
  return card(
    "Workloads",
    type === "all" ? "holds beside each type's own" : "tenants choose their type: only “all” is a boundary",
    h("div.tabs", { role: "group", "aria-label": "Workload type" }, TYPES.map(tab)),
    h("div.body.group", h("h3", "Rules"), AMOUNTS.map(amounts), LISTS.map(list)),
    h(
      "div.body.group.stack",
      h("h3", "Defaults, where the main container has none"),
      h("div.fields", defaults),
      h("h4", "GPUs", inheritedGpus && h("span.muted", ` replace those of ${inheritedGpus.scope}`)),
      form.slot(gpus, gpuCounts(form, gpus, "default", knownProfiles(), { keep: 0 })),
      h("h4", "Labels"),
      mergedMap(form, [...root, "defaults", "labels"], "default label", [], READ.text),
    ),
  );
}
