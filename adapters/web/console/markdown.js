// The Markdown that models write, as DOM nodes. HTML stays text, and an image becomes a link to it.

import { h } from "./dom.js";

const MOST_DEPTH = 8;
const MOST_CHARACTERS = 100_000;
const FENCE = /^\s{0,8}(`{3,}|~{3,})[^`]*$/;
const HEADING = /^(#{1,6}) +(.*)/;
const RULE = /^ {0,3}(?:-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,8})(?:[-*+]|(\d{1,9})[.)]) +/;
const TABLE_RULE = /^(?=.*\|)[ |:]*-[-|: ]*$/;
// Every span has a bounded length, so unclosed marks cannot make a long message slow.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>.{1,2000}?)\k<ticks>/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /\[(?:evt_)?(?<key>[0-9a-f]{10,12})(?:\|\w+)?\]/,
    /(?<url>https?:\/\/[^\s<>()，。；）]{0,2000}[\w/=#-])/,
    /\*\*(?<strong>\S.{0,1000}?)\*\*(?!\*)/,
    /~~(?<del>\S.{0,1000}?)~~/,
    /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_](?:.{0,500}?\S)??)\k<mark>(?![\w*])/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

/** `keyLink` makes the node for an event's key. */
export function markdown(text, keyLink) {
  if (text.length > MOST_CHARACTERS) return [h("p", text)];
  return blocks(text.split(/\r?\n/), { keyLink, depth: 0 });
}

const deeper = (context) => ({ ...context, depth: context.depth + 1 });

function link(target, label) {
  const safe = /^(https?:\/\/|mailto:)/i.test(target) && URL.canParse(target);
  return safe ? h("a", { href: target, title: target, target: "_blank", rel: "noopener noreferrer" }, label) : label;
}

function inline(text, context) {
  if (context.depth > MOST_DEPTH) return [text];
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(end, match.index), span(match.groups, deeper(context)));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

function span(found, context) {
  if (found.escaped) return found.escaped;
  if (found.code) return h("code", found.code);
  if (found.target) return link(found.target, inline(found.label || found.target, context));
  if (found.key) return context.keyLink(found.key);
  if (found.url) return link(found.url, found.url);
  const tag = ["strong", "del", "em"].find((name) => found[name]);
  return h(tag, inline(found[tag], context));
}

function takeWhile(lines, wanted) {
  const end = lines.findIndex((line) => !wanted(line));
  return lines.splice(0, end < 0 ? lines.length : end);
}

function blocks(lines, context) {
  if (context.depth > MOST_DEPTH) return [h("p", lines.join("\n"))];
  const nodes = [];
  while (lines.length) {
    if (lines[0].trim()) nodes.push(block(lines, context));
    else lines.shift();
  }
  return nodes;
}

/** Takes one block from the head of `lines`. */
function block(lines, context) {
  const [first] = lines;
  if (FENCE.test(first)) return fenced(lines);
  if (RULE.test(first)) return lines.shift() && h("hr");
  if (HEADING.test(first)) {
    const [, marks, text] = lines.shift().match(HEADING);
    return h(`h${Math.min(marks.length + 2, 6)}`, inline(text, context));
  }
  if (QUOTE.test(first)) {
    const quoted = takeWhile(lines, (line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
    return h("blockquote", blocks(quoted, deeper(context)));
  }
  if (ITEM.test(first)) return list(lines, context);
  if (startsTable(lines)) return table(lines, context);
  const paragraph = [lines.shift()];
  while (lines[0]?.trim() && !startsBlock(lines)) paragraph.push(lines.shift());
  return h("p", inline(paragraph.join("\n"), context));
}

const startsTable = (lines) => lines[0].includes("|") && TABLE_RULE.test(lines[1] ?? "");
const startsBlock = (lines) =>
  startsTable(lines) || [FENCE, RULE, HEADING, QUOTE, ITEM].some((pattern) => pattern.test(lines[0]));

function fenced(lines) {
  const [, fence] = lines.shift().match(FENCE);
  const code = takeWhile(lines, (line) => !line.trim().startsWith(fence));
  lines.shift();
  return h("pre", { tabindex: 0 }, h("code", code.join("\n")));
}

function list(lines, context) {
  const [, indent, start] = lines[0].match(ITEM);
  const items = [];
  for (let item; (item = lines[0]?.match(ITEM)) && !item[2] === !start;) {
    const first = lines.shift().slice(item[0].length);
    const rest = takeWhile(lines, (line) => !line.trim() || line.search(/\S/) > indent.length + 1);
    const outdented = rest.map((line) => line.slice(Math.min(item[0].length, Math.max(line.search(/\S/), 0))));
    items.push(h("li", blocks([first, ...outdented], deeper(context))));
  }
  return h(start ? "ol" : "ul", { start }, items);
}

function table(lines, context) {
  const [head, , ...body] = takeWhile(lines, (line) => line.includes("|"));
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
  const row = (tag, line) =>
    h(
      "tr",
      cells(line).map((cell) => h(tag, inline(cell.trim(), context))),
    );
  return h(
    "div.scroller",
    h(
      "table",
      h("thead", row("th", head)),
      h(
        "tbody",
        body.map((line) => row("td", line)),
      ),
    ),
  );
}
