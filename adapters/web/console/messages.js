// How each thing in a chat looks.

import { api } from "./api.js";
import { action, h, icon, put } from "./dom.js";
import { markdown } from "./markdown.js";
import { keyLink, withKeys } from "./memory.js";
import { t } from "./words.js";

export const formatted = (conversation, text) => markdown(text, (key) => keyLink(conversation, key));
export const prose = (conversation, text) => h("div.prose", formatted(conversation, text));
export const said = (text, name) => h("p.said", name && h("b", name), text);

export function toolLine(name, summary, output, state = "") {
  return h(`details.tool${state}`, h("summary", h("b", name), h("code", summary)), h("pre", output));
}

export function settle(line, output, failed) {
  line.className = failed ? "tool failed" : "tool";
  line.lastChild.append(output && `\n\n${output}`);
}

/** Each argument on its own lines, with every invisible character written out. */
export function spelledOut(json) {
  const visible = (text) => text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value)).split("\n").map(visible);
  try {
    return Object.entries(JSON.parse(json))
      .map(([name, value]) => `${visible(name)}: ${shown(value).join("\n  │ ")}`)
      .join("\n");
  } catch {
    return json; // a model's arguments are not always JSON
  }
}

export function approval(conversation, frame, onDecided) {
  const choices = h("div.choices");
  const decide = (route, outcome) => async () => {
    await api(route, { session: conversation.session, id: frame.id });
    put(choices, h("span.hint", outcome));
    onDecided(frame);
  };
  put(
    choices,
    action(t("Approve", "批准"), decide("/agent/approve", t("Approved", "已批准")), ".primary"),
    action(t("Deny", "拒绝"), decide("/agent/reject", t("Denied", "已拒绝"))),
  );
  const heading = h("b", t(`May I run ${frame.name}?`, `可以执行 ${frame.name} 吗？`));
  return h("div.approval", h("p.meta", icon("shield"), heading), h("pre", spelledOut(frame.arguments)), choices);
}

function download({ name, base64 }) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  return h("a", { href, download: name }, name);
}

/** A message from outside a turn: a ping, a reminder or a command's reply. `say` sends a button's command. */
export function posted(conversation, { text, markdown, buttons = [], file }, say) {
  return h(
    "div.ping",
    markdown ? prose(conversation, text) : h("div.prose", h("p", withKeys(conversation, text))),
    file && download(file),
    buttons.length &&
      h(
        "div.choices",
        buttons.flat().map(({ label, command }) => action(label, () => say(command))),
      ),
  );
}
