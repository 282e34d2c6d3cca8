// A conversation's skills, each with a switch and a pin.

import { api } from "./api.js";
import { empty, h, toast } from "./dom.js";
import { ask, at, buttons, live, pill, post, press, sharedByGroup } from "./parts.js";
import { language, t } from "./words.js";

export function skills(conversation, signal) {
  function row({ name, description, choice: was }) {
    const choose = (choice) => post(at(conversation, "skills"), { name, choice, was });
    const isPinned = was === "pinned";
    const dropPin = () =>
      ask({
        title: t(`Switch ${name} off?`, `停用 ${name}？`),
        content: h(
          "p.hint",
          t("It is pinned, and switching it off drops the pin.", "它已被固定，停用后固定也会取消。"),
        ),
        yes: t("Switch off", "停用"),
        run: () => choose("off"),
      });
    function onclick(click) {
      if (isPinned || click.detail > 1) click.preventDefault();
      if (click.detail > 1) return;
      (isPinned ? dropPin() : choose(click.target.checked ? "on" : "off")).catch((error) => {
        click.target.checked = was !== "off";
        toast(error);
      });
    }
    const checked = was !== "off";
    const label = isPinned ? t("Unpin", "取消固定") : t("Pin", "固定");
    return h(
      "li.compact",
      h(
        "div",
        h(
          "p.meta",
          h("b", name),
          isPinned && pill("good", t("Pinned: followed in every turn", "已固定：每一轮都遵循")),
        ),
        h("p.hint", description),
      ),
      buttons(
        checked && press(`pin ${name}`, label, () => choose(isPinned ? "on" : "pinned"), ".plain"),
        h("input.switch", { type: "checkbox", role: "switch", checked, "aria-label": name, "data-id": name, onclick }),
      ),
    );
  }
  const lacking = ({ name, why }) => h("li", h("div", h("p.meta", h("b", name)), h("p.hint", why)));

  function draw({ skills, unusable, group }) {
    if (!skills.length && !unusable.length) {
      return empty(
        t("No skills", "没有技能"),
        t("None is available in this conversation.", "这个会话没有可用的技能。"),
      );
    }
    return [
      sharedByGroup(group),
      skills.length && h("ul.rows", skills.map(row)),
      unusable.length &&
        h("section", h("h2", t("Cannot run here", "无法在这里运行")), h("ul.rows", unusable.map(lacking))),
    ];
  }
  return live(signal, () => api(at(conversation, `skills?language=${language}`), undefined, signal), draw);
}
