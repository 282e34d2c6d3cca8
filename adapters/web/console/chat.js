// A conversation as it happens. The console can write in its own sessions, and read every other.

import { api, listen, refresh, watch } from "./api.js";
import { action, empty, h, icon, put, toast } from "./dom.js";
import { speaker } from "./memory.js";
import { approval, formatted, posted, prose, said, settle, spelledOut, toolLine } from "./messages.js";
import { t } from "./words.js";

class Transcript {
  log = h("div.log", { role: "log", "aria-label": t("Messages", "消息") });
  scroll = h("div.scroll", { tabindex: 0 }, this.log);
  tools = new Map();
  /** The stored messages after the last input, by their text. One that was never delivered comes again as a frame. */
  trailing = new Map();

  constructor(conversation) {
    this.conversation = conversation;
    let following = true;
    let lastTop = 0;
    this.scroll.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.scroll;
      following = scrollHeight - scrollTop - clientHeight < 40 || (following && scrollTop >= lastTop);
      lastTop = scrollTop;
    });
    new ResizeObserver(() => following && this.toEnd()).observe(this.log);
  }

  toEnd() {
    this.scroll.scrollTop = this.scroll.scrollHeight;
  }

  add(...nodes) {
    this.log.append(...nodes);
    return nodes[0];
  }

  call({ id, name, arguments: json }, state) {
    this.tools.set(id, toolLine(name, spelledOut(json), spelledOut(json), state));
    return this.tools.get(id);
  }

  stored(event) {
    const { conversation } = this;
    if (event.type === "thinking_plan") {
      return [event.text && prose(conversation, event.text), ...event.calls.map((call) => this.call(call))].filter(
        Boolean,
      );
    }
    if (event.type === "action_command") {
      if (this.tools.has(event.call_id)) settle(this.tools.get(event.call_id), event.text, event.failed);
      return event.confirmation ? [h("p.hint", `🔖 ${event.confirmation}`)] : [];
    }
    if (event.unanswered) return [h("p.hint", event.text)];
    if (event.source && event.source !== "notify") return [toolLine(event.source, event.text, event.text)];
    if (event.type === "external_input" && !event.source) {
      this.trailing.clear();
      return [said(event.text, conversation.session ? "" : speaker(event))];
    }
    const node = event.source ? posted(conversation, { text: `🔔 ${event.text}` }) : prose(conversation, event.text);
    this.trailing.set(event.text, node);
    return [node];
  }

  /** Puts a page of stored events first, under a button for the page before it. */
  prepend({ events, more }) {
    const earlier = action(t("Show earlier messages", "显示更早的消息"), async () => {
      const page = await api(`conversations/${this.conversation.id}/events?before=${events[0].key}`);
      const below = this.scroll.scrollHeight - this.scroll.scrollTop;
      earlier.remove();
      this.prepend(page);
      this.trailing.clear();
      this.scroll.scrollTop = this.scroll.scrollHeight - below;
    });
    this.log.prepend(...(more ? [earlier] : []), ...events.flatMap((event) => this.stored(event)));
  }
}

async function onlooker(transcript, signal) {
  let seen;
  await watch(`conversations/${transcript.conversation.id}/events`, signal, (page) => {
    if (!seen) transcript.prepend(page);
    else
      transcript.add(...page.events.filter(({ key }) => !seen.has(key)).flatMap((event) => transcript.stored(event)));
    seen = new Set([...(seen ?? []), ...page.events.map(({ key }) => key)]);
  });
  const note = t(
    "This conversation takes place elsewhere. Here it can only be read.",
    "这个会话在别处进行，这里只能查看。",
  );
  return h("div.chat", transcript.scroll, h("p.hint", note));
}

function composer(conversation, say, stop) {
  const label = t("Message", "消息");
  const placeholder = t("Write a message, or /help", "输入消息，或 /help");
  const draftKey = `draft ${conversation.id}`;
  const box = h("textarea", { rows: 1, "aria-label": label, placeholder }, sessionStorage.getItem(draftKey));
  const write = (text) => sessionStorage.setItem(draftKey, (box.value = text));

  async function onsubmit(event) {
    event.preventDefault();
    const text = box.value;
    if (!text.trim()) return;
    write("");
    await say(text).catch((error) => {
      write(text + box.value);
      toast(error);
    });
  }
  box.addEventListener("input", () => sessionStorage.setItem(draftKey, box.value));
  box.addEventListener("keydown", (event) => {
    // While an input method is composing, Enter chooses a word. Safari says so only by the key code.
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229) onsubmit(event);
  });
  const send = h("button.primary.square", { "aria-label": t("Send", "发送") }, icon("send"));
  return h("form.composer", { onsubmit }, box, stop, send);
}

