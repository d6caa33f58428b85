import { fill, h } from "../dom.js";
import { draft } from "../draft.js";
import * as parts from "../parts.js";
import { count } from "../words.js";

// These outlive a visit to another page.
const chosen = { pods: false, drain: false, live: false };
const CHOICES = {
  pods: "For the pods that run and wait now, instead of every grant",
  drain: "Also change nodes on which GPU pods run",
  live: "Use the cluster's nodes, even if pools have cards",
};

export function planPage(_, signal) {
  const result = h("div.stack", { "aria-live": "polite" });
  let asked = 0;

  async function show() {
    const turn = ++asked;
    fill(result, parts.loading("Planning…"));
    const shown = await draft.ask(`plan?${new URLSearchParams(chosen)}`).then(sections, parts.failure);
    if (turn === asked && !signal.aborted) fill(result, shown);
  }

  const choice = ([key, label]) => {
    const onchange = (event) => {
      chosen[key] = event.target.checked;
      show();
    };
    return h("label", h("input", { type: "checkbox", checked: chosen[key], onchange }), label);
  };
  show();
  return [
    parts.heading("Cards", "Whether the cards can keep the policy's promises, and how to cut them."),
    h("div.choices", Object.entries(CHOICES).map(choice)),
    result,
  ];
}

const listed = (counts) =>
  Object.entries(counts)
    .map(([name, number]) => `${number} x ${name}`)
    .join(", ");

function sections({ basis, offline, plan, drawing }) {
  const unplanned = plan.nodes.filter((node) => node.unplanned);
  const source = offline ? "The policy's cards, all whole today" : "The cluster's nodes";
  const draw = (shown) => shown.map(likeNodes);
  return [
    parts.draftNotice(basis),
    verdict(plan),
    plan.gap && parts.notice("warn", "Time ran out.", `A better plan might ${plan.gap}.`),
    plan.notes.map((note) => parts.notice("plain", parts.prose(note))),
    plan.shortages.length > 0 && parts.card("What is short", null, parts.paged(plan.shortages, 20, shortages)),
    parts.card("Layouts", source, drawing.length ? parts.paged(drawing, 20, draw) : parts.empty("No node has MIG.")),
    unplanned.length > 0 && parts.card("Left as they are", null, parts.paged(unplanned, 20, reasons)),
  ];
}

function verdict(plan) {
  const changed = plan.nodes.filter((node) => node.changed);
  const stopped = changed.reduce((sum, node) => sum + node.running, 0);
  const place = ({ pools }) => (pools.length ? ` in ${pools.join(" and ")}` : "");
  const more = plan.more_cards.map((cards) => `${cards.count} x ${cards.model}${place(cards)}`).join(", ");
  return parts.notice(
    plan.fits ? "good" : "bad",
    plan.fits ? "It fits." : `It does not fit. Short: ${listed(plan.short)}.`,
    more && h("p", `These further cards would do: ${more}.`),
    h("p", `It changes ${count(changed.length, "node")} and stops ${count(stopped, "pod")}.`),
    h("p", `Left over: ${listed(plan.spare) || "nothing"}.`),
    changed.length > 0 && h("p", parts.prose("`migwarden plan -o mig-parted` writes the configuration.")),
  );
}

const shortages = (shown) =>
  parts.table(
    ["Namespace", "Pods", "Each with", "Because"],
    shown.map((own) => [own.namespace, String(own.count), listed(own.devices), own.cause]),
  );

const reasons = (shown) =>
  parts.table(
    ["Node", "Because"],
    shown.map((node) => [node.name, node.unplanned]),
  );

function likeNodes({ names, model, changed, busy, cards }) {
  const title = names.length > 4 ? `${names.slice(0, 3).join(", ")} and ${names.length - 3} more` : names.join(", ");
  const state = changed ? (busy ? "drain and change" : "change") : busy ? "busy" : "no change";
  let first = 0;
  const rows = cards.map((run) => {
    const numbers = run.count === 1 ? `${first}` : `${first}–${first + run.count - 1}`;
    first += run.count;
    return [numbers, bar(run.today), bar(run.planned)];
  });
  return h(
    "section.like-nodes",
    { "aria-label": title },
    h("h3", title, " ", h("span.muted", model), " ", parts.badge(state, changed ? "warn" : "plain")),
    parts.table(["Cards", "Today", "Planned"], rows, "layouts"),
  );
}

function bar(segments) {
  const segment = ({ profile, slots }) => {
    const element = h(profile ? `span.size-${profile[0]}` : "span.unused", { title: profile || "unused" }, profile);
    element.style.gridColumn = `span ${slots}`;
    return element;
  };
  return h("div.layout", segments.map(segment));
}
