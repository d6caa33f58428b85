// The list of forms, beside each of them.

import { NAMED } from "../data.js";
import { address, fill, h } from "../dom.js";
import { draft } from "../draft.js";
import { SECTIONS, nounOf } from "./sections.js";

const MOST_LISTED = 12;

export function withScopes(current, ...content) {
  const link = (scope) =>
    h(
      "a",
      { href: address("edit", ...scope), "aria-current": String(scope) === String(current) && "page" },
      scope.at(-1),
    );
  const lists = h("div");
  const search = h("input", {
    type: "search",
    placeholder: "Find a scope",
    "aria-label": "Find a scope",
    oninput: () => draw(),
    onkeydown: (event) => event.key === "Enter" && lists.querySelector("a")?.click(),
  });
  const section = (name, word) => {
    const found = draft.names(name).filter((scope) => scope.toLowerCase().includes(word));
    const shown = found.slice(0, MOST_LISTED);
    if (name === current[0] && found.includes(current[1]) && !shown.includes(current[1])) shown.push(current[1]);
    const rest = found.length - shown.length;
    return (
      (found.length > 0 || !word) &&
      h(
        "div.scope-list",
        h("h2", `${nounOf(name)}s`),
        shown.map((scope) => link([name, scope])),
        rest > 0 && h("p.muted", `and ${rest} more`),
        !word && h("a.add", { href: name === "projects" ? "#/new" : address("add", name) }, `Add ${nounOf(name)}`),
      )
    );
  };
  const draw = () => {
    const word = search.value.trim().toLowerCase();
    const single = Object.keys(SECTIONS).filter((name) => !NAMED.includes(name) && name.includes(word));
    // Names come first in a search, where Enter opens the first.
    const groups = [
      h(
        "div.scope-list",
        single.map((name) => link([name])),
      ),
      NAMED.map((name) => section(name, word)),
    ];
    fill(lists, single.some((name) => name.startsWith(word)) ? groups : groups.toReversed());
  };
  draw();
  return h("div.editor", h("nav.scopes", { "aria-label": "Scopes" }, search, lists), h("div", content));
}
