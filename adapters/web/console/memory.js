// Keys, and the originals that they open.

import { api } from "./api.js";
import { drawer, h, toast } from "./dom.js";
import { at, when } from "./parts.js";
import { t } from "./words.js";

export function speaker(event) {
  if (event.type === "external_input") return event.source ?? (event.speaker || t("Person", "用户"));
  return event.type === "action_command" ? event.speaker : t("Assistant", "助手");
}

export function keyLink(conversation, key) {
  const onclick = (click) => click.detail < 2 && showOriginal(conversation, key).catch(toast);
  return h("button.key", { type: "button", title: t("Open the original", "查看原文"), "data-id": key, onclick }, key);
}

async function showOriginal(conversation, key) {
  const { events } = await api(at(conversation, `events/${key}`));
  const shown = (event) =>
    h(
      "article.original",
      h("p.meta", h("b", h("bdi", speaker(event))), when(event.time), h("code", event.key)),
      h("pre", event.original),
    );
  const before = events.slice(0, -1);
  drawer(
    t("Original", "原文"),
    shown(events.at(-1)),
    before.length && [h("h3.label", t("Earlier in this turn", "本轮之前的内容")), before.map(shown)],
  );
}

/** The text, with each key in brackets as a link. A key has 11 digits, which keeps a number like [1234567890] text. */
export function withKeys(conversation, text) {
  const parts = text.split(/\[(?:evt_)?([0-9a-f]{11})\]/);
  return parts.map((part, index) => (index % 2 ? keyLink(conversation, part) : part));
}
