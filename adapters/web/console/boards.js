// The boards: pages about the whole bot, and tabs about one conversation. Each names the feature that serves it.

import { cards } from "./cards.js";
import { instructions } from "./instructions.js";
import { people } from "./people.js";
import { plugins } from "./plugins.js";
import { profile } from "./profile.js";
import { reminders } from "./reminders.js";
import { search } from "./search.js";
import { skills } from "./skills.js";
import { tasks } from "./tasks.js";
import { undelivered } from "./undelivered.js";
import { usage } from "./usage.js";
import { t } from "./words.js";

export const PAGES = {
  tasks: [t("Tasks", "任务"), tasks, "tasks"],
  reminders: [t("Reminders", "提醒"), reminders, "reminders"],
  people: [t("People", "用户"), people, "admission"],
  usage: [t("Usage", "用量"), usage, "budget"],
  undelivered: [t("Undelivered", "未送达"), undelivered, "operations"],
  plugins: [t("Plugins", "插件"), plugins, "html_plugins"],
};

export const TABS = {
  cards: [t("Cards", "卡片"), cards, "compaction"],
  search: [t("Search", "搜索"), search, "recall"],
  profile: [t("Profile", "画像"), profile, "profile"],
  instructions: [t("Instructions", "指示"), instructions, "instructions"],
  skills: [t("Skills", "技能"), skills, "skills"],
};
