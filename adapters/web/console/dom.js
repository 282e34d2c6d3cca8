// Every node of the console is made here. Strings become text nodes, so nothing is ever parsed as HTML.

import { t } from "./words.js";

const ICONS = {
  plus: "M12 5v14M5 12h14",
  menu: "M4 7h16M4 12h16M4 17h16",
  close: "M6 6l12 12M18 6L6 18",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M6 6h12v12H6z",
  tasks: "M4 5h16v14H4zM8 10l2.5 2L8 14M13 15h3",
  reminders: "M6 17v-6a6 6 0 0 1 12 0v6M4 17h16M10 20.5h4",
  people:
    "M9 11a3.5 3.5 0 1 0 0-7 3.5 3.5 0 0 0 0 7zM3 20a6 6 0 0 1 12 0M16 4.3a3.5 3.5 0 0 1 0 6.4M18 14.8a6 6 0 0 1 3 5.2",
  usage: "M6 19v-6M12 19V5M18 19V9",
  undelivered: "M4 6h16v12H4zM4 7l8 6 8-6",
  plugins: "M4 4h6v6H4zM4 14h6v6H4zM14 14h6v6h-6zM17 4v6M14 7h6",
  theme: "M20 14a8 8 0 1 1-10-10 6.5 6.5 0 0 0 10 10z",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  attach: "M19 11l-7 7a4.5 4.5 0 0 1-6.5-6.5l7.5-7.5a3 3 0 0 1 4.3 4.3l-7.5 7.5a1.4 1.4 0 0 1-2-2L15 7",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  folder: "M3 6h6l2 2h10v11H3z",
  rename: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  remove: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
  receipt: "M6 3h12v18l-3-2-3 2-3-2-3 2zM9 8h6M9 12h6",
  shield: "M12 3l7 3v6c0 4-3 7-7 9-4-2-7-5-7-9V6z",
};

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return put(node, children);
}

export function put(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** `h("p.note.small", {title: "…"}, "text", node)`. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export const iconButton = (name, label, onclick) =>
  h("button.plain.square", { type: "button", "aria-label": label, title: label, onclick }, icon(name));

export const empty = (heading, hint) => h("div.empty", h("h2", heading), h("p", hint));

export function toast(error) {
  if (error.name === "AbortError") return;
  document.querySelector(".toast")?.remove();
  const topmost = document.querySelector("dialog[open]") ?? document.body;
  const note = topmost.appendChild(h("p.toast", { role: "alert" }, error.message));
  setTimeout(() => note.remove(), 6000);
}

/**
 * A button that is inactive while its action runs, and shows why the action failed.
 * It ignores the second click of a double click, which may have been meant for the button that was there before.
 */
export function action(label, run, kind = "") {
  const button = h(`button${kind}`, { type: "button" }, label);
  button.addEventListener("click", async (event) => {
    if (event.detail > 1 || button.ariaDisabled) return;
    button.ariaDisabled = "true"; // unlike `disabled`, it keeps the keyboard's focus
    try {
      await run();
    } catch (error) {
      toast(error);
    }
    button.ariaDisabled = null;
  });
  return button;
}

export function drawer(title, ...content) {
  const dialog = h("dialog.drawer", { "aria-label": title, onclose: () => dialog.remove() });
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  const close = iconButton("close", t("Close", "关闭"), () => dialog.close());
  document.body.append(put(dialog, h("div", h("header.spread", h("h2", title), close), content)));
  dialog.showModal();
  return dialog;
}
