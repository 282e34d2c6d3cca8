// What the bot believes about a person or a group, with the messages that it came from.

import { api } from "./api.js";
import { empty, h } from "./dom.js";
import { keyLink } from "./memory.js";
import { ask, at, buttons, live, post, press, quoted, whose } from "./parts.js";
import { t } from "./words.js";

const PRIORITIES = {
  cardinal: t("Cardinal", "首要"),
  central: t("Central", "核心"),
  requirement: t("Requirements", "要求"),
  secondary: t("Secondary", "次要"),
  key_fact: t("Key facts", "关键事实"),
};

/** A source may be in the person's linked chat, or nowhere any more. */
const source = ({ key, conversation_id: id }) =>
  id ? keyLink({ id }, key) : h("span", t("Its source is no longer kept", "出处已不再保留"));

export function profile(conversation, signal) {
  const change = (deed, entry, more) =>
    post(at(conversation, `profile/${deed}`), { name: entry.name, was: entry.text, ...more });

  function correct(entry, limit) {
    const title = t("Correct this belief", "更正这条记录");
    const text = h("textarea.field", { rows: 3, maxlength: limit, "aria-label": t("Belief", "记录") }, entry.text);
    async function run() {
      if (!text.value.trim())
        throw new Error(t("Write something, or go back and remove it.", "请填写内容，或返回后删除它。"));
      await change("correct", entry, { text: text.value });
    }
    return ask({ title, content: text, yes: t("Save", "保存"), isSafe: true, run });
  }
  const remove = (entry) =>
    ask({
      title: t("Remove this belief?", "删除这条记录？"),
      content: [
        quoted(entry.text),
        h(
          "p.hint",
          t("What was said stays in the history; /forget erases that.", "原话仍在聊天记录中，可以用 /forget 删除。"),
        ),
      ],
      yes: t("Remove", "删除"),
      no: t("Keep it", "保留"),
      run: () => change("remove", entry),
    });

  function draw({ entries, linked, limit }) {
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
          h("p.words", entry.text),
          h(
            "p.meta",
            entry.speaker && h("b", h("bdi", entry.speaker)),
            h("span", entry.name),
            entry.sources.map(source),
          ),
        ),
        buttons(
          press(`correct ${entry.name}`, t("Correct", "更正"), () => correct(entry, limit)),
          press(`remove ${entry.name}`, t("Remove", "删除"), () => remove(entry)),
        ),
      );
    const section = ([priority, title]) => {
      const rows = entries.filter((entry) => entry.priority === priority).map(row);
      return rows.length && h("section", h("h2", title), h("ul.rows", rows));
    };
    return [
      linked.map((chat) =>
        h(
          "p.notice",
          t("A linked chat shares this profile: ", "已关联的会话共用这份画像："),
          whose(chat),
          ` (${chat.address})`,
        ),
      ),
      Object.entries(PRIORITIES).map(section),
    ];
  }
  return live(signal, () => api(at(conversation, "profile"), undefined, signal), draw);
}
