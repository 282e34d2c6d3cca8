// The board of messages that have not reached their chats.

import { api } from "./api.js";
import { h } from "./dom.js";
import { ask, buttons, filtered, pill, post, press, quoted, tell, when, whose } from "./parts.js";
import { t } from "./words.js";

const STATUSES = {
  pending: ["busy", t("Waiting for the platform", "等待平台恢复")],
  parked: ["warn", t("Held until they write", "等待对方来信")],
  unread: ["idle", t("Held until its chat is opened", "等待打开会话")],
  failed: ["bad", t("Failed", "失败")],
};

const ids = (messages) => ({ ids: messages.map((message) => message.id) });

async function retry(messages) {
  const { count } = await post("undelivered/retry", ids(messages));
  tell(
    count
      ? t(`Queued again: ${count}. What fails again comes back here.`, `已重新排队 ${count} 条，再次失败的会回到这里。`)
      : t("It is no longer held.", "这条消息已不在等待中。"),
  );
}

const dismiss = (messages, [only] = messages) =>
  ask({
    title:
      messages.length > 1
        ? t(`Dismiss ${messages.length} messages?`, `放弃这 ${messages.length} 条消息？`)
        : t("Dismiss this message?", "放弃这条消息？"),
    content: [
      messages.length === 1 && [quoted(only.text || only.file), h("p.meta", whose(only))],
      h(
        "p.hint",
        t("The bot will not try again, and this cannot be undone.", "机器人不会再尝试发送，此操作无法撤销。"),
      ),
    ],
    yes: t("Dismiss", "放弃"),
    no: t("Keep", "保留"),
    run: () => post("undelivered/dismiss", ids(messages)),
  });

function outlook(message) {
  const platform = message.address.split(":")[0];
  if (message.status === "pending") {
    return message.is_served
      ? t("The bot keeps trying by itself.", "机器人会自动重试。")
      : t(`The adapter ${platform} is not running.`, `适配器 ${platform} 没有运行。`);
  }
  const hasLostFile = message.status === "failed" && !message.can_retry;
  return hasLostFile && t("Its file was not kept, so it cannot be sent again.", "文件没有保留，因此无法重发。");
}

const row = (message) =>
  h(
    "li",
    h(
      "div",
      h("p.meta", pill(...STATUSES[message.status]), whose(message), when(message.time)),
      message.text && h("p.words", message.text),
      message.file && h("p", h("code", message.file)),
      message.status !== "unread" && message.error && h("p.why", message.error),
      outlook(message) && h("p.hint", outlook(message)),
    ),
    buttons(
      message.can_retry && press(`retry ${message.id}`, t("Retry", "重试"), () => retry([message])),
      press(`dismiss ${message.id}`, t("Dismiss", "放弃"), () => dismiss([message])),
    ),
  );

function draw(found, list) {
  const messages = found.items;
  if (!messages.length) {
    return list.nothing(
      t("Nothing is held back", "没有未送达的消息"),
      t("A message shows here if its platform refuses it or is down.", "平台拒收或中断时，消息会显示在这里。"),
    );
  }
  const held = messages.filter((message) => message.can_retry);
  const retryAll = () =>
    ask({
      title: t(`Send ${held.length} messages again?`, `重新发送这 ${held.length} 条消息？`),
      yes: t("Retry", "重试"),
      isSafe: true,
      run: () => post("undelivered/retry", ids(held)),
    });
  return [
    h("ul.rows", messages.map(row)),
    list.more(found),
    messages.length > 1 &&
      buttons(
        held.length > 1 && press("retry all", t("Retry all shown", "全部重试"), retryAll),
        press("dismiss all", t("Dismiss all shown", "全部放弃"), () => dismiss(messages)),
      ),
  ];
}

export const undelivered = (signal) =>
  filtered(
    signal,
    t("Filter by name or text", "按名字或内容筛选"),
    (query) => api(`undelivered?${query}`, undefined, signal),
    draw,
  );
