// The board of background tasks, and one task's output.

import { api } from "./api.js";
import { drawer, h } from "./dom.js";
import { ask, at, buttons, filtered, heading, live, pill, post, press, quoted, when, whose } from "./parts.js";
import { duration, language, t } from "./words.js";

const STATUSES = {
  running: ["busy", t("Running", "运行中")],
  stable: ["busy", t("Quiet", "暂无输出")],
  alive_detached: ["busy", t("In the background", "后台运行")],
  suspect: ["warn", t("May be stuck", "可能卡住")],
  completed: ["good", t("Completed", "已完成")],
  cancelled: ["idle", t("Cancelled", "已取消")],
  failed: ["bad", t("Failed", "失败")],
  dead: ["bad", t("Lost", "已丢失")],
};

function state(task) {
  const took = task.ended && duration(task.ended - task.started);
  return h(
    "p.meta",
    pill(...STATUSES[task.status]),
    task.exit_code && h("span", t(`Exit status ${task.exit_code}`, `退出码 ${task.exit_code}`)),
    took && h("span", t(`after ${took}`, `用时 ${took}`)),
    h("code", task.id),
  );
}

function showOutput(item) {
  const closed = new AbortController();
  const printed = h("pre.output", { tabindex: 0, "aria-label": t("Output", "输出") });
  let isAtEnd = true;
  printed.addEventListener(
    "scroll",
    () => (isAtEnd = printed.scrollHeight - printed.scrollTop < printed.clientHeight + 20),
  );

  function draw(task) {
    const top = printed.scrollTop;
    printed.textContent = task.output;
    requestAnimationFrame(() => (printed.scrollTop = isAtEnd ? printed.scrollHeight : top));
    const nothing = task.active ? t("No output yet.", "还没有输出。") : t("It printed nothing.", "没有任何输出。");
    return [
      state(task),
      h("p.meta", whose(item), when(task.started)),
      h("pre.command", task.command),
      task.error && h("p.problem", task.error),
      task.is_cut && h("p.hint", t("Only the end of its output is shown.", "只显示输出的末尾。")),
      task.output.trim() ? printed : h("p.hint", nothing),
      task.file &&
        h("p.hint", t(`Saved in the chat's workspace as ${task.file}`, `已保存到会话的工作区：${task.file}`)),
    ];
  }
  const read = () => api(at(item, `tasks/${item.id}?language=${language}`), undefined, closed.signal);
  const dialog = drawer(t("Output", "输出"), live(closed.signal, read, draw));
  dialog.classList.add("wide");
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(closed.abort())));
}

const cancel = (task) =>
  ask({
    title: t("End this task?", "结束这个任务？"),
    content: [quoted(task.text), h("p.meta", whose(task))],
    yes: t("End it", "结束任务"),
    no: t("Let it run", "继续运行"),
    run: () => post(at(task, `tasks/${task.id}/cancel`)),
  });

const card = (task) =>
  h(
    "li.task",
    state(task),
    h("p.command", task.text),
    task.error && h("p.why", task.error),
    task.output && h("pre", task.output),
    h("p.meta", whose(task), when(task.started)),
    buttons(
      press(`output ${task.id}`, t("Output", "输出"), () => showOutput(task)),
      task.active && press(`cancel ${task.id}`, t("Cancel", "取消"), () => cancel(task)),
    ),
  );

const column = (title, none, found) =>
  h("section", heading(title, found.length), found.length ? h("ul", found.map(card)) : h("p.hint", none));

function draw(found, list) {
  if (!found.items.length) {
    return list.nothing(
      t("No tasks", "没有任务"),
      t(
        "Commands and sub-agents show here as they run, and for a day after.",
        "命令和子代理在运行时及结束后一天内显示在这里。",
      ),
    );
  }
  const [active, ended] = [true, false].map((wanted) => found.items.filter((task) => task.active === wanted));
  return [
    h(
      "div.columns",
      column(t("Active", "进行中"), t("None is running.", "没有运行中的任务。"), active),
      column(t("Ended in the last day", "一天内结束"), t("None has ended.", "没有已结束的任务。"), ended),
    ),
    list.more(found),
  ];
}

export const tasks = (signal) =>
  filtered(
    signal,
    t("Filter by name or command", "按名字或命令筛选"),
    (query) => api(`tasks?${query}`, undefined, signal),
    draw,
  );
