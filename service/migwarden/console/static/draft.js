// The unsaved changes, across scopes and shared by the browser's tabs, so that they are checked and saved as one.
//
// What is stored is the draft (`mine`) with the file that it was based on (`base`, `etag`), both cut down to the
// scopes that it touches. It gets a new base only from a merge by the server that leaves no conflict open.

import { get, request } from "./api.js";
import { at, differences, overlap, same, scopesOf, withValue } from "./data.js";

export { at, isMap } from "./data.js";

const FILE_CHANGED = 412;
const keyOf = (file) => `draft ${file.location}`;

/** Its events: "change" for any change, "replace" when load() changed it under a page, "outdated" for another tab's. */
class Draft extends EventTarget {
  file = null;
  // The file with `edits`. While a conflict is open, it has the file's side of that.
  working = null;
  edits = [];
  conflicts = [];
  // Whether the browser's storage had no room, so that the draft lives in this tab alone.
  unstored = false;
  #state = null;
  #storedText = null;
  #shownState = null;
  #following = false;
  #loading = Promise.resolve();

  constructor() {
    super();
    addEventListener("storage", ({ key }) => {
      if (!this.file || key !== keyOf(this.file)) return;
      this.#following = true;
      this.dispatchEvent(new Event("outdated"));
    });
  }

  get size() {
    return this.edits.length + this.conflicts.length;
  }

  get(path) {
    return at(this.working, path);
  }

  saved(path) {
    return at(this.file.policy, path);
  }

  changed(path) {
    return !differences(this.saved(path), this.get(path), path).next().done;
  }

  names(section) {
    return Object.keys(this.get([section]) ?? {});
  }

  /** Reads the file, and merges the draft with it if it has changed. */
  load() {
    const load = () => this.#load();
    return (this.#loading = this.#loading.then(load, load));
  }

  /** Asks the API about the policy with the draft's edits. */
  async ask(path, body = {}) {
    for (;;) {
      const answer = await this.#unlessFileChanged("POST", path, body);
      if (answer) return answer;
    }
  }

  /** null if a conflict has to be decided first. */
  async save() {
    while (!this.conflicts.length) {
      const sent = this.#state;
      const saved = await this.#unlessFileChanged("PATCH", "policy");
      if (!saved) continue;
      // What another tab added meanwhile stays, and the next merge finds the rest in the file.
      if (this.#read(this.file) === sent) this.discard();
      return saved;
    }
    return null;
  }

  /** `undefined` removes the value, and the maps that it leaves empty, down to a length of `keep`. */
  set(path, value, keep = path.length) {
    let working = withValue(this.working, path, value);
    for (let depth = path.length - 1; value === undefined && depth > keep; depth--) {
      const parent = path.slice(0, depth);
      if (typeof parent.at(-1) === "number" || !same(at(working, parent), {})) break;
      const before = this.saved(parent);
      working = withValue(working, parent, before === null || same(before, {}) ? before : undefined);
    }
    this.#edit(working);
  }

  /** Sets both grants, each a [path, value]. A merge keeps `move.paths` only together, and if `move.reads` held. */
  move(grants, move) {
    const working = grants.reduce((data, [path, value]) => withValue(data, path, value), this.working);
    this.#edit(working, [...this.#moves.filter((earlier) => !same(earlier, move)), move]);
  }

  /** The path of an edit, and those of the grants that a move ties to it. */
  tiedTo(path) {
    const paths = [path];
    const moves = new Set(this.#moves);
    for (const known of paths) {
      for (const move of moves) {
        if (move.paths.some((own) => overlap(own, known)) && moves.delete(move)) paths.push(...move.paths);
      }
    }
    // A project that inherited its grants was given a copy of them all.
    const written = (own) => (this.saved(own.slice(0, -1)) ? own : own.slice(0, -1));
    const others = paths.filter((own) => !overlap(own, path) && this.get(own.slice(0, 2)));
    return [path, ...others.map(written).filter((own) => this.changed(own))];
  }

  undo(paths) {
    this.#edit(paths.reduce((data, path) => withValue(data, path, this.saved(path)), this.working));
  }

  /** `choice` is "mine" or "theirs". It takes effect with the next load. */
  decide(conflicts, choice) {
    const state = this.#read(this.file);
    const choices = Object.fromEntries(conflicts.map(({ id }) => [id, choice]));
    if (state) this.#write({ ...state, choices: { ...state.choices, ...choices } });
  }

  discard() {
    this.conflicts = [];
    this.#edit(this.file.policy);
  }

  get #moves() {
    return this.#state?.moves ?? [];
  }

  async #unlessFileChanged(method, path, body) {
    try {
      return await request(method, path, { ...body, edits: this.edits }, this.file.etag);
    } catch (error) {
      if (error.status !== FILE_CHANGED) throw error;
      await this.load();
      return null;
    }
  }

  async #load() {
    const file = await get("policy");
    const state = this.#read(file);
    if (file.etag === this.file?.etag && state === this.#shownState) return;
    const { etag, ...asked } = state ?? { etag: file.etag };
    let merged = { edits: [...differences(asked.base, asked.mine)], conflicts: [] };
    try {
      if (etag !== file.etag) merged = await request("POST", "merge", asked, file.etag);
    } catch (error) {
      if (error.status === FILE_CHANGED) return this.#load();
      throw error;
    }
    if (this.#read(file) !== state) return this.#load();
    this.file = file;
    this.conflicts = merged.conflicts;
    this.#show(merged.edits.reduce((data, edit) => withValue(data, edit.path, edit.value), file.policy));
    // Storage has no locks, so a tab that only follows another must not write.
    if (etag !== file.etag && !this.conflicts.length && !this.#following) this.#keep(this.#moves);
    this.#following = false;
    this.#announce("replace", "change");
  }

  #edit(working, moves = this.#moves) {
    if (this.conflicts.length) throw new Error("A new base would forget the open conflicts.");
    this.#show(working);
    this.#keep(moves);
    this.#announce("change");
  }

  #show(working) {
    this.working = working;
    this.edits = [...differences(this.file.policy, working)];
  }

  #keep(allMoves) {
    const edited = this.edits.map((edit) => edit.path);
    const moves = allMoves.filter((move) => move.paths.some((own) => edited.some((path) => overlap(path, own))));
    const paths = [...edited, ...moves.flatMap((move) => [...move.paths, ...move.reads])];
    const [base, mine] = [this.file.policy, this.working].map((policy) => scopesOf(policy, paths));
    this.#write(edited.length ? { etag: this.file.etag, base, mine, moves } : null);
  }

  #announce(...events) {
    this.#shownState = this.#state;
    for (const event of events) this.dispatchEvent(new Event(event));
  }

  #read(file) {
    const text = localStorage.getItem(keyOf(file));
    if (text !== this.#storedText) [this.#state, this.#storedText] = [JSON.parse(text), text];
    return this.#state;
  }

  #write(state) {
    const key = keyOf(this.file);
    this.#following = false;
    [this.#state, this.#storedText, this.unstored] = [state, state && JSON.stringify(state), false];
    try {
      if (state) return localStorage.setItem(key, this.#storedText);
    } catch {
      [this.#storedText, this.unstored] = [null, true];
    }
    localStorage.removeItem(key);
  }
}

export const draft = new Draft();
