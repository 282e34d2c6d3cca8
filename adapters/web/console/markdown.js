// Builds the tree into which the bot has parsed a message. It is data, so nothing here parses HTML.

import { h } from "./dom.js";
import { keyLink } from "./memory.js";

const PLAIN = new Set("p h3 h4 h5 h6 em strong s code ul li blockquote hr thead tbody tr".split(" "));

const SPECIAL = {
  a: ({ href }, label) => h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label),
  key: ({ conversation }, [key]) => keyLink({ id: conversation }, key),
  task: ({ checked }) => h("input", { type: "checkbox", disabled: true, checked }),
  pre: (_, code) => h("pre", { tabindex: 0 }, code),
  ol: ({ start }, items) => h("ol", { start }, items),
  table: (_, rows) => h("div.scroller", { tabindex: 0 }, h("table", rows)),
  th: (attributes, content) => h("th", { class: attributes.class }, content),
  td: (attributes, content) => h("td", { class: attributes.class }, content),
};

export function built(node) {
  if (typeof node === "string") return node;
  const [name, attributes, children] = node;
  const content = children.map(built);
  return Object.hasOwn(SPECIAL, name)
    ? SPECIAL[name](attributes, content)
    : h(PLAIN.has(name) ? name : "span", content);
}
