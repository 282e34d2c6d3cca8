// The board of spending: by day, chat, person and model, in tokens or in money.

import { api } from "./api.js";
import { h } from "./dom.js";
import { choice, filtered, press } from "./parts.js";
import { count, day, language, t } from "./words.js";

const POLL_MS = 10_000;
const PARTS = [
  ["cached", t("Cached input", "缓存输入"), (spent) => spent.cached],
  ["fresh", t("Other input", "其他输入"), (spent) => spent.prompt - spent.cached],
  ["output", t("Output", "输出"), (spent) => spent.completion],
];
const COST = [["fresh", t("Cost", "费用"), (spent) => spent.cost ?? 0]];
const STAND_INS = new Map([
  ["", t("Shared in groups", "群内公共用量")],
  ["console", t("Console and API", "控制台和 API")],
]);

function money(amount, currency) {
  const digits =
    amount && amount < 1
      ? { maximumSignificantDigits: amount < 0.1 ? 2 : 3 }
      : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return `${amount.toLocaleString(language, digits)}\u00a0${currency}`;
}

/** What something cost. "≥" says that some of its tokens have no price. */
const costOf = ({ cost, unpriced, tokens }, currency) =>
  cost === null && tokens ? t("No price", "无价格") : `${unpriced ? "≥\u00a0" : ""}${money(cost ?? 0, currency)}`;

function sized(kind, property, share) {
  const part = h(`i.${kind}`);
  part.style[property] = `${100 * share}%`;
  return part;
}

function dayChart({ days, currency, zone }, inMoney) {
  const parts = inMoney ? COST : PARTS;
  const worded = (amount) => (inMoney ? money(amount, currency) : count(amount));
  const most = Math.max(...days.map((spent) => (inMoney ? spent.cost : spent.tokens))) || (inMoney ? 1 : 10);
  const step = 10 ** Math.floor(Math.log10(most)) / 5;
  const top = Math.ceil(most / step) * step;
  const inTokens = (spent) => PARTS.map(([, name, of]) => `${name} ${count(of(spent))}`).join(", ");
  const label = (spent) => `${day(spent.day)}: ${inMoney ? costOf(spent, currency) : inTokens(spent)}`;
  const reading = h("p.reading", { "aria-live": "polite" });
  const bars = days.map((spent, index) =>
    h(
      "div.bar",
      { role: "img", "aria-label": label(spent), onpointerenter: () => point(index), onclick: () => point(index) },
      parts.map(([kind, , of]) => sized(kind, "height", of(spent) / top)),
    ),
  );
  let pointed = 0;
  function point(index) {
    bars[pointed].classList.remove("pointed");
    bars[(pointed = Math.max(0, Math.min(index, days.length - 1)))].classList.add("pointed");
    reading.textContent = label(days[pointed]);
  }
  function onkeydown(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) point(pointed + move);
  }
  point(days.length - 1);
  const keys = t("Days. The arrow keys choose one.", "每日数据，可用方向键选择。");
  return h(
    "figure.chart",
    h(
      "figcaption",
      h("h2", inMoney ? t("Cost a day", "每日费用") : t("Tokens a day", "每日 token")),
      !inMoney && PARTS.map(([kind, name]) => h("span", h(`i.${kind}`), name)),
    ),
    h(
      "div.scale",
      [top, top / 2, 0].map((value) => h("span", worded(value))),
    ),
    h("div.bars", { tabindex: 0, role: "group", "aria-label": keys, "data-id": "days", onkeydown }, bars),
    h(
      "div.days",
      [0, days.length >> 1, -1].map((index) => h("span", day(days.at(index).day))),
    ),
    h("div.spread", reading, h("p", t(`Days in ${zone}`, `按 ${zone} 计日`))),
  );
}

/** A chart with one bar across for each of `items`. */
function shares(title, items, name, { total, currency }, inMoney) {
  const size = (spent) => (inMoney ? (spent.cost ?? 0) : spent.tokens);
  const most = Math.max(...items.map(size)) || 1;
  const row = (spent) =>
    h(
      "li",
      h("p.who", name(spent)),
      h(
        "p.amount",
        total.cost !== null && h("b", costOf(spent, currency)),
        h("span", t(`${count(spent.tokens)} tokens`, `${count(spent.tokens)} token`)),
      ),
      h("div.track", { "aria-hidden": "true" }, sized("fresh", "width", size(spent) / most)),
    );
  const none = h("p.hint", t("Nothing matches.", "没有匹配项。"));
  return h("section", h("h2", title), items.length ? h("ol.shares", items.map(row)) : none);
}

