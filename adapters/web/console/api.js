// Requests to the bot. The token travels only in their Authorization header.

import { t } from "./words.js";

const POLL_MS = 2000;
const changes = new EventTarget();

// Signing out changes this mark for every tab. A tab's own token is good only with the mark that it was given under.
const mark = () => localStorage.getItem("signed out") ?? "";
if ((sessionStorage.getItem("signed out") ?? "") !== mark()) sessionStorage.clear();
sessionStorage.setItem("signed out", mark());

const checkMark = () => sessionStorage.getItem("signed out") !== mark() && location.reload();
addEventListener("storage", checkMark);
addEventListener("pageshow", checkMark);

export let token = sessionStorage.getItem("token") ?? localStorage.getItem("token");

/** An id that no other tab makes up. `crypto.randomUUID` needs HTTPS. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export async function signIn(given, remember) {
  const response = await send("overview", { headers: { Authorization: `Bearer ${given}` } });
  if (response.status === 401) throw new Error(t("That is not the bot's token.", "令牌不正确。"));
  (remember ? localStorage : sessionStorage).setItem("token", (token = given));
}

export function signOut() {
  localStorage.removeItem("token");
  localStorage.setItem("signed out", randomId());
  sessionStorage.clear();
  location.reload();
}

/** The bot has another token now. A tab that has signed in with that one stays so. */
function dropToken() {
  for (const storage of [sessionStorage, localStorage])
    if (storage.getItem("token") === token) storage.removeItem("token");
  location.reload();
}

/** A path that starts with a slash is the public API's; any other is the console's own. */
async function send(path, options) {
  const request = new Request(path.startsWith("/") ? `..${path}` : `api/${path}`, { cache: "no-store", ...options });
  return fetch(request).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Error(t("The bot cannot be reached. Check that it is running.", "连不上机器人，请确认它正在运行。"));
  });
}

/** Gives the response, or throws an error that has a `status` if the bot itself refused. A body is JSON or a file. */
export async function request(path, body, signal, method = body ? "POST" : "GET") {
  const isFile = body instanceof Blob;
  const headers = {
    Authorization: `Bearer ${token}`,
    "Content-Type": `application/${isFile ? "octet-stream" : "json"}`,
  };
  const response = await send(path, { method, body: isFile ? body : JSON.stringify(body), headers, signal });
  if (response.status === 401) dropToken();
  if (response.ok) return response;
  const message = (await response.json().catch(() => ({}))).message ?? `HTTP ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status });
}

/** With a body it is a POST, after which whatever is watched is read again. */
export async function api(path, body, signal) {
  const result = await (await request(path, body, signal)).json();
  if (body) refresh();
  return result;
}

export const refresh = () => changes.dispatchEvent(new Event("change"));

/** Calls `show` with the data now, and whenever it differs, until `signal` aborts. */
export async function watch(path, signal, show, onError = () => {}) {
  let last;
  let newest = 0;
  async function read() {
    const mine = ++newest;
    const text = await (await request(path, undefined, signal)).text();
    if (mine === newest && text !== last) show(JSON.parse((last = text)));
  }
  function poll() {
    if (document.hidden) return;
    read().catch((error) => {
      last = null;
      if (!signal.aborted) onError(error);
    });
  }
  await read();
  const timer = setInterval(poll, POLL_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  changes.addEventListener("change", poll, { signal });
  document.addEventListener("visibilitychange", poll, { signal });
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Has the browser save a file that needs the token. */
export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
