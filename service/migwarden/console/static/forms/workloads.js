// Defaults and rules by workload type.

import { h } from "../dom.js";
import { badge, card } from "../parts.js";
import { spelled } from "../words.js";
import { merged, replacing } from "./blocks.js";
import { READ, fieldRow, labelled } from "./fields.js";
import { knownProfiles } from "./grants.js";
import { gpuCounts, keyedMap } from "./maps.js";

const TYPES = ["all", "interactive", "training", "distributed", "inference", "other"];
const AMOUNTS = ["gpus", "cpu", "memory", "memoryLimit"];
const BOUNDS = ["min", "max", "step", "options", "required", "fixed"];
// The rules with a single field.
const SINGLES = [
  ["profiles", "options", "Allowed profiles", "any; or 1g.12gb, 2g.*"],
  ["images", "options", "Allowed images", "any; or registry.example/*"],
  ["labels", "required", "Required labels", "none; or team, cost-center"],
  ["runtime", "max", "Longest runtime of a GPU pod", "no limit; or 24h", READ.text],
];

export function workloadsCard(form) {
  const type = (form.workloadType ??= TYPES.find((name) => form.get(["workloads", name])) ?? "all");
  const choose = (name) => () => {
    form.workloadType = name;
    form.redraw();
  };
  const tab = (name) =>
    h(
      "button",
      { type: "button", "aria-pressed": String(name === type), onclick: choose(name), "data-key": `type ${name}` },
      name,
      form.get(["workloads", name]) && h("span.dot.good", { title: "Set in this scope" }),
      h("span.badge.bad", { hidden: true, "data-holds": JSON.stringify([...form.scope, "workloads", name]) }, "error"),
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
  const underAll = (key) => {
    const setting = (field) => form.effective(["workloads", "all", "rules", key, field]);
    const bounds = BOUNDS.filter((field) => ![undefined, null, false].includes(setting(field)?.value));
    if (type === "all" || !bounds.length) return null;
    const locked = setting("locked")?.value && [" ", badge(`locked in ${setting("locked").scope}`, "warn")];
    const said = bounds.map((field) => `${field} ${spelled(setting(field).value)}`).join(", ");
    return h("p.note.under-all", `The rule under “all” holds too: ${said}`, locked);
  };

  const row = (selector, key, inputs, flags) => {
    const flag = (field) => labelled(field, form.flag(rule(key, field), `${key} ${field}`));
    const title = h("h4.wrap", h("span.path", key), lock(key));
    return form.slot([...root, "rules", key], fieldRow(selector, title, inputs, flags.map(flag), underAll(key)));
  };
  const amounts = (key) => {
    const bound = (field) => labelled(field, form.input(rule(key, field), `${key} ${field}`));
    return row("div.rule", key, ["min", "max", "step"].map(bound), ["required", "fixed", "locked"]);
  };
  const single = ([key, field, title, placeholder, read = READ.list]) => {
    const input = form.input(rule(key, field), title, { read, placeholder });
    return row("div.rule.list", key, labelled(title, input), ["locked"]);
  };
  const defaults = AMOUNTS.slice(1).map((key) =>
    labelled(key, form.input([...root, "defaults", key], `default ${key}`)),
  );
  const runtime = form.input([...root, "defaults", "runtime"], "default runtime", { read: READ.text });
  const gpus = [...root, "defaults", "gpus"];
  const counts = () => gpuCounts(form, gpus, "default", knownProfiles());
  const rules = h("div.body.group", h("h3", "Rules"), AMOUNTS.map(amounts), SINGLES.map(single));
  const defaultsGroup = h(
    "div.body.group.stack",
    h("h3", "Defaults, where the main container has none"),
    h("div.fields", defaults, labelled("runtime of a GPU pod", runtime)),
    replacing(form, gpus, "Set default GPUs here", counts, `“${type}” has no default GPUs.`),
    h("h4", "Labels"),
    keyedMap(form, [...root, "defaults", "labels"], "default label"),
  );
  return card(
    "Workloads",
    type === "all" ? "holds beside each type's own" : "tenants choose their type: only “all” is a boundary",
    merged(
      form,
      ["workloads"],
      h("div.tabs", { role: "group", "aria-label": "Workload type" }, TYPES.map(tab)),
      // For the problems of the types that are not shown.
      h("div.other-types", form.slot(["workloads"])),
      merged(form, root, rules, defaultsGroup),
    ),
  );
}
