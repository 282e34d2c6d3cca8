// An answer's receipt: its tool calls, the old messages that it was shown, and what it cost.

import { api } from "./api.js";
import { callLine } from "./calls.js";
import { drawer, h } from "./dom.js";
import { keyLink } from "./memory.js";
import { language, moment, t } from "./words.js";

const KINDS = {
  message: t("Person", "用户"),
  answer: t("Assistant", "助手"),
  tool: t("Tool", "工具"),
  news: t("News", "消息"),
};

const number = (value) => value.toLocaleString(language);
const hint = (amount, en, zh) => amount > 0 && h("p.hint", t(`${en}: ${amount}`, `${zh}：${amount}`));

function section(title, content, none) {
  const present = content.flat().filter(Boolean);
  return [h("h3.label", title), present.length ? present : h("p.hint", none)];
}

function spending(each, currency) {
  const [calls, read, cached, written] = [
    each.calls,
    each.prompt_tokens,
    each.cached_tokens,
    each.completion_tokens,
  ].map(number);
  const money = { style: "currency", currency, maximumSignificantDigits: 2 };
  return h(
    "li",
    h(
      "div",
      h("b", each.model),
      h(
        "p.hint",
        t(
          `Calls: ${calls}. Tokens: ${read} in (${cached} cached), ${written} out.`,
          `调用 ${calls} 次。输入 ${read} 个 token（缓存 ${cached}），输出 ${written} 个。`,
        ),
        each.estimated && t(" These are estimates.", "以上为估算。"),
      ),
    ),
    each.cost === null
      ? h("span.hint", t("Price unknown", "价格未知"))
      : h("b", each.cost.toLocaleString(language, money)),
  );
}

export async function showReceipt(chat, key) {
  const receipt = await api(`conversations/${chat.id}/receipts/${key}`);
  const call = (each) =>
    callLine(
      { name: `${"↳ ".repeat(each.depth)}${each.tool}`, outcome: each.outcome, summary: each.arguments },
      h("pre", each.arguments),
      h("pre", each.result),
      each.result_key && keyLink(chat, each.result_key),
    );
  const old = (each) =>
    h(
      "li",
      h(
        "div",
        h("p.meta", h("b", each.speaker || KINDS[each.kind]), moment(each.time), keyLink(chat, each.key)),
        h("p", [each.text, ...each.files].filter(Boolean).join("\n")),
      ),
    );
  drawer(
    t("Receipt", "执行记录"),
    h("p.hint", moment(receipt.time)),
    receipt.opening && h("p", receipt.opening),
    section(
      t("Tool calls", "工具调用"),
      [receipt.calls.map(call), hint(receipt.more_calls, "More calls", "更多调用")],
      t("It called no tool.", "没有调用工具。"),
    ),
    section(
      t("Old messages that it was shown", "它看到的旧消息"),
      [
        receipt.shown.length && h("ul.rows", receipt.shown.map(old)),
        hint(receipt.more_shown, "More from this chat", "本会话的更多消息"),
        hint(receipt.shown_from_groups, "From groups", "来自群聊"),
        hint(receipt.shown_from_other_chats, "From other chats", "来自其他会话"),
        hint(receipt.shown_expired, "Expired since", "此后已过期"),
      ],
      t("None beyond the recent conversation.", "除最近的对话外没有其他消息。"),
    ),
    section(
      t("Model and cost", "模型与费用"),
      [
        receipt.models.length &&
          h(
            "ul.rows",
            receipt.models.map((each) => spending(each, receipt.currency)),
          ),
      ],
      t("Nothing is recorded for this answer.", "这条回答没有相关记录。"),
    ),
  ).classList.add("receipt");
}
