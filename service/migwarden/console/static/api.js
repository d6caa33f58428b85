// The token arrives in the address's fragment, which no request, log or Referer carries.
// It is kept per origin, port included; a cookie would also go to every other program on this host.

export class ApiError extends Error {
  constructor(status, body) {
    super(body.detail);
    this.status = status;
    this.problems = body.problems ?? [];
  }
}

export function takeToken() {
  if (!location.hash.startsWith("#token=")) return;
  localStorage.setItem("token", encodeURIComponent(location.hash.slice("#token=".length)));
  history.replaceState(null, "", "#/");
}

// A browser opens six connections to a host, and reports that wait for a silent cluster would soon hold them all.
const WAITS_FOR_CLUSTER = /^(overview|namespaces\/[^?]*|check|impact|plan\?.*)$/;
let visit = new AbortController();
addEventListener("hashchange", () => {
  visit.abort();
  visit = new AbortController();
});

export async function request(method, path, body, etag) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token") ?? ""}` };
  if (body) headers["Content-Type"] = "application/json";
  if (etag) headers["If-Match"] = etag;
  const signal = WAITS_FOR_CLUSTER.test(path) ? visit.signal : null;
  let response;
  try {
    response = await fetch(`api/${path}`, { method, headers, signal, body: body && JSON.stringify(body) });
  } catch {
    throw new ApiError(0, { detail: "The console does not answer. Is `migwarden console` still running?" });
  }
  if (response.ok) return response.json();
  const unexplained = { detail: `The console answered ${response.status}; its terminal may say why.` };
  throw new ApiError(response.status, await response.json().catch(() => unexplained));
}

export const get = (path) => request("GET", path);