function figures({ total, days, currency }) {
  const figure = (label, value, below) => h("div", h("dt", label), h("dd", value), below && h("dd.hint", below));
  const spending = (label, spent) => {
    const tokens = t(`${count(spent.tokens)} tokens`, `${count(spent.tokens)} token`);
    if (total.cost === null) return figure(label, count(spent.tokens), t("tokens", "token"));
    return figure(label, costOf(spent, currency), tokens);
  };
  return h(
    "dl.figures",
    spending(t("Today", "今天"), days.at(-1)),
    spending(t(`In ${days.length} days`, `近 ${days.length} 天`), total),
    figure(t("Model calls", "模型调用"), count(total.calls)),
    figure(t("Input from cache", "缓存命中"), `${Math.round((100 * total.cached) / (total.prompt || 1))}%`),
  );
}

function unpriced(models) {
  const names = models
    .filter((model) => model.unpriced)
    .map((model) => model.name)
    .join(", ");
  const advice = t(
    `No price is known for ${names}, so no cost is counted for that. Set one under budget.prices in cardloop.yaml.`,
    `${names} 没有配置价格，因此未计入费用。可以在 cardloop.yaml 的 budget.prices 中设置。`,
  );
  return names && h("p.hint", advice);
}

export function usage(signal) {
  const view = { days: 30, unit: "money", chat: null };
  const change = (changes) => Object.assign(view, changes) && board.reload();

  async function read(query) {
    const asked = { ...view };
    query.set("days", asked.days);
    query.set("by_cost", asked.unit === "money");
    if (asked.chat) query.set("chat", asked.chat.conversation_id);
    return { ...(await api(`usage?${query}`, undefined, signal)), asked };
  }
  function draw(found, list) {
    const { days, unit, chat } = found.asked;
    const isPriced = found.total.cost !== null;
    const inMoney = isPriced && unit === "money";
    const periods = [7, 30, 90].map((number) => [number, t(`${number} days`, `${number} 天`)]);
    const units = [
      ["money", t("Money", "金额")],
      ["tokens", t("Tokens", "Token")],
    ];
    const controls = h(
      "div.controls",
      choice(t("Period", "时段"), periods, days, (days) => change({ days })),
      isPriced && choice(t("Unit", "单位"), units, unit, (unit) => change({ unit })),
      chat && [
        h("b", t("Only ", "仅显示 "), h("bdi", chat.chat)),
        press("all chats", t("Show all chats", "显示所有会话"), () => change({ chat: null })),
      ],
    );
    if (!found.total.calls) {
      const hint = t(`No model was called in the last ${days} days.`, `最近 ${days} 天没有调用模型。`);
      return [controls, list.nothing(t("Nothing was spent", "没有用量"), hint)];
    }
    const chatName = (spent) => {
      const only = press(`chat ${spent.conversation_id}`, h("bdi", spent.chat), () => change({ chat: spent }), ".link");
      return Object.assign(only, { title: spent.address });
    };
    const personName = ({ address, name }) => STAND_INS.get(address) ?? h("bdi", { title: address }, name);
    const lists = h(
      "div.columns",
      shares(t("By chat", "按会话"), found.chats.items, chatName, found, inMoney),
      shares(t("By person", "按用户"), found.people.items, personName, found, inMoney),
    );
    const more = list.more({ more: found.chats.more || found.people.more });
    // The filter narrows only the two lists, so the totals of the whole bot would mislead beside it.
    if (found.words.trim()) return [controls, lists, more];
    return [
      controls,
      figures(found),
      unpriced(found.models),
      dayChart(found, inMoney),
      lists,
      more,
      shares(t("By model", "按模型"), found.models, (model) => model.name, found, inMoney),
    ];
  }
  const board = filtered(signal, t("Find a chat or person", "查找会话或用户"), read, draw, POLL_MS);
  return board;
}
