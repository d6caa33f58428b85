// A policy as plain data: reading, changing and comparing it by path. Nothing is changed in place.

export const isMap = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const startsWith = (path, prefix) => prefix.every((step, index) => step === path[index]);
export const overlap = (one, other) => startsWith(one, other) || startsWith(other, one);

/** The sections whose entries have names, and a form each. */
export const NAMED = ["tiers", "departments", "projects", "nodePools"];

const holds = (node, step) => (typeof step === "number" ? Array.isArray(node) : isMap(node));

/** By own keys only: "constructor" is a fine name for a project. A number is an index into a list. */
export function at(data, path) {
  return path.reduce((node, step) => (holds(node, step) && Object.hasOwn(node, step) ? node[step] : undefined), data);
}

/** `undefined` removes the value. */
export function withValue(data, [step, ...rest], value) {
  if (step === undefined) return value;
  if (value === undefined && at(data, [step]) === undefined) return data;
  if (typeof step === "number") return data.with(step, withValue(data[step], rest, value));
  const copy = { ...(isMap(data) ? data : {}), [step]: withValue(at(data, [step]), rest, value) };
  if (copy[step] === undefined) delete copy[step];
  return copy;
}

/** The edits, as the API takes them, that make `after` of `before`. `path` is where both stand in the policy. */
export function* differences(before, after, path = []) {
  if (before === after) return;
  // A section that is left out is empty.
  if (path.length === 1 && isMap(before ?? after)) [before, after] = [before ?? {}, after ?? {}];
  if (isMap(before) && isMap(after)) {
    for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
      yield* differences(at(before, [key]), at(after, [key]), [...path, key]);
    }
  } else if (after === undefined) yield { op: "remove", path };
  else if (!same(before, after) && !(typeof after === "number" && before === String(after))) {
    yield { op: "set", path, value: after };
  }
}

/** Only the scopes that hold these paths. */
export function scopesOf(policy, paths) {
  const kept = {};
  for (const [section, name] of paths) {
    const named = NAMED.includes(section);
    const value = at(policy, named ? [section, name] : [section]);
    if (value === undefined) continue;
    if (named) (kept[section] ??= Object.create(null))[name] = value;
    else kept[section] = value;
  }
  return kept;
}
