// How values are spelled on the pages.

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** The key for all MIG profiles together, and the count of a profile that only it bounds. */
export const [SLICES, ANY] = ["slices", "any"];

/** The key that people write in a policy for a GPU resource. */
export const profile = (key) =>
  key.replace(/^(nvidia\.com\/)?(mig-(?=\d+g\.)|(?=(p?gpu|gpu\.shared)$))/, "").replaceAll("+", ".");

/** The compute slices of one such GPU. Whole GPUs have none. */
export const slicesIn = (key) => Number(/^(\d+)g\./.exec(profile(key))?.[1] ?? 0);

/** The resource that such a key means. */
export const resourceOf = (key) => (key.includes("/") ? key : `nvidia.com/${/^\d/.test(key) ? `mig-${key}` : key}`);

export const dotted = (path) =>
  path.map((step, index) => (typeof step === "number" ? `[${step}]` : index ? `.${step}` : step)).join("");

export function spelled(value) {
  if (Array.isArray(value)) return value.length ? value.map(nested).join(", ") : "none";
  if (value === null || typeof value !== "object") return String(value);
  const entries = Object.entries(value).map(([key, inner]) => `${key}: ${nested(inner)}`);
  return entries.length ? entries.join(", ") : "none";
}

function nested(value) {
  if (value === null || typeof value !== "object") return String(value);
  const inner = Object.keys(value).length ? spelled(value) : "";
  return Array.isArray(value) ? `[${inner}]` : `{${inner}}`;
}

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const [unit, size] =
    [
      ["day", 86400],
      ["hour", 3600],
      ["minute", 60],
    ].find(([, length]) => seconds >= length) ?? [];
  return unit ? `${count(Math.floor(seconds / size), unit)} ago` : "just now";
}
