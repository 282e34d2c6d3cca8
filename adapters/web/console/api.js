// Requests to the bot. The token travels only in their Authorization header.

import { t } from "./words.js";

const POLL_MS = 2000;
const changes = new EventTarget();

export let token = sessionStorage.getItem("token") ?? localStorage.getItem("token");

export async function signIn(given, remember) {
  const response = await send("overview", { headers: { Authorization: `Bearer ${given}` } });
  if (response.status === 401) throw new Error(t("That is not the bot's token.", "令牌不正确。"));
  (remember ? localStorage : sessionStorage).setItem("token", (token = given));
}

export function signOut() {
  sessionStorage.clear();
  localStorage.removeItem("token");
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

async function request(path, body, signal) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await send(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  if (response.status === 401) signOut();
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).message ?? `HTTP ${response.status}`);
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
}

/** Calls `show` with each frame of an event stream, and connects again if it breaks. EventSource cannot send a token. */
export async function listen(path, signal, show) {
  while (!signal.aborted) {
    try {
      const reader = (await request(path, undefined, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
        const lines = (rest + chunk.value).split("\n");
        rest = lines.pop();
        for (const line of lines) if (line.startsWith("data:")) show(JSON.parse(line.slice(5)));
      }
    } catch {
      // The page already says that the bot cannot be reached, and what was missed comes with the next connection.
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
