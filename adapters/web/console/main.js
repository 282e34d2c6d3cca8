// Sign-in, the frame around every page, and which page an address shows.

import { api, pause, randomId, signIn, signOut, token, watch } from "./api.js";
import { PAGES, TABS as BOARD_TABS } from "./boards.js";
import { chat } from "./chat.js";
import { chatActions } from "./chat-actions.js";
import { action, empty, h, icon, iconButton, put, toast } from "./dom.js";
import { files } from "./files.js";
import { pluginPage } from "./plugins.js";
import { resume } from "./sending.js";
import { language, t } from "./words.js";

const TABS = { chat: [t("Chat", "对话"), chat], files: [t("Files", "文件"), files, "workspace"], ...BOARD_TABS };

const root = document.documentElement;
const brand = () => h("p.brand", h("img", { src: "icon.svg", alt: "" }), "Cardloop");
const page = (content) => h("div.page", content);
const main = h("main", { tabindex: -1 });
const problems = h("p.problem", { role: "status", hidden: true });
const frame = h("div.frame");
const SMALL = matchMedia("(max-width: 800px), (max-height: 500px)");
let leaving = new AbortController();

/** Gives the id of a session's conversation. A new one takes the browser's language and time zone. */
async function open(session) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "";
  return (await api("open", { session, language, zone: /^[\w/+-]{0,64}$/.test(zone) ? zone : "" })).id;
}

/** A web chat in which nothing has been said has only its address for a name. */
const named = ({ title, address, session }) => (session && title === address ? t("New chat", "新对话") : title);

/** The pages or tabs whose feature the bot has. */
const offered = (views, features) =>
  Object.entries(views).filter(([, [, , needs]]) => !needs || features.includes(needs));

function showTitle(title) {
  document.title = `${title} · Cardloop`;
  main.querySelector("h1").textContent = title;
}

/** Brings the open chat's name up to date. One that the list lacks may just have been deleted. */
async function retitle(listed) {
  const id = main.dataset.conversation;
  const chat = listed ?? (id && (await api(`conversations/${id}`)));
  if (chat && id === main.dataset.conversation) showTitle(named(chat));
}

function switchLanguage() {
  localStorage.setItem("language", language === "zh" ? "en" : "zh");
  location.reload();
}

function switchTheme() {
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.setItem("theme", (root.dataset.theme = now === "dark" ? "light" : "dark"));
}

const languageButton = () =>
  h(
    "button.plain.square",
    { type: "button", "aria-label": t("中文", "English"), onclick: switchLanguage },
    t("中", "EN"),
  );

function showSignIn() {
  const label = t("Token", "令牌");
  const secret = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    placeholder: label,
    "aria-label": label,
  });
  const remember = h("input", { type: "checkbox" });
  const problem = h("p.problem", { role: "alert", hidden: true });
  function onsubmit(event) {
    event.preventDefault();
    signIn(secret.value.trim(), remember.checked).then(
      showConsole,
      (error) => (put(problem, error.message).hidden = false),
    );
  }
  const hint = t(
    "Sign in with the value of CARDLOOP_TOKEN, or with the file web-token in the bot's data folder.",
    "请输入 CARDLOOP_TOKEN 的值，或机器人数据目录中 web-token 文件的内容。",
  );
  put(
    document.body,
    h(
      "form.sign-in",
      { onsubmit },
      h("div.spread", brand(), languageButton()),
      h("p.hint", hint),
      secret,
      h("label.hint", remember, t("Remember on this device", "在这台设备上记住")),
      problem,
      h("button.primary", t("Sign in", "登录")),
    ),
  );
  secret.focus();
}

function markCurrent() {
  for (const link of frame.querySelectorAll(".sidebar a")) {
    link.ariaCurrent = `${location.hash}/`.startsWith(`${link.hash}/`) ? "page" : null;
  }
}

function setMenu(open) {
  frame.classList.toggle("open", open);
  main.inert = open;
  (open ? frame.querySelector(".sidebar button") : main).focus();
}

