// The cards of one scope's form.

import { h } from "../dom.js";
import { draft } from "../draft.js";
import { card } from "../parts.js";
import { merged, replacing } from "./blocks.js";
import { READ, fieldRow, labelled, named } from "./fields.js";
import { includeCard, includedBy, projectFile } from "./files.js";
import { budgetCard, grantsCard, sharingCard } from "./grants.js";
import { gpuCounts, keyedMap } from "./maps.js";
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
const POD_SECURITY = ["enforce", "warn", "audit"].map((mode) => `pod-security.kubernetes.io/${mode}`);

export function scopeCards(form) {
  const [section] = form.scope;
  const mapCard = (title, aside, key, noun, options) =>
    card(title, aside, h("div.body", merged(form, [key], keyedMap(form, [key], noun, options))));
  const file = section === "projects" && projectFile(form);
  return [
    card("General", null, h("div.body.stack", h("div.fields", generalFields(form)), file)),
    section === "departments" && [budgetCard(form), includeCard(form)],
    grantsCard(form),
    sharingCard(form),
    section !== "cluster" &&
      mapCard("Quota", "for each namespace", "quota", "quota key", { suggestions: QUOTA_KEYS, read: READ.amount }),
    workloadsCard(form),
    limitsCard(form),
    podsCard(form),
    devicesCard(form),
    mapCard("Namespace labels", "kept on projects' namespaces", "namespaceLabels", "namespace label", {
      suggestions: POD_SECURITY,
    }),
  ];
}

function generalFields(form) {
  const parent = (key, label, section, absent = "none") =>
    labelled(label, form.select([key], label, named(draft.names(section)), { absent, redraws: true }));
  const own = {
    cluster: () => [
      parent("defaultTier", "Default tier", "tiers"),
      form.field(["tierLabel"], "Tier label", READ.text, "tier"),
      form.field(["exclude"], "Excluded namespaces", READ.list),
    ],
    tiers: () => [
      form.field(["priority"], "Priority", READ.amount),
      labelled("Preempts", form.flag(["preempts"], "Preempts", { absent: "(yes)", unsets: false })),
      form.field(["description"], "Description"),
    ],
    departments: () => [],
    projects: () => [
      parent("tier", "Tier", "tiers"),
      // Left out, it would still be the file's.
      parent("department", "Department", "departments", includedBy(form) && form.get(["department"]) ? false : "none"),
    ],
  };
  const modes = named(["enforce", "observe"]);
  return [
    own[form.scope[0]](),
    labelled("Mode", form.select(["mode"], "Mode", modes, { absent: "(enforce)", unsets: true })),
    form.field(["nodePools"], "Node pools, best first", READ.list, "any node"),
    form.field(["contact"], "Contact"),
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
  const rows = ["cpu", "memory", "ephemeral-storage"].map(resource);
  return card("Container limits", aside, h("div.body", merged(form, ["limitRange"], rows)));
}

const flag = (form, key, label, options) => labelled(label, form.flag([key], label, options));
const group = (...content) => h("div.body.group.stack", content);

function podsCard(form) {
  const gpuClass = () =>
    h(
      "div.fields",
      form.field(["gpuClass", "name"], "Name of the GPU class", READ.text, "", { keep: 1 }),
      form.field(["gpuClass", "priority"], "Value of the GPU class", READ.amount, "", { keep: 1 }),
    );
  const cleanup = () =>
    form.field(["cleanupFailedPods", "after"], "Keep a failed pod for", READ.text, "such as 1h", { keep: 1 });
  const [label, fields] = ["cluster", "tiers"].includes(form.scope[0])
    ? ["Give GPU pods their own PriorityClass", gpuClass]
    : ["The PriorityClass of GPU pods", null];
  return card(
    "Pods",
    null,
    h(
      "div.body.fields",
      form.field(["allowPriorityClasses"], "Allowed classes above the tier", READ.list, "none"),
      form.field(["ndots"], "DNS ndots", READ.amount),
      flag(form, "stripCpuLimits", "Strip CPU limits", { absent: "(no)" }),
    ),
    group(replacing(form, ["gpuClass"], label, fields, "They have their tier's class.")),
    group(replacing(form, ["cleanupFailedPods"], "Delete failed pods", cleanup, "Failed pods stay.")),
  );
}

function devicesCard(form) {
  const classes = () => gpuCounts(form, ["deviceClasses"], "count", [], { what: "device class" });
  return card(
    "Devices",
    null,
    h(
      "div.body.fields",
      flag(form, "deviceGuard", "Device guard", { absent: "(yes)" }),
      form.scope[0] === "cluster" && [
        flag(form, "dra", "Deploy DeviceClasses for DRA", { absent: "(no)" }),
        form.field(["gpuResources"], "Further GPU resources", READ.list, "such as amd.com/gpu"),
      ],
    ),
    group(
      replacing(form, ["deviceClasses"], "Count DRA devices by class", classes, "No class has a count of its own."),
    ),
  );
}
