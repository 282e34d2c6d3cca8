// Renaming and deleting a chat.

import { h, iconButton } from "./dom.js";
import { ask, at, post } from "./parts.js";
import { t } from "./words.js";

const shownTitle = () => document.querySelector("h1").textContent;

function rename(chat) {
  const name = h("input", { value: shownTitle(), maxlength: 200, "aria-label": t("Name", "名称") });
  name.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    name.closest("dialog").querySelector("button.primary").click();
  });
  ask({
    title: t("Rename this chat", "重命名会话"),
    content: [name, h("p.hint", t("Leave it empty to have the chat's own name back.", "留空则恢复会话原来的名称。"))],
    yes: t("Save", "保存"),
    run: () => post(at(chat, "rename"), { title: name.value }),
    isSafe: true,
  });
  name.focus();
  name.select();
}

function remove(chat) {
  const warning = t(
    `This erases “${shownTitle()}” for good, with its messages, files, reminders and jobs. To keep a copy, send /export before you delete it.`,
    `这会永久删除“${shownTitle()}”，包括其中的消息、文件、提醒和任务。可以先用 /export 导出一份。`,
  );
  async function run() {
    await post(at(chat, "delete"));
    sessionStorage.removeItem(`unfinished ${chat.id}`);
    location.hash = "#/";
  }
  ask({ title: t("Delete this chat?", "删除这个会话？"), content: h("p", warning), yes: t("Delete", "删除"), run });
}

export const chatActions = (chat) => [
  iconButton("rename", t("Rename this chat", "重命名会话"), () => rename(chat)),
  chat.session && iconButton("remove", t("Delete this chat", "删除会话"), () => remove(chat)),
];
