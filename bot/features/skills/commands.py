"""/skills and /skill."""

from functools import partial
from typing import TYPE_CHECKING

from bot import Button, Command, Context, Outgoing, Refused, Tx, Words
from bot.features.skills import finding
from bot.features.skills.choices import AvailableSkills
from bot.features.skills.config import NAME
from bot.kit.text import clip

if TYPE_CHECKING:
    from bot.features.skills.feature import Skills

PAGE_SIZE = 12
MAX_BUTTON_BYTES = 64
MARKS = {"on": "✅", "off": "⬜", "pinned": "📌"}
NOW = {
    "on": Words("{name} is on.", "已启用 {name}。"),
    "off": Words("{name} is off.", "已停用 {name}。"),
    "pinned": Words("{name} is pinned: I follow it in every turn.", "已固定 {name}：每一轮都会遵循它。"),
}
HEADING = Words("Skills in this chat:", "本会话的技能：")
NO_SKILLS = Words("No skills are available here.", "这里没有可用的技能。")
NONE_FOUND = Words("No skill matches. Try other words.", "没有匹配的技能。请换些关键词，或试试英文。")
PAGE = Words("Page {number} of {pages}. /skills {next} shows another.", "第 {number}/{pages} 页。/skills {next} 翻页。")
USAGE = Words(
    "/skills enable, disable, pin or unpin NAME changes one; /skills find WORDS searches; "
    "/skill NAME REQUEST runs one.",
    "/skills enable、disable、pin 或 unpin 加名称可以更改；/skills find 关键词 可以搜索；/skill 名称 请求 可以运行。",
)
NOT_ENABLED = Words(
    "{name} is off in this chat. /skills enable {name} turns it on; in a group, an admin must send that.",
    "{name} 在本会话未启用。发送 /skills enable {name} 启用（群里需由管理员发送）。",
)
MODEL_ONLY = Words(
    "{name} is not run by command: I use it when it fits.", "{name} 不能用命令运行，我会在合适时使用它。"
)
STARTED = Words("Running {name}…", "正在运行 {name}…")
_VERBS = {
    "on": "enable",
    "启用": "enable",
    "off": "disable",
    "停用": "disable",
    "禁用": "disable",
    "search": "find",
    "搜索": "find",
}


def create(skills: "Skills") -> list[Command]:
    return [
        Command(
            "skills",
            Words("List or switch skills", "查看或开关技能"),
            partial(_skills, skills),
            "[enable|disable|pin NAME]",
        ),
        Command("skill", Words("Run a skill", "运行技能"), partial(_skill, skills), "NAME [REQUEST]"),
    ]


async def _skills(skills: "Skills", ctx: Context, arguments: str) -> str | Outgoing:
    await skills.rescan()
    first, *rest = arguments.lower().split() or ["1"]
    match _VERBS.get(first, first), " ".join(rest):
        case "list", "":
            return await _menu(skills, ctx, 1)
        case number, "" if number.isdecimal() and len(number) < 6:
            return await _menu(skills, ctx, int(number))
        case "enable" | "disable" | "pin" | "unpin" as verb, name if name:
            return await _change(skills, ctx, verb, name)
        case "find", words if words:
            return await _find(skills, ctx, words)
        case "drafts", "":
            return await skills.drafts.show_next(ctx)
        case "accept" | "discard" as verb, draft_id:
            return await skills.drafts.decide(ctx, draft_id, verb == "accept")
        case _:
            raise Refused(ctx.say(USAGE))


async def _change(skills: "Skills", ctx: Context, verb: str, typed: str) -> str | Outgoing:
    name = skills.find(ctx, typed).name
    if verb in ("pin", "unpin"):
        await skills.pin(ctx, name, verb == "pin")
    else:
        await skills.enable(ctx, name, verb == "enable")
    available = await skills.shelf(ctx)
    if ctx.inputs[0].pressed:
        return await _menu(skills, ctx, list(available.skills).index(name) // PAGE_SIZE + 1)
    return ctx.say(NOW[available.choices[name]], name=name)


async def _find(skills: "Skills", ctx: Context, words: str) -> str:
    available = await skills.shelf(ctx)
    unusable = [skill for name, skill in skills.library.catalogue.skills.items() if name in available.unusable]
    found = finding.search([*available.skills.values(), *unusable], words)[:PAGE_SIZE]
    return "\n".join(_line(ctx, available, skill.name) for skill in found) or ctx.say(NONE_FOUND)


def _line(ctx: Context, available: AvailableSkills, name: str) -> str:
    if needs := available.unusable.get(name):
        return f"⛔ {name} — {needs.explain(ctx.conversation.settings.language)}"
    return f"{MARKS[available.choices[name]]} {name} — {clip(available.skills[name].description, 80)}"


async def _menu(skills: "Skills", ctx: Context, number: int) -> Outgoing:
    available = await skills.shelf(ctx)
    names = [*available.skills, *available.unusable]
    pages = max(1, -(-len(names) // PAGE_SIZE))
    number = min(max(number, 1), pages)
    lines, buttons = [ctx.say(HEADING if names else NO_SKILLS)], []
    for name in names[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]:
        lines.append(_line(ctx, available, name))
        if not (choice := available.choices.get(name)):
            continue
        label, verb = f"{MARKS[choice]} {name}", "enable" if choice == "off" else "disable"
        if len(f"/skills disable {name}".encode()) <= MAX_BUTTON_BYTES:
            buttons.append(Button(label=label, command=f"/skills {verb} {name}"))
    rows = [tuple(buttons[start : start + 2]) for start in range(0, len(buttons), 2)]
    lines += ["", ctx.say(USAGE)]
    if pages > 1:
        previous, following = (number - 2) % pages + 1, number % pages + 1
        lines.append(ctx.say(PAGE, number=number, pages=pages, next=following))
        rows.append(
            (Button(label="◀", command=f"/skills {previous}"), Button(label="▶", command=f"/skills {following}"))
        )
    pressed = ctx.inputs[0].message_id if ctx.inputs[0].pressed else None
    return Outgoing(text="\n".join([*lines, *await skills.status(ctx)]), buttons=tuple(rows), edits=pressed)


async def _skill(skills: "Skills", ctx: Context, arguments: str) -> str | Outgoing:
    await skills.rescan()
    if not arguments:
        return await _menu(skills, ctx, 1)
    name, *request = arguments.split(maxsplit=1)
    skill, typed = skills.find(ctx, name), ctx.inputs[0]
    skills.require_usable(ctx, available := await skills.shelf(ctx), skill)
    if available.choices[skill.name] == "off":
        raise Refused(ctx.say(NOT_ENABLED, name=skill.name))
    if not skill.user_invocable:
        raise Refused(ctx.say(MODEL_ONLY, name=skill.name))
    text = ctx.host.prompts.get("skill-request.md", name=skill.name, request="".join(request)).strip()
    item = typed.model_copy(update={"text": text, "role": ctx.role, "metadata": {"skill": skill.name}})

    def wake_once(tx: Tx) -> None:
        """Queue the request, unless this command did so before a crash."""
        if tx.state(NAME, ctx.conversation.id).get("started") != (mark := f"{ctx.id}@{typed.time}"):
            tx.state(NAME, ctx.conversation.id).set("started", mark)
            tx.wake(ctx.conversation.id, item)

    await ctx.host.store.write(wake_once)
    return ctx.say(STARTED, name=skill.name)
