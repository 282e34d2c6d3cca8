// What the bot keeps of one conversation: its cards, their originals, the profile and the skills.

import { api } from "./api.js";
import { drawer, empty, h, put, toast } from "./dom.js";
import { moment, t } from "./words.js";

const CARD = /^- (★ )?(\S+ \S+) \[\w+\] (you: )?(.*)$/s;
const PRIORITIES = {
  cardinal: t("Cardinal", "首要"),
  central: t("Central", "核心"),
  requirement: t("Requirements", "要求"),
  secondary: t("Secondary", "次要"),
  key_fact: t("Key facts", "关键事实"),
};

const at = (conversation, path) => `conversations/${conversation.id}/${path}`;

export function speaker(event) {
  if (event.type === "external_input") return event.source ?? (event.speaker || t("Person", "用户"));
  return event.type === "action_command" ? event.speaker : t("Assistant", "助手");
}

export function keyLink(conversation, key) {
  const onclick = () => showOriginal(conversation, key).catch(toast);
  return h("button.key", { type: "button", title: t("Open the original", "查看原文"), onclick }, key);
}

async function showOriginal(conversation, key) {
  const { events } = await api(at(conversation, `events/${key}`));
  const shown = (event) =>
    h(
      "article.original",
      h("p.meta", h("b", speaker(event)), moment(event.time), h("code", event.key)),
      h("pre", event.original),
    );
  const before = events.slice(0, -1);
  drawer(
    t("Original", "原文"),
    shown(events.at(-1)),
    before.length && [h("h3.label", t("Earlier in this turn", "本轮之前的内容")), before.map(shown)],
  );
}

export function withKeys(conversation, text) {
  const parts = text.split(/\[(?:evt_)?([0-9a-f]{10,12})\]/);
  return parts.map((part, index) => (index % 2 ? keyLink(conversation, part) : part));
}

export async function cards(conversation) {
  const found = await api(at(conversation, "cards"));
  const card = ({ key, line }) => {
    const [, star, time, own, text = line] = line.match(CARD) ?? [];
    return h(
      "li.card",
      h("p.meta", keyLink(conversation, key), star && h("span.star", star), h("time", time)),
      h("p", own && h("b.own", `${t("Assistant", "助手")} `), text),
    );
  };
  const section = (title, hint, content) => h("section", h("h2", title), h("p.hint", hint), content);
  if (!found.archived.length && !found.current.length && !found.earlier) {
    return empty(
      t("No cards yet", "还没有卡片"),
      t("Each message gets a card and a key.", "每条消息都有一张卡片和一个键。"),
    );
  }
  return [
    found.digest &&
      h("section.digest", h("h2.label", t("Digest", "历史综述")), h("p", withKeys(conversation, found.digest))),
    found.earlier &&
      section(
        t("Earlier", "更早"),
        t(
          `Cards out of the model's sight: ${found.earlier}. Search still finds them.`,
          `${found.earlier} 张卡片已不在模型视野内，仍可搜索。`,
        ),
        [
          h("p", withKeys(conversation, found.condensed)),
          h(
            "p.keys",
            found.sunk.map((key) => keyLink(conversation, key)),
          ),
        ],
      ),
    found.archived.length &&
      section(
        t("Card sequence", "卡片序列"),
        t("The model sees these lines, and recalls an original by its key.", "模型只看到这些卡片，并凭键取回原文。"),
        h("ol.cards", found.archived.map(card)),
      ),
    found.current.length &&
      section(
        t("Still in context", "仍在上下文中"),
        t("These become cards when the context fills.", "上下文写满后，它们会变成卡片。"),
        h("ol.cards.current", found.current.map(card)),
      ),
  ];
}

export function search(conversation) {
  const label = t("Search everything said here", "搜索这里说过的所有内容");
  const input = h("input", {
    type: "search",
    required: true,
    maxlength: 2000,
    placeholder: label,
    "aria-label": label,
  });
  const results = h("div", { "aria-live": "polite" });
  const hit = (event) =>
    h(
      "li",
      h(
        "div",
        h("p.meta", keyLink(conversation, event.key), h("b", speaker(event)), moment(event.time)),
        h("p", event.excerpt),
      ),
    );

  async function onsubmit(event) {
    event.preventDefault();
    const { hits } = await api(at(conversation, "search"), { query: input.value });
    put(
      results,
      hits.length
        ? h("ol.rows", hits.map(hit))
        : empty(t("Nothing found", "没有找到"), t("Try other words.", "请换个说法试试。")),
    );
  }
  return [h("form.search", { role: "search", onsubmit }, input, h("button.primary", t("Search", "搜索"))), results];
}

export async function profile(conversation) {
  const { entries } = await api(at(conversation, "profile"));
  if (!entries.length) {
    return empty(
      t("Nothing is noted yet", "还没有记录"),
      t("Lasting facts and preferences appear here, with their sources.", "长期的事实和偏好会连同出处显示在这里。"),
    );
  }
  const row = (entry) =>
    h(
      "li",
      h(
        "div",
        h("p", entry.text),
        h(
          "p.meta",
          entry.speaker,
          h("span", entry.name),
          entry.sources.map((key) => keyLink(conversation, key)),
        ),
      ),
    );
  return Object.entries(PRIORITIES).map(([priority, title]) => {
    const rows = entries.filter((entry) => entry.priority === priority).map(row);
    return rows.length && h("section", h("h2", title), h("ul.rows", rows));
  });
}

export async function skills(conversation) {
  const found = await api(at(conversation, "skills"));
  const row = ({ name, description, choice }) => {
    const toggle = h("input.switch", {
      type: "checkbox",
      role: "switch",
      checked: choice !== "off",
      "aria-label": name,
    });
    toggle.addEventListener("change", () =>
      api(at(conversation, "skills"), { name, enabled: toggle.checked }).catch((error) => {
        toggle.checked = !toggle.checked;
        toast(error);
      }),
    );
    return h("li", h("div", h("b", name), h("p.hint", description)), toggle);
  };
  return found.skills.length
    ? h("ul.rows", found.skills.map(row))
    : empty(t("No skills", "没有技能"), t("None is available in this conversation.", "这个会话没有可用的技能。"));
}
