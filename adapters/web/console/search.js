// The search of one conversation, a page at a time and with the matches marked.

import { api } from "./api.js";
import { empty, h, put } from "./dom.js";
import { keyLink, speaker } from "./memory.js";
import { at, buttons, failure, loading, pill, press, when } from "./parts.js";
import { t } from "./words.js";

export function search(conversation, signal) {
  const label = t("Search everything said here", "搜索这里说过的所有内容");
  const input = h("input", {
    type: "search",
    required: true,
    maxlength: 2000,
    placeholder: label,
    "aria-label": label,
  });
  const results = h("div.stack.results", { tabindex: -1 });
  let newest = 0;

  function hit({ excerpt, ...event }) {
    const isMatch = excerpt.length > 1;
    return h(
      isMatch ? "li" : "li.related",
      h(
        "div",
        h(
          "p.meta",
          keyLink(conversation, event.key),
          h("b", h("bdi", speaker(event))),
          when(event.time),
          !isMatch && pill("idle", t("Near a match, or related", "相邻或相关")),
        ),
        h(
          "p",
          excerpt.map((piece, index) => (index % 2 ? h("mark", piece) : piece)),
        ),
      ),
    );
  }
  function draw(query, { hits, page, pages, total, is_cut }) {
    if (!total) return empty(t("Nothing found", "没有找到"), t("Try other words.", "请换个说法试试。"));
    const turnTo = (number) => async () => {
      await find(query, number);
      results.focus();
      results.scrollIntoView();
    };
    const found = is_cut
      ? t(`The best ${total} results. Add a word to narrow them.`, `最相关的 ${total} 条结果，可以加一个词来缩小范围。`)
      : t(`Results: ${total}`, `共 ${total} 条结果`);
    return [
      h("p.hint", { role: "status" }, found),
      h("ol.rows", hits.map(hit)),
      pages > 1 &&
        buttons(
          page > 1 && press("previous", t("Previous", "上一页"), turnTo(page - 1)),
          h("span.hint", t(`Page ${page} of ${pages}`, `第 ${page}/${pages} 页`)),
          page < pages && press("next", t("Next", "下一页"), turnTo(page + 1)),
        ),
    ];
  }
  async function find(query, page) {
    const mine = ++newest;
    put(results, loading());
    const shown = await api(at(conversation, "search"), { query, page }, signal).then(
      (found) => draw(query, found),
      (error) => failure(error, () => find(query, page)),
    );
    if (mine === newest) put(results, shown);
  }
  function onsubmit(event) {
    event.preventDefault();
    input.value = input.value.trim();
    if (input.reportValidity()) find(input.value, 1);
  }
  return [h("form.inline", { role: "search", onsubmit }, input, h("button.primary", t("Search", "搜索"))), results];
}
