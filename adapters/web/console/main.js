// Sign-in, the frame around every page, and which page an address shows.

import { api, signIn, signOut, token, watch } from "./api.js";
import { PAGES, TABS as BOARD_TABS } from "./boards.js";
import { chat } from "./chat.js";
import { action, empty, h, icon, iconButton, put, toast } from "./dom.js";
import { pluginPage } from "./plugins.js";
import { language, t } from "./words.js";

const TABS = { chat: [t("Chat", "对话"), chat], ...BOARD_TABS };

const root = document.documentElement;
const brand = () => h("p.brand", h("img", { src: "icon.svg", alt: "" }), "Cardloop");
const page = (content) => h("div.page", content);
const main = h("main", { tabindex: -1 });
const problems = h("p.problem", { role: "status", hidden: true });
const frame = h("div.frame");
let leaving = new AbortController();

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
  const label = t("Filter by address", "按地址筛选");
  const filter = h("input", {
    type: "search",
    maxlength: 200,
    placeholder: label,
    "aria-label": label,
    oninput: follow,
  });
  let watching = new AbortController();
  const complain = (lines) => (put(problems, lines.join(" ")).hidden = !lines.length);
  const entry = ({ id, address, title, preview }) =>
    h(
      "a",
      { href: `#/c/${id}`, title: address },
      h("span.avatar", { "data-platform": address.split(":")[0], "aria-hidden": "true" }, [...title][0].toUpperCase()),
      h("div", h("p", title), h("p.hint", preview)),
    );

  function draw({ conversations, counts, ...bot }) {
    const focused = document.activeElement.closest(".sidebar a")?.hash;
    put(
      pages,
      Object.entries(PAGES).map(([name, [title]]) =>
        h("a", { href: `#/${name}` }, icon(name), title, counts[name] && h("span.badge", `${counts[name]}`)),
      ),
    );
    put(list, conversations.map(entry));
    put(model, bot.model);
    complain(bot.problems);
    markCurrent();
    frame.querySelector(`.sidebar a[href="${focused}"]`)?.focus();
  }
  function follow() {
    watching.abort();
    watching = new AbortController();
    const path = `overview?${new URLSearchParams({ address: filter.value })}`;
    watch(path, watching.signal, draw, (error) => complain([error.message])).catch(toast);
  }
  async function newChat() {
    const session = `chat-${Date.now().toString(36)}`;
    location.hash = `#/c/${(await api("open", { session })).id}`;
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
      Object.entries(TABS).map(([name, [title]]) =>
        h("a", { href: `#/c/${id}/${name}`, "aria-current": name === tab && "page" }, title),
      ),
    );
    const { title, address } = conversation;
    return { title, subtitle: title !== address && address, tabs, content: tab === "chat" ? content : page(content) };
  }
  if (section === "plugins" && id) return pluginPage(encodeURIComponent(decodeURIComponent(id)), signal);
  if (Object.hasOwn(PAGES, section))
    return { title: PAGES[section][0], content: page(await PAGES[section][1](signal)) };
  history.replaceState(null, "", `#/c/${(await api("open", {})).id}`);
  return viewAt(location.hash.split("/"), signal);
}

async function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const failed = (error) => ({
    title: "Cardloop",
    content: empty(t("This page did not load", "页面未能加载"), error.message),
  });
  const { title, subtitle, tabs, content } = await viewAt(location.hash.split("/"), signal).catch(failed);
  if (signal.aborted) return;
  document.title = `${title} · Cardloop`;
  document.querySelector("dialog")?.close();
  const menu = iconButton("menu", t("Menu", "菜单"), () => setMenu(true));
  put(
    main,
    h("header.top", menu, h("div", h("h1", title), subtitle && h("p.hint", subtitle)), tabs),
    problems,
    content,
  );
  markCurrent();
  setMenu(false);
  if (matchMedia("(hover: hover)").matches) main.querySelector("textarea, input[type=search]")?.focus();
}

function showConsole() {
  const skip = h("button.skip", { onclick: () => main.focus() }, t("Skip to the page", "跳到正文"));
  put(document.body, put(frame, skip, sidebar(), h("div.scrim", { onclick: () => setMenu(false) }), main));
  addEventListener("keydown", (event) => event.key === "Escape" && main.inert && setMenu(false));
  addEventListener("resize", () => main.inert && innerWidth > 800 && setMenu(false));
  addEventListener("hashchange", route);
  addEventListener("unhandledrejection", (event) => toast(event.reason));
  route();
}

root.lang = language;
if (localStorage.getItem("theme")) root.dataset.theme = localStorage.getItem("theme");
if (token) showConsole();
else showSignIn();
