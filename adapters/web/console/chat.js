// A conversation as it happens. The bot says which items there are and which have changed, and the page draws that.

import { api, pause, refresh, request } from "./api.js";
import { composer } from "./composer.js";
import { action, empty, h, icon, put } from "./dom.js";
import { drawn } from "./messages.js";
import { outOfDate } from "./parts.js";
import { discard, queue, unsent } from "./sending.js";
import { t } from "./words.js";

const BREATH_MS = 60; // so that a streaming answer is not asked for as fast as the bot can give it
const REST_MS = 700;
const PATIENCE_MS = 30_000;
const PAUSE_MS = 30 * 60_000;

/** The timeline on screen: the nodes by their items' ids, in a box that stays at its end while the reader does. */
class Transcript {
  log = h("div.log", { role: "log", "aria-label": t("Messages", "消息") });
  scroll = h("div.scroll", { tabindex: 0 });
  nodes = new Map();
  following = true;

  constructor(chat) {
    this.chat = chat;
    let lastTop = 0;
    this.scroll.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.scroll;
      this.following = scrollHeight - scrollTop - clientHeight < 40 || (this.following && scrollTop >= lastTop);
      lastTop = scrollTop;
    });
    this.sizes = new ResizeObserver(() => this.following && this.toEnd());
    for (const box of [this.log, this.scroll]) this.sizes.observe(box);
  }

  toEnd() {
    this.following = true;
    this.scroll.scrollTop = this.scroll.scrollHeight;
  }

  draw({ order, changed }) {
    const next = new Map(order.map((id) => [id, this.nodes.get(id)]));
    const { top } = this.scroll.getBoundingClientRect();
    const [anchorId, anchor] =
      [...this.nodes].find(([id, node]) => next.has(id) && node.getBoundingClientRect().bottom > top) ?? [];
    const anchorAt = anchor?.getBoundingClientRect().bottom;
    const [focusedId] = [...this.nodes].find(([, node]) => node.contains(document.activeElement)) ?? [];
    for (const item of changed) {
      const node = drawn(this.chat, item);
      if (this.nodes.get(item.id)?.querySelector("details[open]")) node.querySelector("details").open = true;
      next.set(item.id, node);
    }
    for (const [id, node] of this.nodes) if (next.get(id) !== node) node.remove();
    let previous = null;
    for (const node of next.values()) {
      const place = previous ? previous.nextSibling : this.log.firstChild;
      if (place !== node) this.log.insertBefore(node, place);
      node.classList.toggle("after-pause", !previous || node.dataset.time - previous.dataset.time > PAUSE_MS);
      previous = node;
    }
    if (focusedId && next.get(focusedId) !== this.nodes.get(focusedId)) this.onFocusLost(next.get(focusedId));
    if (anchor && !this.following)
      this.scroll.scrollTop += next.get(anchorId).getBoundingClientRect().bottom - anchorAt;
    this.nodes = next;
  }

  /** The keyboard was on something that has been drawn anew, such as an approval's button. */
  onFocusLost(replacement) {
    (replacement ?? this.scroll).focus({ preventScroll: true });
  }
}

function unsentMessage(message, form) {
  function takeBack() {
    discard(message.id);
    if (!message.pressed) form.restore(message);
  }
  const state = !message.problem
    ? t("Sending…", "发送中…")
    : message.refused
      ? t(`Not sent. ${message.problem}`, `未发送。${message.problem}`)
      : t(`Not confirmed yet. ${message.problem} Trying again…`, `尚未确认送达。${message.problem}正在重试…`);
  // One that is only unconfirmed may be stored, so an edit of it could arrive as a second message.
  const edit = message.refused && action(t("Edit", "编辑"), takeBack, ".plain");
  return h(
    "div.unsent",
    h(
      "div.bubble",
      message.files.map((file) => h("p", file.name)),
      h("p", message.label ?? message.text),
    ),
    h("p.aside", { role: "status" }, state, edit),
  );
}

const visible = (signal) =>
  new Promise((resolve) => {
    if (document.hidden) document.addEventListener("visibilitychange", resolve, { once: true, signal });
    else resolve();
  });

export async function chat(conversation, signal) {
  const { id, session } = conversation;
  const transcript = new Transcript(conversation);
  const stale = h("p.problem", { role: "alert", hidden: true });
  const view = h("div.chat", stale, transcript.scroll);
  const outgoing = h("div");
  const stop = action([icon("stop"), t("Stop", "停止")], () => api("/agent/cancel", { session }));
  const form = session && composer(conversation, view, stop, () => showNewest());
  const nothing = session
    ? empty(
        t("What is on your mind?", "想聊点什么？"),
        t(
          "Everything said here is kept, and can be recalled word for word.",
          "这里说过的每句话都会保存，并能逐字找回。",
        ),
      )
    : empty(t("No messages", "没有消息"), t("Nothing of this chat is stored.", "没有保存这个会话的任何内容。"));
  const earlier = action(t("Show earlier messages", "显示更早的消息"), () => {
    transcript.following = false;
    lookAt(last.earlier);
  });
  const newest = action(t("Back to the newest messages", "回到最新消息"), showNewest);
  let [stretch, last, reading] = [{}, {}, new AbortController()];

  function lookAt(other) {
    stretch = other;
    reading.abort();
  }

  function showNewest() {
    if (stretch.before) lookAt({});
    transcript.toEnd();
  }

  function drawUnsent() {
    const isStored = (message) => transcript.log.querySelector(`[data-message="m${message.id}"]`);
    put(
      outgoing,
      unsent(conversation).map((message) => !isStored(message) && unsentMessage(message, form)),
    );
    nothing.hidden = Boolean(transcript.nodes.size || outgoing.firstChild);
  }

  async function read() {
    const limit = AbortSignal.any([signal, (reading = new AbortController()).signal, AbortSignal.timeout(PATIENCE_MS)]);
    const now = await (
      await request(`conversations/${id}/timeline`, { ...stretch, cursor: last.cursor }, limit)
    ).json();
    if (now.cursor !== last.cursor) {
      transcript.draw(now);
      drawUnsent();
      view.classList.toggle("working", now.working && !stretch.before);
      [stop.hidden, earlier.hidden, newest.hidden] = [!now.working, !now.earlier, !stretch.before];
      if (last.working && !now.working) refresh();
    }
    last = now;
  }

  async function follow() {
    while (!signal.aborted) {
      await visible(signal);
      const error = await read().catch((error) => error.name !== "AbortError" && error);
      // The frame says when the bot cannot be reached. Either way, the next answer brings all that was missed.
      stale.hidden = !error?.status;
      put(stale, error?.status && outOfDate(error));
      await pause(error || last.rest ? REST_MS : BREATH_MS);
    }
  }

  const elsewhere = t(
    "This conversation takes place elsewhere. Here it can only be read.",
    "这个会话在别处进行，这里只能查看。",
  );
  transcript.scroll.append(earlier, nothing, transcript.log, outgoing, newest);
  transcript.sizes.observe(outgoing);
  view.append(form || h("p.hint", elsewhere));
  queue.addEventListener("change", drawUnsent, { signal });
  await read();
  follow();
  return view;
}
