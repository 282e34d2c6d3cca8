// What the boards are built from: lists that keep themselves up to date, buttons that act, and questions.

import { api } from "./api.js";
import { empty, h, put, toast } from "./dom.js";
import { language, moment, t } from "./words.js";

const POLL_MS = 2000;
const DOUBLE_CLICK_MS = 500;
const TYPING_MS = 200;
const PAGE_SIZE = 100;
const MAX_LISTED = 1000;
const deeds = new EventTarget();
let lastPress = null;

export const at = (item, path) => `conversations/${item.conversation_id ?? item.id}/${path}`;
export const when = (ms) => h("time", moment(ms));
export const pill = (kind, label) => h(`span.pill.${kind}`, label);
export const tell = (message) => toast({ message });
export const buttons = (...children) => h("p.buttons", children);
export const heading = (title, number) => h("h2.counted", title, h("span.badge", `${number}`));

/** The chat that an item is from, by name, and in a group who made it. */
export const whose = (item) => [
  h("a", { href: `#/c/${item.conversation_id}`, title: item.address }, h("bdi", item.chat)),
  item.by && h("bdi", item.by),
];

/** Does something, and then has the boards read again. The bot words any refusal in the console's language. */
export async function post(path, body = {}) {
  try {
    return await api(`${path}?language=${language}`, body);
  } finally {
    deeds.dispatchEvent(new Event("deed"));
  }
}

const isNear = (click, other) => Math.hypot(click.clientX - other.clientX, click.clientY - other.clientY) < 12;

// After a key, or a click elsewhere, the next press is meant, however soon it comes.
const forgetPress = () => (lastPress = null);
addEventListener("keydown", forgetPress, true);
addEventListener("click", (click) => lastPress && !isNear(click, lastPress) && forgetPress(), true);

/** Whether a click is the second half of a double one. By then another row, or a question, may be under the pointer. */
function isRepeat(click) {
  const before = lastPress;
  if (!click.detail) return false; // it was a key
  lastPress = click;
  return click.detail > 1 || (before !== null && click.timeStamp - before.timeStamp < DOUBLE_CLICK_MS);
}

const focusOn = (within, id) =>
  ((id && within.querySelector(`[data-id="${CSS.escape(id)}"]`)) || within).focus({ preventScroll: true });

/** A button that acts once for a double click. `id` lets the focus find it again after its board is redrawn. */
export function press(id, label, run, kind = "") {
  const button = h(`button${kind}`, { type: "button", "data-id": id }, label);
  button.addEventListener("click", async (click) => {
    if (isRepeat(click) || button.ariaBusy) return;
    const board = button.closest(".live");
    button.ariaBusy = "true";
    try {
      await run();
    } catch (error) {
      toast(error);
    }
    button.ariaBusy = null;
    if (board?.isConnected && document.activeElement === document.body) focusOn(board, id);
  });
  return button;
}

/** Asks before a deed, and stays open to say why if `run` fails. Resolves when it closes, to whether it was done. */
export function ask({ title, content, yes, no = t("Back", "返回"), run, isSafe = false }) {
  const dialog = h("dialog.ask", { "aria-label": title });
  const problem = h("p.problem", { role: "alert", hidden: true });
  async function agree() {
    try {
      await run();
      dialog.close("done");
    } catch (error) {
      if (dialog.open) put(problem, error.message).hidden = false;
      else toast(error);
    }
  }
  const back = press("back", no, () => dialog.close());
  put(
    dialog,
    h("h2", title),
    content,
    problem,
    buttons(back, press("yes", yes, agree, isSafe ? ".primary" : ".danger")),
  );
  // The second half of the double click that opened it must not take the focus away.
  dialog.addEventListener(
    "mousedown",
    (down) => down.detail > 1 && down.target.localName !== "textarea" && down.preventDefault(),
  );
  document.body.append(dialog);
  dialog.showModal();
  (dialog.querySelector("textarea") ?? back).focus();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    }),
  );
}

export const quoted = (text) => h("p.quoted", text);

export const failure = (error, again) =>
  h(
    "div.failure",
    { role: "alert" },
    empty(t("This did not load", "未能加载"), error.message),
    press("again", t("Try again", "重试"), again),
  );

export const outOfDate = (error) =>
  t(`This may be out of date. ${error.message}`, `以下内容可能已过时。${error.message}`);

