// Moving GPUs from one project's grant to another's.

import { h } from "../dom.js";
import { draft } from "../draft.js";
import { datalist } from "../parts.js";
import { ANY, SLICES, count, dotted, slicesIn } from "../words.js";
import { COUNT_INPUT, inheritedBy } from "./fields.js";
import { keyFor } from "./maps.js";

const isCount = (value) => Number.isInteger(value) && value >= 0;
const isAny = (counts, key) => counts[key] === ANY && slicesIn(key) > 0 && counts[SLICES] !== undefined;

export function mover(form) {
  const others = draft.names("projects").filter((name) => name !== form.scope[1]);
  const amount = form.scratch("move amount", "input.short", {
    ...COUNT_INPUT,
    value: 1,
    "aria-label": "How many to move",
  });
  const profiles = Object.keys(form.get(["gpus"])).map((granted) => h("option", granted));
  const key = form.scratch("move profile", "select", { "aria-label": "Profile to move" }, profiles);
  const target = form.scratch("move target", "input", {
    list: "others",
    required: true,
    placeholder: "project",
    "aria-label": "Project to move to",
  });

  async function onsubmit(event) {
    event.preventDefault();
    try {
      form.moved = h("p.done", await move(form.scope, target.value.trim(), key.value, Number(amount.value)));
      // Or a double click would move twice.
      form.forget("move target");
    } catch (error) {
      form.moved = h("p.error", error.message);
    }
    form.redraw();
  }

  return h(
    "form.body.group.mover",
    { onsubmit },
    h("div.wrap", "Move", amount, key, "to", target, h("button.button", { "data-key": "move" }, "Move")),
    datalist("others", others),
    h("div.problems", { role: "status" }, form.moved),
  );
}

/** Says what was done, or throws why not. */
async function move(giver, name, profile, amount) {
  const taker = ["projects", name];
  const [from, to] = [giver, taker].map((scope) => [...scope, "gpus"]);
  if (!isCount(amount) || amount === 0) throw new Error("Move a whole number, 1 or more.");
  const inherited = draft.get(to) === undefined ? await inheritedBy(taker) : [];
  if (name === giver[1] || !draft.get(taker)) throw new Error(`There is no other project "${name}".`);

  // From the draft itself, since the server leaves out a count that is not valid.
  const source = draft.get(to) === undefined ? inherited.find(({ path }) => path[0] === "gpus")?.source : to;
  const grants = source && draft.get(source);
  if (!grants) {
    throw new Error(`${name} is not limited, and a grant would take every other GPU from it. Set its grants first.`);
  }
  if (profile === SLICES && grants[SLICES] === undefined) {
    throw new Error(`${name} has no slices, and they would cap its profiles. Move a profile, or give it slices first.`);
  }
  const own = draft.get(from) ?? {};
  const [given, taken] = [own, grants].map((counts) => shares(counts, profile, amount));
  const wrong = [...given.map(([key]) => [...from, key]), ...Object.keys(grants).map((key) => [...source, key])].find(
    (path) => !isCount(draft.get(path) ?? 0) && !isAny(draft.get(path.slice(0, -1)), path.at(-1)),
  );
  if (wrong) throw new Error(`First make ${dotted(wrong)} a whole number.`);
  for (const [key, share] of given) {
    const has = own[key] ?? 0;
    if (has < share) throw new Error(`It has only ${key === SLICES ? count(has, "slice") : has} to give.`);
  }

  const totals = taken.map(([key, share]) => [key, (grants[key] ?? 0) + share]);
  // Whether a side has `slices`, and has the profile at `any`, decided which of its counts change.
  const deciding = (slicesIn(profile) ? [profile, SLICES] : []).flatMap((key) => [from, to].map((at) => [...at, key]));
  draft.move(
    [
      ...given.map(([key, share]) => [[...from, key], own[key] - share]),
      [to, { ...grants, ...Object.fromEntries(totals) }],
    ],
    {
      paths: [...given.map(([key]) => [...from, key]), ...taken.map(([key]) => [...to, key])],
      reads: [...deciding, ...(source === to ? [] : decidingGrants(taker, source))],
    },
  );
  const said = totals.map(([key, total]) => (key === SLICES ? count(total, "slice") : `${total} × ${key}`));
  return `${name} now has ${said.join(" and ")}.`;
}

/** The counts of a grant that a move changes, each with how much. As in a loan, a profile takes its slices along. */
function shares(counts, profile, amount) {
  const key = keyFor(counts, profile);
  const slices = counts[SLICES] === undefined ? 0 : amount * slicesIn(key);
  return [...(isAny(counts, key) ? [] : [[key, amount]]), ...(slices ? [[SLICES, slices]] : [])];
}

/** Every value that decides which grants a project inherits, when it has them from `source`. */
function decidingGrants(project, source) {
  const { tier, department } = draft.get(project);
  const narrowestFirst = [
    ["departments", department, "gpus"],
    ["tiers", tier ?? draft.get(["cluster", "defaultTier"]), "gpus"],
    ["cluster", "gpus"],
  ];
  const scopes = narrowestFirst.slice(0, narrowestFirst.findIndex(([section]) => section === source[0]) + 1);
  const parents = [[...project, "tier"], [...project, "department"], ...(tier ? [] : [["cluster", "defaultTier"]])];
  return [...parents, ...scopes.filter(([, name]) => name)];
}
