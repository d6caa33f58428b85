// GPU grants, budgets and caps.

import { h } from "../dom.js";
import { draft } from "../draft.js";
import { card, prose } from "../parts.js";
import { SLICES, profile } from "../words.js";
import { replacing } from "./blocks.js";
import { gpuCounts, keyFor } from "./maps.js";
import { mover } from "./mover.js";

/** Every profile that the policy names. */
export function knownProfiles() {
  const sections = ["tiers", "departments", "projects"].flatMap((section) => Object.values(draft.get([section]) ?? {}));
  const keys = [draft.get(["cluster"]) ?? {}, ...sections].flatMap((scope) =>
    Object.keys({ ...scope.gpus, ...scope.gpuBudget, ...scope.gpuLimit, ...scope.perUser, ...scope.borrow }),
  );
  // A budget can name device classes too, which no grant can.
  const resources = keys.map(profile).filter((key) => /^(\d+g\.|p?gpu$|gpu\.shared$)|\//.test(key));
  return [...new Set(["gpu", ...resources])].sort();
}

export const amountKeys = () => [...knownProfiles(), SLICES];

export function grantsCard(form) {
  const unset = "Not limited: whole GPUs are open, and a MIG profile needs a quota that counts it.";
  const budget = ["departments", form.get(["department"]), "gpuBudget"];
  const alsoAt = (key) => budget[1] && [...budget, keyFor(draft.get(budget), profile(key))];
  const counts = () => [
    gpuCounts(form, ["gpus"], "grant", amountKeys(), { alsoAt, orAny: true }),
    form.get(["gpus", SLICES]) !== undefined &&
      h("p.note", prose("`slices` bounds these MIG profiles together, so a profile's count may be `any`.")),
  ];
  const isProject = form.scope[0] === "projects";
  return card(
    "GPU grants",
    isProject ? "nothing else is allowed" : "for each namespace; nothing else is allowed",
    h("div.body.stack", replacing(form, ["gpus"], "Set grants here", counts, unset)),
    isProject && Object.keys(form.get(["gpus"]) ?? {}).length > 0 && draft.names("projects").length > 1 && mover(form),
  );
}

export function budgetCard(form) {
  const counts = () => gpuCounts(form, ["gpuBudget"], "budget", amountKeys());
  const unset = "Its projects may be granted any amount.";
  const body = replacing(form, ["gpuBudget"], "Set a budget", counts, unset, { inherits: false });
  const omitted = form.get(["gpuBudget", SLICES]) === undefined ? "what it omits is 0" : "slices bounds every profile";
  const aside = `for its projects' grants together; ${omitted}`;
  return card("GPU budget", aside, h("div.body.stack", body));
}

export function sharingCard(form) {
  const part = (key, label, noun, unset, omitted, options) => {
    const counts = () => [gpuCounts(form, [key], noun, amountKeys(), options), h("p.note", omitted)];
    return h("div.body.group.stack", replacing(form, [key], label, counts, unset, { inherits: key !== "gpuLimit" }));
  };
  const uncapped = "What this omits is not capped.";
  return card(
    "GPU sharing",
    "what pods may hold at one time",
    form.scope[0] === "departments" &&
      part("gpuLimit", "Limit its projects together", "limit", "Only their grants bound them.", uncapped),
    part("perUser", "Cap each person here", "cap", "One person may use the whole grant.", uncapped),
    part(
      "borrow",
      "Set borrowing here",
      "borrowing",
      "Pods cannot borrow idle GPUs.",
      prose("For pods of the class `gpu-borrowed`. What this omits is 0; `slices` alone means the grant's profiles."),
      { orAny: true },
    ),
  );
}
