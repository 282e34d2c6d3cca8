// How a tool call, or a job's report, looks: one line that opens.

import { h } from "./dom.js";
import { t } from "./words.js";

const OUTCOMES = {
  done: ["good", "✓", t("Done", "已完成")],
  running: ["busy", "●", t("Running", "运行中")],
  awaiting_approval: ["busy", "●", t("Awaits approval", "等待批准")],
  background: ["quiet", "→", t("In the background", "转入后台")],
  failed: ["bad", "✕", t("Failed", "失败")],
  rejected: ["bad", "✕", t("Denied", "已拒绝")],
  denied: ["bad", "✕", t("Forbidden by a rule", "被规则禁止")],
  not_approved: ["bad", "✕", t("Not approved", "未获批准")],
  interrupted: ["bad", "?", t("Cut off", "已中断")],
  not_run: ["quiet", "–", t("Not run", "未执行")],
  cancelled: ["quiet", "–", t("Cancelled", "已取消")],
};

export function callLine({ name, outcome, summary }, ...details) {
  const [kind, sign, words] = OUTCOMES[outcome] ?? ["quiet", "•"];
  const isPlain = outcome === "done";
  return h(
    `details.tool.${kind}`,
    { "data-outcome": outcome },
    h(
      "summary",
      h("span.sign", isPlain ? { role: "img", "aria-label": words } : { "aria-hidden": "true" }, sign),
      h("b", name),
      !isPlain && words && h("span.outcome", words),
      h("code", summary?.slice(0, 300)),
    ),
    details,
  );
}
