// A conversation's cards: those that the model sees, and all the earlier ones.

import { api } from "./api.js";
import { empty, h } from "./dom.js";
import { keyLink, speaker, withKeys } from "./memory.js";
import { at, buttons, choice, live, pill, press, when } from "./parts.js";
import { t } from "./words.js";

const POLL_MS = 5000;

function card(conversation, item) {
  if (item.expired) {
    return h("li.card", h("p.meta", pill("idle", t("The original has expired", "原文已过期"))), h("p", item.text));
  }
  return h(
    "li.card",
    h("p.meta", keyLink(conversation, item.key), item.starred && h("span.star", "★"), when(item.time)),
    h(
      "p",
      h(item.type === "agent_output" ? "b.own" : "b", h("bdi", speaker(item))),
      " ",
      item.text || h("span.hint", t("(no words)", "（没有文字）")),
    ),
  );
}

export function cards(conversation, signal) {
  const list = (items, kind = "") =>
    h(
      `ol.cards${kind}`,
      items.map((item) => card(conversation, item)),
    );
  const section = (title, hint, ...content) => h("section", h("h2", title), h("p.hint", hint), content);
  let [oldestFirst, trail] = [false, []]; // where each page that led to this one ended

  async function read() {
    const query = new URLSearchParams({ oldest_first: oldestFirst, ...(trail.length && { after: trail.at(-1) }) });
    const asked = { oldestFirst, page: trail.length + 1 };
    const paths = ["cards", `cards/earlier?${query}`];
    const [found, earlier] = await Promise.all(paths.map((path) => api(at(conversation, path), undefined, signal)));
    return { ...found, earlier: { ...earlier, ...asked } };
  }
  async function turnTo(places) {
    trail = places;
    await board.reload();
    board.querySelector(".earlier")?.scrollIntoView();
  }
  function earlierCards({ cards, next, page, ...asked }, condensed) {
    const orders = [
      [false, t("Newest first", "从新到旧")],
      [true, t("Oldest first", "从旧到新")],
    ];
    const order = choice(t("Order", "顺序"), orders, asked.oldestFirst, (chosen) => {
      oldestFirst = chosen;
      turnTo([]);
    });
    const node = section(
      t("Earlier", "更早"),
      t(
        "The model no longer sees these, or they were imported. Its search still finds them.",
        "这些已不在模型视野内，或是导入的记录，模型仍可搜索到。",
      ),
      condensed && h("p", withKeys(conversation, condensed)),
      h("div.controls", order),
      list(cards),
      (next || page > 1) &&
        buttons(
          page > 1 && press("previous", t("Previous", "上一页"), () => turnTo(trail.slice(0, -1))),
          h("span.hint", t(`Page ${page}`, `第 ${page} 页`)),
          next && press("next", t("Next", "下一页"), () => turnTo([...trail, next])),
        ),
    );
    node.classList.add("earlier");
    return node;
  }
  function draw({ digest, condensed, current, archived, earlier }) {
    const hasEarlier = earlier.cards.length || earlier.page > 1 || condensed;
    if (!current.length && !archived.length && !hasEarlier) {
      return empty(
        t("No cards yet", "还没有卡片"),
        t("Each message gets a card and a key.", "每条消息都有一张卡片和一个键。"),
      );
    }
    return [
      digest && h("section.digest", h("h2.label", t("Digest", "历史综述")), h("p", withKeys(conversation, digest))),
      current.length &&
        section(
          t("Still in context", "仍在上下文中"),
          t(
            "The model sees these whole. They become cards when the context fills.",
            "模型能看到全文。上下文写满后，它们会变成卡片。",
          ),
          list(current, ".current"),
        ),
      archived.length &&
        section(
          t("Card sequence", "卡片序列"),
          t("The model sees these lines, and recalls an original by its key.", "模型只看到这些卡片，并凭键取回原文。"),
          list(archived),
        ),
      hasEarlier && earlierCards(earlier, condensed),
    ];
  }
  const board = live(signal, read, draw, POLL_MS);
  return board;
}
