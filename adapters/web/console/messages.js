// How each kind of item in a timeline looks. It depends on nothing but the item.

import { api, download, request } from "./api.js";
import { callLine } from "./calls.js";
import { action, h, icon } from "./dom.js";
import { built } from "./markdown.js";
import { keyLink } from "./memory.js";
import { showReceipt } from "./receipt.js";
import { send } from "./sending.js";
import { moment, size, t } from "./words.js";

const PICTURE = /\.(png|jpe?g|gif|webp)$/i;
const SOURCES = {
  task: t("Job", "任务"),
  reminder: t("Reminder", "提醒"),
  watch: t("Watch", "监视"),
  notify: t("Ping", "通知"),
  meditation: t("Quiet time", "空闲时间"),
  reflection: t("Note to self", "自我记录"),
};
const VERDICTS = {
  approved: t("Approved", "已批准"),
  rejected: t("Denied", "已拒绝"),
  interrupted: t("Not run: a new message came first", "未执行：先收到了新消息"),
  lapsed: t("No longer waiting, and not approved", "已不再等待，未获批准"),
};
const MARKS = {
  stopped: t("Stopped.", "已停止。"),
  unanswered: t("No answer was given.", "没有给出回答。"),
  erased: t("A message and its answer were erased here.", "这里的消息及其回答已被删除。"),
};

const prose = (item) => h("div.prose", item.body.map(built));
const aside = (text) => h("p.aside", text);

/** The picture, once it has come. It is only ever shown as an image, whatever the file really holds. */
function picture(path, name) {
  const image = h("img.picture", { alt: name, hidden: true, onload: () => (image.hidden = false) });
  const show = (blob) => {
    image.src = URL.createObjectURL(blob);
    for (const end of ["load", "error"]) image.addEventListener(end, () => URL.revokeObjectURL(image.src));
  };
  request(path)
    .then((response) => response.blob())
    .then(show, () => {}); // its button says why, if it is pressed
  return image;
}

function fileOf(chat, { name, size: bytes, post }) {
  const label = [icon("file"), h("span", name), bytes && h("span.hint", size(bytes))];
  if (!post) {
    const title = t("The chat has no copy of it. Look under Files.", "对话中没有它的副本，请到“文件”中查找。");
    return h("div.attached", h("a.chip", { href: `#/c/${chat.id}/files`, title }, label));
  }
  const path = `conversations/${chat.id}/posts/${post}/file`;
  const save = action(label, () => download(path, name), ".chip");
  return [PICTURE.test(name) && picture(path, name), h("div.attached", save)];
}

function question(chat, item) {
  const decide = (agreed, always) => async () => {
    await api(`conversations/${chat.id}/decide`, { question: item.question, agreed, always });
  };
  const [heading, ...rest] = item.text.split("\n\n");
  const choices = () => [
    action(t("Approve", "批准"), decide(true), ".primary"),
    action(t("Deny", "拒绝"), decide(false)),
    item.always && action(item.always, decide(true, true)),
  ];
  return h(
    "div.question",
    h("p.meta", icon("shield"), h("b", heading)),
    h("pre", rest.join("\n\n")),
    item.always && item.state === "waiting" && h("p.hint", item.always_means),
    item.state === "waiting" ? h("div.choices", choices()) : h("p.hint", VERDICTS[item.state]),
  );
}

const receiptButton = (chat, item) =>
  chat.features.includes("why") &&
  action([icon("receipt"), t("Receipt", "执行记录")], () => showReceipt(chat, item.key), ".plain");

const KINDS = {
  said: (chat, item) => [
    h(
      "div.bubble",
      item.speaker && !chat.session && h("b", item.speaker),
      item.files.map((file) => fileOf(chat, file)),
      item.text && h("p", item.text),
    ),
    item.waiting && aside(t("Waiting for its turn", "等待处理")),
    item.edited && aside(t("Edited", "已编辑")),
  ],
  answer: (chat, item) => [prose(item), item.stage === "final" && receiptButton(chat, item)],
  call: (chat, item) => [
    callLine(
      { ...item, summary: item.arguments },
      h("pre", item.arguments),
      h("pre", item.text),
      item.key && keyLink(chat, item.key),
    ),
    item.confirmation && h("p.hint", `🔖 ${item.confirmation}`),
  ],
  approval: question,
  posted: (chat, item) =>
    h(
      `div.ping${item.failed ? ".failed" : ""}`,
      prose(item),
      item.files.map((file) => fileOf(chat, file)),
      item.buttons.map((row) =>
        h(
          "div.choices",
          row.map(({ label, command }) =>
            action(label, () => send(chat, { text: command, pressed: item.post, label })),
          ),
        ),
      ),
    ),
  news: (chat, item) =>
    callLine({ ...item, name: SOURCES[item.source] ?? item.source }, h("pre", item.text), keyLink(chat, item.key)),
  mark: (chat, item) => [h("p.hint", MARKS[item.what] ?? item.text), item.key && receiptButton(chat, item)],
};

export function drawn(chat, item) {
  const cut = t("This is only its beginning. ", "这里只显示了开头。");
  return h(
    `div.item.${item.kind}`,
    {
      "data-time": item.time,
      "data-message": item.message_id,
      "aria-busy": item.stage === "writing" && "true",
      tabindex: -1,
    },
    h("time", moment(item.time)),
    KINDS[item.kind](chat, item),
    item.clipped && h("p.hint", cut, item.key && keyLink(chat, item.key)),
  );
}
