// The box in which a message is written, with the files that are attached, pasted or dropped.

import { randomId, request } from "./api.js";
import { h, icon, iconButton, put, toast } from "./dom.js";
import { keep, send } from "./sending.js";
import { size, t } from "./words.js";

const MAX_FILES = 10;
const MAX_MEGABYTES = 20;

function refusal(file, attached) {
  if (attached >= MAX_FILES) return t(`A message takes ${MAX_FILES} files.`, `一条消息最多带 ${MAX_FILES} 个文件。`);
  if (!file.size) return t(`${file.name} is empty.`, `${file.name} 是空的。`);
  if (file.size <= MAX_MEGABYTES * 2 ** 20) return null;
  return t(
    `${file.name} has more than ${MAX_MEGABYTES} MB. Compress or split it.`,
    `${file.name} 超过了 ${MAX_MEGABYTES} MB，请压缩或拆分。`,
  );
}

/** `area` takes dropped files. The form's `restore` puts a message that was not sent back into it. */
export function composer(chat, area, stop, onSent) {
  const draftName = `unfinished ${chat.id}`;
  const draft = JSON.parse(sessionStorage.getItem(draftName)) ?? { text: "", files: [] };
  const placeholder = t("Write a message, or /help", "输入消息，或 /help");
  const box = h("textarea", { rows: 1, "aria-label": t("Message", "消息"), placeholder }, draft.text);
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const chips = h("div.attached");
  const uploadAt = (file) => `conversations/${chat.id}/uploads/${file.ref}`;
  let { files } = draft;

  const save = () => keep(draftName, { text: box.value, files: files.filter((file) => !file.upload) });

  function setFiles(next) {
    const chip = (file) =>
      h(
        "span.chip",
        icon("file"),
        h("span", file.name),
        h("span.hint", file.upload ? t("Uploading…", "上传中…") : size(file.size)),
        iconButton("close", t(`Remove ${file.name}`, `移除 ${file.name}`), () => remove(file)),
      );
    put(chips, (files = next).map(chip));
    save();
  }

  async function remove(file) {
    setFiles(files.filter((each) => each !== file));
    box.focus();
    await file.upload;
    await request(uploadAt(file), undefined, undefined, "DELETE");
  }

  function attach(chosen) {
    for (const given of chosen) {
      const why = refusal(given, files.length);
      if (why) {
        toast(new Error(why));
        continue;
      }
      const file = { ref: randomId(), name: given.name.slice(-255) || "file", size: given.size };
      const path = `${uploadAt(file)}?${new URLSearchParams({ name: file.name })}`;
      file.upload = request(path, given, undefined, "PUT").then(
        () => {
          delete file.upload;
          setFiles(files);
          return true;
        },
        (error) => {
          setFiles(files.filter((each) => each !== file));
          toast(new Error(`${file.name}: ${error.message}`));
          return false;
        },
      );
      setFiles([...files, file]);
    }
    box.focus();
  }

  async function onsubmit(event) {
    event.preventDefault();
    for (let busy; (busy = files.find((file) => file.upload));) if (!(await busy.upload)) return;
    if (!box.value.trim() && !files.length) return;
    send(chat, { text: box.value, files });
    box.value = "";
    setFiles([]);
    onSent();
  }

  /** Has `take` handle an event that carries files, and leaves any other to the browser. */
  const withFiles = (take) => (event) => {
    const data = event.dataTransfer ?? event.clipboardData;
    // An office program copies its text together with a picture of it.
    if (!data.types.includes("Files") || (event.clipboardData && data.types.includes("text/rtf"))) return;
    event.preventDefault();
    area.classList.toggle("dropping", event.type === "dragover");
    take?.([...data.files]);
  };
  for (const type of ["dragover", "dragleave"]) area.addEventListener(type, withFiles());
  for (const type of ["drop", "paste"]) area.addEventListener(type, withFiles(attach));
  picker.addEventListener("change", () => {
    attach([...picker.files]);
    picker.value = "";
  });
  box.addEventListener("input", save);
  box.addEventListener("keydown", (event) => {
    // While an input method is composing, Enter chooses a word. Safari says so only by the key code.
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229) onsubmit(event);
  });

  function restore(message) {
    box.value = [message.text, box.value].filter(Boolean).join("\n");
    setFiles([...message.files, ...files]);
    box.focus();
  }

  setFiles(files);
  const choose = iconButton("attach", t("Attach files", "添加文件"), () => picker.click());
  const submit = h("button.primary.square", { "aria-label": t("Send", "发送") }, icon("send"));
  return Object.assign(h("form.composer", { onsubmit }, chips, picker, choose, box, stop, submit), { restore });
}
