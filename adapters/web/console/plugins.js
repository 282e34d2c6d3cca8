// HTML plugins: the list, the drafts that wait to be installed, and the console's end of the bridge.

import { api } from "./api.js";
import { action, drawer, empty, h } from "./dom.js";
import { live, press, whose } from "./parts.js";
import { language, t } from "./words.js";

const MOST_CALLS = 8;
const POLL_MS = 15_000;

function services(plugin) {
  const declared = Object.entries(plugin.services)
    .map(([name, url]) => `${name} (${url})`)
    .join(", ");
  return h(
    "p.hint",
    declared ? t(`May call: ${declared}`, `可调用：${declared}`) : t("Calls no local service", "不调用本地服务"),
  );
}

function review(draft) {
  const install = async () => {
    await api(`conversations/${draft.conversation_id}/plugins/${draft.id}/install`, { digest: draft.digest });
    location.hash = `#/plugins/${draft.id}`;
  };
  drawer(
    draft.title,
    h("p", draft.description),
    services(draft),
    draft.replaces &&
      h("p.problem", t(`It replaces the installed page ${draft.id}.`, `它会替换已安装的页面 ${draft.id}。`)),
    h("p", action(t("Install", "安装"), install, ".primary")),
    h("article.original", h("pre", draft.page)),
  );
}

export const plugins = (signal) =>
  live(
    signal,
    () => Promise.all(["plugins", "plugin-drafts"].map((path) => api(path, undefined, signal))),
    draw,
    POLL_MS,
  );

function draw([installed, { drafts }]) {
  const tile = (plugin) =>
    h(
      "li",
      h(
        "a.tile",
        { href: `#/plugins/${encodeURIComponent(plugin.id)}`, "data-id": plugin.id },
        h("b", plugin.title),
        h("p", plugin.description),
        services(plugin),
      ),
    );
  const row = (draft) =>
    h(
      "li",
      h("div", h("b", draft.id), h("p.meta", whose(draft))),
      press(`review ${draft.conversation_id} ${draft.id}`, t("Review", "查看"), async () =>
        review(await api(`conversations/${draft.conversation_id}/plugins/${draft.id}`)),
      ),
    );
  return [
    installed.problems.map((problem) => h("p.problem", problem)),
    installed.plugins.length
      ? h("ul.cards", installed.plugins.map(tile))
      : empty(
          t("No plugins", "没有插件"),
          t("Ask for one with /skill plugin-creator.", "用 /skill plugin-creator 创建一个。"),
        ),
    drafts.length &&
      h(
        "section",
        h("h2", t("Drafts", "草稿")),
        h("p.hint", t("Written in a chat. None runs until you install it.", "在会话中写成，安装之前不会运行。")),
        h("ul.rows", drafts.map(row)),
      ),
  ];
}

export async function pluginPage(id, signal) {
  const plugin = await api(`plugins/${id}`);
  const root = document.documentElement;
  const darkSystem = matchMedia("(prefers-color-scheme: dark)");
  const theme = () => root.dataset.theme ?? (darkSystem.matches ? "dark" : "light");
  const frame = h("iframe.plugin", {
    sandbox: "allow-scripts allow-forms",
    src: `..${plugin.url}?${new URLSearchParams({ theme: theme(), language })}`,
    title: plugin.title,
  });
  let running = 0;

  // The frame says only which of the two calls it wants. Which plugin is asking is decided here.
  async function relay({ source, data, ports: [port] }) {
    if (source !== frame.contentWindow || !port || !["chat", "call"].includes(data?.kind)) return;
    try {
      if (++running > MOST_CALLS) throw new Error(`At most ${MOST_CALLS} calls may run at once. Wait for one to end.`);
      port.postMessage({ result: await api(`plugins/${id}/${data.kind}`, { ...data.body }, signal) });
    } catch (error) {
      port.postMessage({ error: error.message });
    } finally {
      running--;
    }
  }
  window.addEventListener("message", relay, { signal });

  const passTheme = () => frame.contentWindow?.postMessage({ cardloopTheme: theme() }, "*"); // its origin is opaque
  const themes = new MutationObserver(passTheme);
  themes.observe(root, { attributeFilter: ["data-theme"] });
  signal.addEventListener("abort", () => themes.disconnect());
  darkSystem.addEventListener("change", passTheme, { signal });
  return { title: plugin.title, content: frame };
}
