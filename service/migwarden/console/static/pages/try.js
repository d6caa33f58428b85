import { request } from "../api.js";
import { fill, h } from "../dom.js";
import { draft } from "../draft.js";
import * as parts from "../parts.js";
import { results } from "../verdicts.js";
import { SLICES, profile, resourceOf } from "../words.js";

// These outlive a visit to another page. `replaced` is the text that an example took the place of.
const typed = { manifests: "", namespace: "", withDraft: true, example: "", replaced: "" };
// The last answer, with the question that it answers.
let last = null;
let asked = 0;

/** All that a verdict depends on, by the name that the page has for it. */
const question = () => ({
  manifest: typed.manifests,
  namespace: typed.namespace.trim(),
  policy: JSON.stringify([draft.file.etag, typed.withDraft ? draft.edits : []]),
});

export function tryPage([given], signal) {
  const projects = draft.names("projects");
  typed.namespace = given || typed.namespace || projects[0] || "default";
  const namespace = h("input", { value: typed.namespace, list: "projects", required: true });
  const text = h("textarea", {
    rows: 20,
    spellcheck: "false",
    required: true,
    placeholder: "Pods, Deployments, Jobs and the like, as YAML or JSON",
    onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit(),
  });
  text.value = typed.manifests;
  const withDraft = h("input", { type: "checkbox", checked: typed.withDraft });
  const outdated = h("div.notice.warn", { role: "status" });
  const verdicts = h("div.stack.answer", { "aria-live": "polite" });
  const restore = parts.button("Put my manifest back", () => {
    setText(typed.replaced, "");
    text.focus();
  });

  function noteChanges() {
    Object.assign(typed, { manifests: text.value, namespace: namespace.value, withDraft: withDraft.checked });
    const changed = Object.entries(question()).filter(([key, value]) => last && value !== last.question[key]);
    const what = new Intl.ListFormat("en").format(changed.map(([key]) => `the ${key}`));
    fill(outdated, h("strong", "This verdict is outdated."), ` Since the check, ${what} changed.`);
    outdated.hidden = !changed.length;
    verdicts.classList.toggle("outdated", changed.length > 0);
    restore.hidden = !typed.replaced;
  }

  function show(shown, to) {
    last = to && { question: to, shown };
    fill(verdicts, shown);
    noteChanges();
  }

  async function check(event) {
    event.preventDefault();
    const [turn, to] = [++asked, question()];
    const body = { manifests: to.manifest, namespace: to.namespace };
    const ask = (path) => (typed.withDraft ? draft.ask(path, body) : request("POST", path, body));
    const isWanted = () => turn === asked && !signal.aborted;
    show(h("div.card", parts.loading("Checking…")), null);
    try {
      // The policy's own verdict is shown at once, however long the cluster takes.
      const fromFile = await ask("check?live=false");
      if (!isWanted()) return;
      show(results(fromFile), null);
      const answer = await ask("check");
      // Asking may have brought a newer file.
      if (isWanted()) show(results(answer), { ...to, policy: question().policy });
    } catch (error) {
      if (isWanted()) show(parts.failure(error), to);
    }
  }

  /** Text of one's own is either kept for the button that puts it back, or given up knowingly. */
  function setText(next, replaced) {
    const isLost = isOwn() && replaced !== text.value;
    if (isLost && !confirm("Replace what you have typed since?")) return false;
    typed.replaced = replaced;
    text.value = next;
    noteChanges();
    return true;
  }

  const isOwn = () => text.value.trim() !== "" && text.value !== typed.example;
  const useExample = () => {
    const example = examplePod(namespace.value.trim());
    if (!setText(example, typed.replaced || (isOwn() ? text.value : ""))) return;
    typed.example = example;
    form.requestSubmit();
  };
  const form = h(
    "form.card.body.stack",
    { onsubmit: check, oninput: noteChanges },
    h("label.field", h("span", "Namespace, where a manifest names none"), namespace),
    parts.datalist("projects", projects),
    h("label.field", h("span", "Manifest"), text),
    draft.edits.length > 0 && h("label.wrap", withDraft, "With my unsaved changes"),
    h(
      "div.wrap",
      h("button.button.primary", "Check"),
      parts.button("Use an example", useExample),
      restore,
      h("span.muted.hint", h("kbd", "Ctrl"), " ", h("kbd", "Enter")),
    ),
  );
  draft.addEventListener("change", noteChanges, { signal });
  const nothingYet = h("div.card", parts.empty("The verdict appears here. Nothing is created in the cluster."));
  show(last?.shown ?? nothingYet, last?.question);
  return [
    parts.heading("Try a manifest", "See whether the cluster would let its pods in, and what would change in them."),
    h("div.columns.even", form, h("div.stack", outdated, verdicts)),
  ];
}

function examplePod(namespace) {
  const granted = Object.keys(draft.get(["projects", namespace, "gpus"]) ?? {});
  const key = profile(granted.find((name) => name !== SLICES) ?? "1g.12gb");
  return `apiVersion: v1
kind: Pod
metadata:
  name: llm
spec:
  containers:
    - name: llm
      image: registry.example/llm:1
      resources:
        limits:
          ${resourceOf(key)}: 1
`;
}
