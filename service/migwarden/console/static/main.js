// Draws the page that the address names.

import { takeToken } from "./api.js";
import { fill, h } from "./dom.js";
import { draft } from "./draft.js";
import { button, discardButton, failure, heading, notice, redraw } from "./parts.js";
import { count } from "./words.js";

// Each page's code is fetched when it is first shown, so that the overview does not wait for the forms.
const PAGES = new Map([
  ["overview", async () => (await import("./pages/overview.js")).overviewPage],
  ["namespace", async () => (await import("./pages/namespace.js")).namespacePage],
  ["try", async () => (await import("./pages/try.js")).tryPage],
  ["plan", async () => (await import("./pages/plan.js")).planPage],
  ["edit", async () => (await import("./pages/edit.js")).editPage],
  ["new", async () => (await import("./pages/add.js")).newProjectPage],
  ["add", async () => (await import("./pages/add.js")).addPage],
  ["review", async () => (await import("./pages/review.js")).reviewPage],
  ["api", async () => (await import("./pages/api.js")).apiPage],
]);
const conflictsPage = async () => (await import("./pages/conflicts.js")).conflictsPage;
const EDITING = ["edit", "new", "add", "review"];
// Another tab changes the draft with each key that is pressed there.
const OTHER_TAB_PAUSE_MS = 300;
const main = document.getElementById("main");
let visit = null;

const pageName = () => location.hash.split("/")[1] || "overview";

async function show(event) {
  takeToken();
  visit?.abort();
  const { signal } = (visit = new AbortController());
  for (const link of document.querySelectorAll("nav [data-pages]")) {
    link.ariaCurrent = link.dataset.pages.split(" ").includes(pageName()) ? "page" : null;
  }
  // Or what is typed meanwhile would change the scope that is being left.
  main.inert = true;
  let content;
  try {
    await draft.load();
    const blocked = draft.conflicts.length > 0 && EDITING.includes(pageName());
    const page = (await (blocked ? conflictsPage : PAGES.get(pageName()))?.()) ?? missingPage;
    if (signal.aborted) return;
    const parts = location.hash.split("/").slice(2).map(decodeURIComponent);
    content = await page(parts, signal);
  } catch (error) {
    const title = error.status === 401 ? "Open the printed address" : "This page cannot be shown";
    content = [heading(title, null, button("Try again", redraw)), failure(error), keptNotice(error)];
  }
  if (signal.aborted) return;
  fill(main, conflictsNotice(), content).inert = false;
  const file = fill(document.getElementById("file"), draft.file?.file.split(/[\\/]/).at(-1));
  file.title = draft.file?.file ?? "";
  showDraft();
  if (event) {
    scrollTo(0, 0);
    (main.querySelector("[data-first]") ?? main).focus({ preventScroll: true });
  }
}

function conflictsNotice() {
  if (!draft.conflicts.length || EDITING.includes(pageName())) return null;
  const title = `Your draft has ${count(draft.conflicts.length, "conflict")} with the file.`;
  return notice("warn", title, "This page shows the file's side. ", h("a", { href: "#/review" }, "Decide"));
}

function keptNotice({ status }) {
  if (!draft.size) return null;
  // The browser stores by port, and a console picks a new one unless it is told.
  const restart = [" To get back to them, run ", h("code", `migwarden console --port ${location.port}`), "."];
  return notice("plain", ["Your unsaved changes are kept.", status === 0 && restart]);
}

const missingPage = () => heading("There is no such page", h("a", { href: "#/" }, "Go to the overview"));

const draftBar = document.getElementById("draft");
const draftCount = h("strong", { role: "status" });
// Built once: leaving a field redraws the count, and must not take a button from under the pointer.
fill(draftBar, draftCount, discardButton(), h("a.button.primary", { href: "#/review" }, "Review and save"));

function showDraft() {
  draftBar.hidden = !draft.size || pageName() === "review";
  fill(draftCount, count(draft.size, "unsaved change"), draft.unstored && ", in this tab only");
}

let otherTabPause = 0;

function followOtherTab() {
  // An edit to what is shown now would undo the other tab's.
  visit?.abort();
  main.inert = true;
  clearTimeout(otherTabPause);
  if (!document.hidden) otherTabPause = setTimeout(show, OTHER_TAB_PAUSE_MS);
}

addEventListener("hashchange", show);
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("visibilitychange", () => !document.hidden && main.inert && show());
// A page that comes back from the browser's history has missed what other tabs did.
addEventListener("pageshow", (event) => event.persisted && show());
// The draft is stored, but only a console on this port would find it again.
addEventListener("beforeunload", (event) => draft.size > 0 && event.preventDefault());
draft.addEventListener("change", showDraft);
draft.addEventListener("outdated", followOtherTab);
draft.addEventListener("replace", () => draft.conflicts.length > 0 && EDITING.includes(pageName()) && show());
document.getElementById("skip").addEventListener("click", () => main.focus());
show();
