// The board of reminders, scheduled prompts and watches.

import { api } from "./api.js";
import { h } from "./dom.js";
import { ask, at, buttons, filtered, heading, pill, post, press, quoted, when, whose } from "./parts.js";
import { t } from "./words.js";

function row(kind, item, question, ...lines) {
  const cancel = () =>
    ask({
      title: question,
      content: [quoted(kind === "watches" ? item.name : item.text), h("p.meta", whose(item))],
      yes: t("Cancel it", "确认取消"),
      no: t("Keep it", "保留"),
      run: () => post(at(item, `${kind}/${item.id}/cancel`)),
    });
  return h("li", h("div", lines), buttons(press(`cancel ${item.id}`, t("Cancel", "取消"), cancel)));
}

const reminder = (item) =>
  row(
    "reminders",
    item,
    t("Cancel this reminder?", "取消这条提醒？"),
    h("p.words", item.text),
    h(
      "p.meta",
      item.paused && pill("warn", t("Paused: the chat has blocked the bot", "已暂停：对方屏蔽了机器人")),
      item.silent && pill("warn", t("Silent: its creator is shut out", "不会发送：创建者已被禁止")),
      item.run_agent && pill("busy", t("Starts a turn", "交给助手执行")),
      h("span", t(...item.timing)),
      whose(item),
      item.name && h("span", t("for ", "提醒 "), h("bdi", item.name)),
    ),
  );

const watch = (item) =>
  row(
    "watches",
    item,
    t("Cancel this watch?", "取消这个监视？"),
    h("p.command", item.name),
    h("p.words", item.text),
    h(
      "p.meta",
      item.failing && pill("bad", t("Failing", "持续失败")),
      h("span", t(`Every ${item.every[0]}`, `每 ${item.every[1]}一次`)),
      item.due && h("span", t("next ", "下次："), when(item.due)),
      whose(item),
    ),
  );

function draw({ reminders, watches }, list) {
  const section = (title, found, drawn) =>
    found?.items.length &&
    h(
      "section",
      heading(title, `${found.items.length}${found.more ? "+" : ""}`),
      h("ul.rows", found.items.map(drawn)),
      list.more(found),
    );
  if (!reminders.items.length && !watches?.items.length) {
    return list.nothing(
      watches ? t("No reminders or watches", "没有提醒或监视") : t("No reminders", "没有提醒"),
      t("Set one in any chat: /remind 10m tea", "在任意会话中设置：/remind 半小时后 喝茶"),
    );
  }
  return [section(t("Reminders", "提醒"), reminders, reminder), section(t("Watches", "监视"), watches, watch)];
}

export function reminders(signal) {
  let features;
  async function read(query) {
    const list = (kind) => (features.includes(kind) ? api(`${kind}?${query}`, undefined, signal) : null);
    features ??= (await api("/agent/config", undefined, signal)).features;
    const [reminders, watches] = await Promise.all([list("reminders"), list("watches")]);
    return { reminders, watches };
  }
  return filtered(signal, t("Filter by name or text", "按名字或内容筛选"), read, draw);
}
