// A conversation's workspace, one folder at a time. The folder is the last part of the page's address.

import { api, download } from "./api.js";
import { empty, h, icon } from "./dom.js";
import { live, press } from "./parts.js";
import { moment, size, t } from "./words.js";

export function files(conversation, signal) {
  const folders = decodeURIComponent(location.hash.split("/")[4] ?? "")
    .split("/")
    .filter(Boolean);
  const at = (route, names) =>
    `conversations/${conversation.id}/${route}?${new URLSearchParams({ path: names.join("/") })}`;
  const link = (names, label) =>
    h("a", { href: `#/c/${conversation.id}/files/${encodeURIComponent(names.join("/"))}` }, label);

  function row({ name, kind, size: bytes, modified }) {
    const path = [...folders, name];
    const about = {
      file: size(bytes),
      other: t("A link or special file, which is not opened", "链接或特殊文件，不会打开"),
    };
    const save = press(name, t("Download", "下载"), () => download(at("workspace/file", path), name));
    save.ariaLabel = t(`Download ${name}`, `下载 ${name}`);
    return h(
      "li",
      icon(kind === "folder" ? "folder" : "file"),
      h(
        "div",
        kind === "folder" ? link(path, name) : h("p", name),
        h("p.hint", [about[kind], moment(modified)].filter(Boolean).join(" · ")),
      ),
      kind === "file" && save,
    );
  }

  function draw({ entries, more }) {
    const none = folders.length
      ? empty(t("This folder is empty", "这个文件夹是空的"), "")
      : empty(
          t("No files yet", "还没有文件"),
          t(
            "Files that are sent to this chat, or that the bot writes, are kept here.",
            "发到这个会话的文件和机器人写的文件都保存在这里。",
          ),
        );
    const rest = t(`Only ${entries.length} of its entries are listed.`, `只列出了其中 ${entries.length} 项。`);
    return [entries.length ? h("ul.rows.folder", entries.map(row)) : none, more && h("p.hint", rest)];
  }

  const crumbs = folders.map((name, index) => ["/", link(folders.slice(0, index + 1), name)]);
  return h(
    "div",
    folders.length && h("nav.crumbs", link([], t("Workspace", "工作区")), crumbs),
    live(signal, () => api(at("workspace", folders), undefined, signal), draw),
  );
}
