// Runs first in every HTML plugin. The console, which holds the token, makes the calls on the page's behalf.
(() => {
  const ask = (kind, body) =>
    new Promise((resolve, reject) => {
      if (parent === window) throw new Error("Open this plugin from the console's Plugins page.");
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = ({ data }) => ("error" in data ? reject(new Error(data.error)) : resolve(data.result));
      parent.postMessage({ kind, body }, new URL(location.href).origin, [port2]);
    });

  const chat = async (prompt, style) => (await ask("chat", { prompt, style })).answer;

  async function call(service, path, { method, body } = {}) {
    const { status, text, json } = await ask("call", { service, path, method, body });
    return { status, body: json && text ? JSON.parse(text) : text };
  }

  const given = new URLSearchParams(location.search);
  const showTheme = (theme) => theme && (document.documentElement.dataset.theme = theme);
  showTheme(given.get("theme"));
  addEventListener("message", ({ source, data }) => source === parent && showTheme(data?.cardloopTheme));

  window.platform = { ai: { chat }, api: { call }, language: given.get("language") ?? "en" };
})();