export const loading = () => h("p.loading", { role: "status" }, t("Loading…", "正在加载…"));

/**
 * A node that draws what `read` gives. It reads again after a deed, every `everyMs`, and on `reload()`.
 * It says so while it is loading, when it could not load, and when what it shows is out of date.
 */
export function live(signal, read, draw, everyMs = POLL_MS) {
  const stale = h("p.problem", { role: "alert", hidden: true });
  const content = h("div.stack", loading());
  const node = h("div.live.stack", { tabindex: -1 }, stale, content);
  let [shown, newest, timer] = [null, 0, 0];

  function show(data) {
    const text = JSON.stringify(data);
    if (text === shown) return;
    const focused = content.contains(document.activeElement) && document.activeElement;
    put(content, draw(data));
    shown = text;
    if (focused?.isConnected) focused.focus({ preventScroll: true });
    else if (focused) focusOn(node, focused.dataset.id);
  }
  function fail(error) {
    if (shown === null) return put(content, failure(error, reload));
    put(stale, outOfDate(error)).hidden = false;
  }
  async function reload() {
    const mine = ++newest;
    clearTimeout(timer);
    if (signal.aborted || (document.hidden && shown !== null)) return;
    let waitMs = everyMs;
    try {
      const began = performance.now();
      const data = await read();
      if (mine !== newest) return;
      waitMs = Math.max(everyMs, 4 * (performance.now() - began)); // a costly list must not keep the bot busy
      stale.hidden = true;
      // A button that is replaced while it is held down would lose its click.
      if (content.querySelector(":is(button, a, input):active")) waitMs = 100;
      else show(data);
    } catch (error) {
      if (mine !== newest || signal.aborted) return;
      fail(error);
      waitMs = POLL_MS;
    }
    timer = setTimeout(reload, waitMs);
  }
  deeds.addEventListener("deed", reload, { signal });
  document.addEventListener("visibilitychange", reload, { signal });
  reload();
  return Object.assign(node, { reload });
}

/**
 * A filter, and below it a live list. `read(query)` asks the bot, and `draw(data, list)` may use `list.more(found)`,
 * which offers the items that were left out, and `list.nothing(…)`, which stands for an empty list.
 */
export function filtered(signal, label, read, draw, everyMs) {
  const input = h("input", { type: "search", maxlength: 200, placeholder: label, "aria-label": label });
  let [limit, typing] = [PAGE_SIZE, 0];
  const showMore = () => {
    limit += PAGE_SIZE;
    return board.reload();
  };
  const tooMany = t("There are more. Use the filter to find them.", "还有更多，请用筛选来查找。");
  const list = {
    more: (found) =>
      found.more &&
      (limit < MAX_LISTED ? buttons(press("more", t("Show more", "显示更多"), showMore)) : h("p.hint", tooMany)),
    nothing: (title, hint) =>
      input.value.trim()
        ? empty(t("Nothing matches", "没有匹配项"), t("Try another name or word.", "请换个名字或词试试。"))
        : empty(title, hint),
  };
  async function readList() {
    const words = input.value;
    return { ...(await read(new URLSearchParams({ words, limit }))), words };
  }
  const board = live(signal, readList, (data) => draw(data, list), everyMs);
  input.addEventListener("input", () => {
    limit = PAGE_SIZE;
    clearTimeout(typing);
    typing = setTimeout(board.reload, TYPING_MS);
  });
  return Object.assign(h("div.stack", input, board), { reload: board.reload });
}

/** Buttons of which one is pressed. `choices` are pairs of a value and its label. */
export function choice(label, choices, chosen, choose) {
  const option = ([value, text]) =>
    h(
      "button",
      { type: "button", "aria-pressed": `${value === chosen}`, "data-id": `${label} ${value}`, onclick },
      text,
    );
  const options = choices.map(option);
  function onclick({ currentTarget }) {
    for (const each of options) each.ariaPressed = `${each === currentTarget}`;
    choose(choices[options.indexOf(currentTarget)][0]);
  }
  return h("div.choice", { role: "group", "aria-label": label }, options);
}

export const sharedByGroup = (group) =>
  group &&
  h(
    "p.notice",
    t(
      `What you set here holds for the whole group “${group}”, in all its topics.`,
      `这里的设置适用于整个群“${group}”及其所有话题。`,
    ),
  );
