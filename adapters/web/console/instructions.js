// The forms for a chat's standing instructions, and for those of every chat.

import { api } from "./api.js";
import { h, put } from "./dom.js";
import { ask, at, buttons, failure, loading, post, press, quoted, sharedByGroup } from "./parts.js";
import { t } from "./words.js";

const drafts = new Map(); // what was typed and not saved, so that a look at another tab loses nothing

function form(conversation, title, saved, limit, everywhere) {
  const draft = everywhere ? "everywhere" : conversation.id;
  const example = t("None. For example: Always answer in German", "还没有指示。例如：总是用德语回答");
  const text = h("textarea.field", { rows: 5, "aria-label": title, placeholder: example, oninput: note });
  const state = h("span.hint", { role: "status" });
  const undo = press("undo", t("Undo", "撤销"), () => save(before));
  let before = null;
  text.value = drafts.get(draft) ?? saved;

  function note() {
    const isEdited = text.value !== saved;
    if (isEdited) drafts.set(draft, text.value);
    else drafts.delete(draft);
    const length = `${[...text.value].length.toLocaleString()} / ${limit.toLocaleString()}`;
    const word = isEdited ? t("Not saved", "尚未保存") : before !== null && t("Saved", "已保存");
    put(state, word && `${word} · `, length);
    undo.hidden = isEdited || before === null;
  }
  async function save(wanted) {
    const now = await post(at(conversation, "instructions"), { text: wanted, was: saved, everywhere });
    if (now.text !== saved) before = saved;
    text.value = saved = now.text;
    note();
  }
  function onSave() {
    if (text.value.trim() || !saved) return save(text.value);
    return ask({
      title: t("Clear these instructions?", "清除这些指示？"),
      content: quoted(saved),
      yes: t("Clear", "清除"),
      run: () => save(""),
    });
  }
  note();
  return h("section", h("h2", title), text, buttons(state, undo, press("save", t("Save", "保存"), onSave, ".primary")));
}

export function instructions(conversation, signal) {
  const board = h("div.stack.apart");
  const draw = ({ here, everywhere, group, limit }) => [
    h("p.hint", t("The model is given these in every turn.", "模型在每一轮都会收到这些指示。")),
    sharedByGroup(group),
    form(conversation, group ? t("For this group", "本群") : t("For this chat", "本会话"), here, limit, false),
    form(conversation, t("For every chat", "所有会话"), everywhere, limit, true),
  ];
  async function load() {
    put(board, loading());
    put(
      board,
      await api(at(conversation, "instructions"), undefined, signal).then(draw, (error) => failure(error, load)),
    );
  }
  load();
  return board;
}