export async function chat(conversation, signal) {
  const transcript = new Transcript(conversation);
  if (!conversation.session) return onlooker(transcript, signal);
  const { session } = conversation;
  const stop = action([icon("stop"), t("Stop", "停止")], () => api("/agent/cancel", { session }));
  const view = h("div.chat", transcript.scroll, composer(conversation, say, stop));
  // The bot asks once, so the question is kept for when the page is opened again.
  const questionKey = `question ${conversation.id}`;
  let draft = null;

  async function say(input) {
    const bubble = transcript.add(said(input));
    transcript.trailing.clear();
    transcript.toEnd();
    await api("say", { session, input }).catch((error) => {
      bubble.remove();
      throw error;
    });
  }

  function decided(frame) {
    if (sessionStorage.getItem(questionKey) === JSON.stringify(frame)) sessionStorage.removeItem(questionKey);
    view.querySelector("textarea").focus();
  }

  /** A background agent's question outlasts the turn that started it. */
  async function dropStaleChoices() {
    const [buttons, question] = [view.querySelectorAll(".approval button"), sessionStorage.getItem(questionKey)];
    if (!(buttons.length || question) || (await api(`conversations/${conversation.id}`)).asking) return;
    for (const button of buttons) button.remove();
    if (sessionStorage.getItem(questionKey) === question) sessionStorage.removeItem(questionKey);
  }

  function setWorking(working) {
    view.classList.toggle("working", working);
    stop.hidden = !working;
  }

  function stream(text) {
    const current = (draft ??= { text: "", node: transcript.add(h("div.prose", { "aria-busy": "true" })) });
    current.text += text;
    current.frame ??= requestAnimationFrame(() => {
      current.frame = null;
      put(current.node, formatted(conversation, current.text));
    });
  }

  function endDraft(keep) {
    if (keep) draft?.node.removeAttribute("aria-busy");
    else draft?.node.remove();
    draft = null;
  }

  function finished(frame) {
    endDraft(false);
    if (frame.text) transcript.add(prose(conversation, frame.text));
  }

  const handlers = {
    turn_started: () => setWorking(true),
    text: (frame) => stream(frame.text),
    retrying: () => endDraft(false),
    notice: (frame) => transcript.add(h("p.hint", frame.text)),
    tool_dispatch(frame) {
      endDraft(true);
      transcript.add(transcript.call(frame, ".waiting"));
    },
    tool_progress: (frame) => transcript.tools.get(frame.id)?.lastChild.append(`\n${frame.text}`),
    tool_result: (frame) =>
      transcript.tools.has(frame.id) && settle(transcript.tools.get(frame.id), frame.output, frame.error),
    approval_request(frame) {
      sessionStorage.setItem(questionKey, JSON.stringify(frame));
      transcript.add(approval(conversation, frame, decided));
    },
    remark: finished,
    message: finished,
    posted(frame) {
      const [command, id] = frame.buttons[0]?.[0]?.command.split(" ") ?? [];
      if (command === "/approve") {
        if (JSON.parse(sessionStorage.getItem(questionKey))?.id === id) return; // it came as a request too
        sessionStorage.setItem(questionKey, JSON.stringify(frame));
      }
      for (const [text, node] of transcript.trailing) if (frame.text.includes(text)) node.remove();
      transcript.add(posted(conversation, frame, say));
    },
    turn_done(frame) {
      endDraft(true);
      setWorking(false);
      dropStaleChoices().catch(toast);
      for (const line of view.querySelectorAll(".tool.waiting")) settle(line, "", true);
      if (frame.cancelled) transcript.add(h("p.hint", t("Stopped.", "已停止。")));
      else if (frame.error) transcript.add(h("p.problem", frame.error));
      refresh();
    },
  };
  const show = (frame) => handlers[frame.type]?.(frame);

  transcript.add(
    empty(
      t("What is on your mind?", "想聊点什么？"),
      t("Everything said here is kept, and can be recalled word for word.", "这里说过的每句话都会保存，并能逐字找回。"),
    ),
  );
  transcript.prepend(await api(`conversations/${conversation.id}/events`, undefined, signal));
  const question = sessionStorage.getItem(questionKey);
  sessionStorage.removeItem(questionKey);
  if (question && conversation.asking) show(JSON.parse(question));
  await watch(`conversations/${conversation.id}`, signal, ({ state }) => setWorking(state !== "idle"));
  listen(`/agent/sessions/${encodeURIComponent(session)}/events`, signal, show);
  return view;
}
