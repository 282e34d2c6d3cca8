// The pages about the whole bot: tasks, reminders, usage and undelivered messages.

import { api, watch } from "./api.js";
import { action, empty, h, put } from "./dom.js";
import { count, day, duration, moment, t } from "./words.js";

const STATUSES = {
  running: [t("Running", "运行中"), "busy"],
  stable: [t("Quiet", "暂无输出"), "busy"],
  alive_detached: [t("In the background", "后台运行"), "busy"],
  suspect: [t("May be stuck", "可能卡住"), "warn"],
  completed: [t("Completed", "已完成"), "good"],
  cancelled: [t("Cancelled", "已取消"), "idle"],
  failed: [t("Failed", "失败"), "bad"],
  dead: [t("Lost", "已丢失"), "bad"],
  parked: [t("Held until they write", "等待对方来信"), "warn"],
};

const pill = (status) => h(`span.pill.${STATUSES[status][1]}`, STATUSES[status][0]);
const chatLink = (item) => h("a", { href: `#/c/${item.conversation_id}` }, item.address);

/** Draws `path` again whenever its data changes. */
async function live(path, signal, draw) {
  const board = h("div");
  await watch(path, signal, (data) => put(board, draw(data)));
  return board;
}

export function tasks(signal) {
  const card = (task) =>
    h(
      "li.task",
      h("p.meta", pill(task.status), h("code", task.id)),
      h("p.command", task.description),
      task.output && h("pre", { tabindex: 0 }, task.output),
      h(
        "p.meta",
        chatLink(task),
        moment(task.started),
        task.ended && h("span", duration(task.ended - task.started)),
        !task.ended &&
          action(t("Cancel", "取消"), () => api(`conversations/${task.conversation_id}/tasks/${task.id}/cancel`, {})),
      ),
    );
  const column = (title, found) =>
    h("section", h("h2", title, h("span.badge", `${found.length}`)), h("ul", found.map(card)));
  return live("tasks", signal, ({ tasks }) =>
    tasks.length
      ? h(
          "div.board",
          column(
            t("Active", "进行中"),
            tasks.filter((task) => !task.ended),
          ),
          column(
            t("Ended in the last day", "一天内结束"),
            tasks.filter((task) => task.ended),
          ),
        )
      : empty(
          t("No tasks", "没有任务"),
          t("Commands and sub-agents show here as they run.", "命令和子代理运行时会显示在这里。"),
        ),
  );
}

export function reminders(signal) {
  const row = (reminder) =>
    h(
      "li",
      h(
        "div",
        h("p", reminder.text),
        h(
          "p.meta",
          h("span", t(...reminder.timing)),
          chatLink(reminder),
          reminder.run_agent && h("span.pill.busy", t("Starts a turn", "交给助手执行")),
        ),
      ),
      action(t("Cancel", "取消"), () =>
        api(`conversations/${reminder.conversation_id}/reminders/${reminder.id}/cancel`, {}),
      ),
    );
  return live("reminders", signal, ({ reminders }) =>
    reminders.length
      ? h("ul.rows", reminders.map(row))
      : empty(
          t("No reminders", "没有提醒"),
          t("Set one in any chat: /remind 10m tea", "在任意会话中设置：/remind 半小时后 喝茶"),
        ),
  );
}

export function undelivered(signal) {
  const row = (message) =>
    h(
      "li",
      h(
        "div",
        h("p.meta", pill(message.status), chatLink(message), moment(message.time)),
        h("p", message.text || message.file),
        h("p.hint", message.error),
      ),
    );
  return live("undelivered", signal, ({ messages }) =>
    messages.length
      ? h("ul.rows", messages.map(row))
      : empty(
          t("Nothing is held back", "没有未送达的消息"),
          t("Messages that a platform refused would show here.", "被平台拒收的消息会显示在这里。"),
        ),
  );
}

const PARTS = [
  ["cached", t("Cached input", "缓存输入"), (spent) => spent.cached],
  ["fresh", t("Other input", "其他输入"), (spent) => spent.prompt - spent.cached],
  ["output", t("Output", "输出"), (spent) => spent.completion],
];
const tokens = (spent) => spent.prompt + spent.completion;

function chart(days) {
  const most = Math.max(...days.map(tokens), 10);
  const step = 10 ** Math.floor(Math.log10(most)) / 5;
  const top = Math.ceil(most / step) * step;
  const bar = (spent) => {
    const label = `${day(spent.day)}: ${PARTS.map(([, name, of]) => `${name} ${count(of(spent))}`).join(", ")}`;
    return h(
      "div.bar",
      { role: "img", title: label, "aria-label": label },
      PARTS.map(([kind, , of]) => {
        const part = h(`i.${kind}`);
        part.style.height = `${(100 * of(spent)) / top}%`;
        return part;
      }),
    );
  };
  return h(
    "figure.chart",
    h(
      "figcaption",
      h("h2", t("Tokens a day", "每日 token")),
      PARTS.map(([kind, name]) => h("span", h(`i.${kind}`), name)),
    ),
    h(
      "div.scale",
      [top, top / 2, 0].map((value) => h("span", count(value))),
    ),
    h("div.bars", days.map(bar)),
    h(
      "div.days",
      [0, days.length >> 1, -1].map((index) => h("span", day(days.at(index).day))),
    ),
  );
}

export function usage(signal) {
  const figure = (label, value) => h("div", h("dt", label), h("dd", value));
  const row = (tag, ...cells) =>
    h(
      "tr",
      cells.map((cell) => h(tag, cell)),
    );
  return live("usage", signal, ({ days, models }) => {
    const total = (of) => days.reduce((sum, spent) => sum + of(spent), 0);
    const cached = total((spent) => spent.cached) / (total((spent) => spent.prompt) || 1);
    return [
      h(
        "dl.figures",
        figure(t("Tokens today", "今日 token"), count(tokens(days.at(-1)))),
        figure(t(`In ${days.length} days`, `近 ${days.length} 天`), count(total(tokens))),
        figure(t("Model calls", "模型调用"), count(total((spent) => spent.calls))),
        figure(t("Input from cache", "缓存命中"), `${Math.round(100 * cached)}%`),
      ),
      chart(days),
      models.length &&
        h(
          "div.scroller",
          h(
            "table",
            h("thead", row("th", t("Model", "模型"), t("Calls", "调用"), PARTS[0][1], PARTS[1][1], PARTS[2][1])),
            h(
              "tbody",
              models.map((spent) =>
                row("td", spent.model, count(spent.calls), ...PARTS.map(([, , of]) => count(of(spent)))),
              ),
            ),
          ),
        ),
    ];
  });
}