function sidebar() {
  const [pages, list, model] = [
    h("nav"),
    h("nav.conversations", { "aria-label": t("Conversations", "会话") }),
    h("p.hint"),
  ];
  const label = t("Find a chat", "查找会话");
  const filter = h("input", {
    type: "search",
    maxlength: 200,
    placeholder: label,
    "aria-label": label,
    oninput: follow,
  });
  let watching = new AbortController();
  const complain = (lines) => (put(problems, lines.join(" ")).hidden = !lines.length);
  const flag = (kind, label, ...content) =>
    h(`span.flag.${kind}`, { role: "img", "aria-label": label, title: label }, content);
  const entry = (chat) =>
    h(
      "a",
      { href: `#/c/${chat.id}`, title: chat.address },
      h(
        "span.avatar",
        { "data-platform": chat.address.split(":")[0], "aria-hidden": "true" },
        [...named(chat)][0].toUpperCase(),
      ),
      h("div", h("p", named(chat)), h("p.hint", chat.preview)),
      chat.asking && flag("asking", t("An approval is waiting", "有操作等待批准"), icon("shield")),
      chat.unread && flag("unread", t("New message", "有新消息")),
    );

  function draw({ conversations, more, counts, ...bot }) {
    const focused = document.activeElement.closest(".sidebar a")?.hash;
    const badges = { ...counts, reminders: counts.reminders + (counts.watches ?? 0) }; // one board lists both
    put(
      pages,
      offered(PAGES, bot.features).map(([name, [title]]) =>
        h("a", { href: `#/${name}` }, icon(name), title, badges[name] && h("span.badge", `${badges[name]}`)),
      ),
    );
    const none = filter.value
      ? t("No chat has that name.", "没有这个名字的会话。")
      : t("No chats yet.", "还没有会话。");
    const rest = t("There are more. Find them by name.", "还有更多会话，请按名字查找。");
    put(list, conversations.map(entry), (more || !conversations.length) && h("p.hint", more ? rest : none));
    const current = conversations.find(({ id }) => `${id}` === main.dataset.conversation);
    retitle(current).catch(() => {}); // the list says if the bot cannot be reached
    frame.classList.toggle(
      "calling",
      conversations.some((chat) => chat !== current && (chat.asking || chat.unread)),
    );
    put(model, bot.model);
    complain(bot.problems);
    markCurrent();
    frame.querySelector(`.sidebar a[href="${focused}"]`)?.focus();
  }
  async function follow() {
    watching.abort();
    const { signal } = (watching = new AbortController());
    const path = `overview?${new URLSearchParams({ name: filter.value })}`;
    const failed = (error) => void (signal.aborted || complain([error.message]));
    while (!signal.aborted && !(await watch(path, signal, draw, failed).then(() => true, failed))) await pause(2000);
  }
  async function newChat() {
    location.hash = `#/c/${await open(`chat-${randomId().slice(0, 10)}`)}`;
  }
  follow();
  return h(
    "aside.sidebar",
    { onclick: (event) => event.target.closest("a") && setMenu(false) },
    brand(),
    action([icon("plus"), t("New chat", "新对话")], newChat, ".primary"),
    pages,
    filter,
    list,
    h(
      "footer",
      model,
      languageButton(),
      iconButton("theme", t("Light or dark", "浅色或深色"), switchTheme),
      iconButton("leave", t("Sign out", "退出登录"), signOut),
    ),
  );
}

async function viewAt([, section, id, tab = "chat"], signal) {
  if (section === "c" && /^\d+$/.test(id) && Object.hasOwn(TABS, tab)) {
    const conversation = await api(`conversations/${id}`);
    const content = await TABS[tab][1](conversation, signal);
    const tabs = h(
      "nav.tabs",
      offered(TABS, conversation.features).map(([name, [title]]) =>
        h("a", { href: `#/c/${id}/${name}`, "aria-current": name === tab && "page" }, title),
      ),
    );
    const [title, { address, session }] = [named(conversation), conversation];
    const heading = { title, subtitle: !session && title !== address && address, actions: chatActions(conversation) };
    return { ...heading, id, tabs, content: tab === "chat" ? content : page(content) };
  }
  if (section === "plugins" && id) return pluginPage(encodeURIComponent(decodeURIComponent(id)), signal);
  if (Object.hasOwn(PAGES, section))
    return { title: PAGES[section][0], content: page(await PAGES[section][1](signal)) };
  history.replaceState(null, "", `#/c/${await open("main")}`);
  return viewAt(location.hash.split("/"), signal);
}

async function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  function failed(error) {
    const content = empty(t("This page did not load", "页面未能加载"), error.message);
    content.append(action(t("Try again", "重试"), route));
    if (!error.status) setTimeout(() => signal.aborted || route(), 2000); // the bot may be starting again
    return { title: "Cardloop", content };
  }
  const loading = { title: "Cardloop", content: h("p.empty.hint", { role: "status" }, t("Loading…", "加载中…")) };
  const slow = setTimeout(() => signal.aborted || show(loading), 400);
  const view = await viewAt(location.hash.split("/"), signal).catch(failed);
  clearTimeout(slow);
  if (signal.aborted) return;
  show(view);
  if (matchMedia("(hover: hover)").matches) main.querySelector("textarea, input[type=search]")?.focus();
}

function show({ title, subtitle, actions, id = "", tabs, content }) {
  document.querySelector("dialog")?.close();
  const menu = iconButton("menu", t("Menu", "菜单"), () => setMenu(true));
  const heading = h("div.heading", h("div", h("h1"), subtitle && h("p.hint", subtitle)), actions);
  put(main, h("header.top", menu, heading, tabs), problems, content).dataset.conversation = id;
  showTitle(title);
  markCurrent();
  setMenu(false);
  tabs?.querySelector("[aria-current]").scrollIntoView({ block: "nearest", inline: "center" });
}

function showConsole() {
  const skip = h("button.skip", { onclick: () => main.focus() }, t("Skip to the page", "跳到正文"));
  put(document.body, put(frame, skip, sidebar(), h("div.scrim", { onclick: () => setMenu(false) }), main));
  addEventListener("keydown", (event) => event.key === "Escape" && main.inert && setMenu(false));
  SMALL.addEventListener("change", () => main.inert && setMenu(false));
  addEventListener("hashchange", route);
  addEventListener("unhandledrejection", (event) => toast(event.reason));
  resume();
  route();
}

root.lang = language;
if (localStorage.getItem("theme")) root.dataset.theme = localStorage.getItem("theme");
if (token) showConsole();
else showSignIn();
