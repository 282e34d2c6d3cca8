// Messages that the bot has not confirmed yet. Each is sent again, under the same id, until it has.

import { pause, randomId, refresh, request } from "./api.js";
import { toast } from "./dom.js";

const RETRY_MS = 1500;
const PATIENCE_MS = 15_000;

/** Fires "change" when the queue does. */
export const queue = new EventTarget();
let messages = JSON.parse(sessionStorage.getItem("unsent")) ?? [];
let isSending = false;

export const unsent = (chat) => messages.filter((message) => message.chat === chat.id);

/** Stores what outlasts a reload. A text too long for the browser's storage lasts only as long as the page. */
export function keep(name, value) {
  try {
    sessionStorage.setItem(name, JSON.stringify(value));
  } catch {
    sessionStorage.removeItem(name);
  }
}

function change(next) {
  keep("unsent", (messages = next));
  queue.dispatchEvent(new Event("change"));
}

export const discard = (id) => change(messages.filter((message) => message.id !== id));

export function send(chat, fields) {
  change([...messages, { chat: chat.id, id: randomId(), files: [], ...fields }]);
  resume();
}

export async function resume() {
  if (isSending) return;
  isSending = true;
  for (let message; (message = messages.find((each) => !each.refused));) {
    const { id, text, pressed, files } = message;
    try {
      const body = { id, text, pressed, files: files.map((file) => file.ref) };
      await request(`conversations/${message.chat}/say`, body, AbortSignal.timeout(PATIENCE_MS));
      discard(id);
      refresh();
    } catch (error) {
      const refused = error.status < 500 && error.status !== 401;
      change(messages.map((each) => (each.id === id ? { ...each, problem: error.message, refused } : each)));
      if (refused) toast(error);
      else await pause(RETRY_MS);
    }
  }
  isSending = false;
}
