// The board of who may use the bot: people and groups that wait, that are in, and that are shut out.

import { api } from "./api.js";
import { h } from "./dom.js";
import { ask, buttons, filtered, heading, pill, post, press, tell, when } from "./parts.js";
import { t } from "./words.js";

const SECTIONS = {
  waiting: [
    t("Waiting to be let in", "等待批准"),
    t(
      "Anyone can choose any name. If in doubt, ask them for their code.",
      "名字可以随意设置。如有疑问，请向对方核对配对码。",
    ),
  ],
  owner: [t("Owners", "主人")],
  allowed: [t("Let in", "已获准")],
  member: [
    t("In through a group", "通过群使用"),
    t("They wrote there lately, and may use the bot only in groups.", "他们最近在群里发过言，只能在群里使用机器人。"),
  ],
  guest: [t("Guests", "访客"), t("The bot is open to everyone.", "机器人对所有人开放。")],
  outside: [t("Not let in", "未获准")],
  revoked: [t("Shut out", "已禁止")],
};

const named = (who) => [
  h("p.words", h("b", h("bdi", who.name))),
  h(
    "p.meta",
    who.is_group && pill("idle", t("Group", "群")),
    who.name !== who.address && h("code", who.address),
    who.by && h("bdi", who.by),
    who.code && h("span", t("Code ", "配对码 "), h("code", who.code)),
    who.expires && h("span", t("until ", "有效至 "), when(who.expires)),
  ),
];

async function decide(deed, who, question, consequence, yes) {
  let said;
  const isDone = await ask({
    title: question,
    content: [h("div.quoted", named(who)), h("p.hint", consequence)],
    yes,
    isSafe: deed === "allow",
    run: async () => (said = await post(`people/${deed}`, { address: who.address })),
  });
  if (isDone) tell(said.message);
  return isDone;
}

const letIn = (who) =>
  decide(
    "allow",
    who,
    t("Let them use the bot?", "允许对方使用机器人？"),
    who.is_group
      ? t("Everyone in the group can then use it there, at your cost.", "群里的所有人都能在群里使用，费用由你承担。")
      : t("They can then use it in private, at your cost.", "对方可以私聊使用，费用由你承担。"),
    t("Let in", "允许"),
  );

const shutOut = (who) =>
  decide(
    "revoke",
    who,
    t("Shut them out?", "禁止对方使用？"),
    t(
      "Their answers, jobs, scheduled prompts and watches end for good. You can let them in again later.",
      "对方的回答、任务、定时提示和监视都会永久结束。以后可以重新允许。",
    ),
    t("Shut out", "禁止"),
  );

function row(who) {
  const { standing, address } = who;
  const mayEnter = !["owner", "allowed"].includes(standing);
  const mayLeave = !["owner", "revoked"].includes(standing);
  const leave = ["waiting", "outside"].includes(standing) ? t("Refuse", "拒绝") : t("Revoke", "撤销权限");
  return h(
    "li.compact",
    h("div", named(who)),
    standing !== "owner" &&
      buttons(
        mayEnter && press(`allow ${address}`, t("Let in", "允许"), () => letIn(who), who.code ? ".primary" : ""),
        mayLeave && press(`revoke ${address}`, leave, () => shutOut(who)),
      ),
  );
}

function draw(found, list) {
  if (!found.items.length) {
    return list.nothing(
      t("Nobody yet", "还没有人"),
      t(
        "People and groups show here once they write to the bot on a platform.",
        "有人或群在平台上联系机器人后，会显示在这里。",
      ),
    );
  }
  const section = ([standing, [title, hint]]) => {
    const listed = found.items.filter((who) => who.standing === standing);
    return (
      listed.length &&
      h("section", heading(title, listed.length), hint && h("p.hint", hint), h("ul.rows", listed.map(row)))
    );
  };
  return [Object.entries(SECTIONS).map(section), list.more(found)];
}

function byAddress() {
  const label = t("Address or pairing code", "地址或配对码");
  const input = h("input", { required: true, maxlength: 300, placeholder: "telegram:12345", "aria-label": label });
  const typed = (decision) => async () => {
    const address = (input.value = input.value.trim());
    if (input.reportValidity() && (await decision({ name: address, address }))) input.value = "";
  };
  const allow = press("allow typed", t("Let in", "允许"), typed(letIn));
  function onsubmit(event) {
    event.preventDefault();
    allow.click();
  }
  return h(
    "section",
    h("h2", t("Somebody else", "其他人")),
    h("p.hint", label),
    h("form.inline", { onsubmit }, input, allow, press("revoke typed", t("Revoke", "撤销权限"), typed(shutOut))),
  );
}

export const people = (signal) => [
  filtered(
    signal,
    t("Filter by name or address", "按名字或地址筛选"),
    (query) => api(`people?${query}`, undefined, signal),
    draw,
  ),
  byAddress(),
];
