"""/remind and /reminders, which the buttons use too."""

import re
import unicodedata
from dataclasses import replace

from bot import Context, Outgoing, Refused, Words, command
from bot.features.reminders import actions, edits, members, when
from bot.features.reminders.store import Reminder
from bot.features.reminders.when.doubts import Doubt
from bot.kit.times import local

CLOCKS_DIFFER_MS = 30_000
SNOOZE = "10m"

HOW_TO_SET = Words(
    "The time, then the text:\n/remind 10m tea\n/remind tomorrow 9:00 call Bo\n/remind every weekday 9:30 standup",
    "先写时间，再写内容：\n/remind 半小时后 喝茶\n/remind 明天早上9点 开会\n/remind 每周一 10:00 写周报",
)
HOW_TO_MANAGE = Words(
    "/reminders lists them. With a reminder's number: /reminders cancel 7, /reminders snooze 7 1h, /reminders done 7, "
    "/reminders move 7 10:00, /reminders text 7 call Bo.",
    "/reminders 列出所有提醒。加上编号可以取消、推迟或完成："
    "/reminders cancel 7、/reminders snooze 7 1小时、/reminders done 7。"
    "修改时间或内容：/reminders move 7 10:00、/reminders text 7 开会。",
)
DONE = Words("✓ Done: {subject}", "✓ 已完成：{subject}")
SNOOZE_ONCE = Words("A snooze happens once. Give one time, such as 30m.", "推迟只有一次，请写一个时间，例如 30分钟。")

_ACTION = r"(?s)(?:(cancel|delete|remove|取消|删除)|(done|完成)|snooze|推迟)\s*#?([0-9]{1,18})(?:\s+(.+))?"
_EDIT = r"(?is)(?:(move|改期)|(text|rename|内容)|edit|修改)\s*#?([0-9]{1,18})\s+(.+)"


@command("remind", Words("Set a reminder", "设置提醒"), usage="[@NAME] WHEN TEXT")
async def remind(ctx: Context, arguments: str) -> str:
    if not arguments:
        return ctx.say(HOW_TO_SET)
    if arguments.lower() == "list":
        return await actions.listing(ctx)
    if re.fullmatch(r"(?i)(cancel|delete|remove|取消|删除)\s*#?\d{0,18}", arguments):
        raise Refused(ctx.say(HOW_TO_MANAGE))

    try:
        recipient, arguments = await ctx.host.store.read(members.at_start, ctx, arguments)
    except Doubt as doubt:
        raise Refused(doubt.say(ctx.language)) from None

    def plan() -> Reminder:
        if len(arguments) > actions.MAX_CHARACTERS + when.MAX_PHRASE_LENGTH:
            raise Doubt(actions.TOO_LONG, limit=actions.MAX_CHARACTERS)
        now = _spoken_at(ctx)
        schedule, text = when.split(arguments, local(now, ctx.zone))
        return replace(actions.draft(ctx, text, schedule, now), recipient=recipient)

    return await _set(ctx, plan)


@command("reminders", Words("List, change or cancel reminders", "查看、修改或取消提醒"), usage="[cancel|move|text ID]")
async def manage(ctx: Context, arguments: str) -> str | Outgoing:
    if edit := re.fullmatch(_EDIT, arguments):
        return await _edit(ctx, int(edit[3]), edit[4], is_time=bool(edit[1]), is_text=bool(edit[2]))
    arguments = unicodedata.normalize("NFKC", arguments).lower()
    if arguments in ("", "list"):
        return await actions.listing(ctx)
    action = re.fullmatch(_ACTION, arguments) if len(arguments) <= when.MAX_PHRASE_LENGTH else None
    if not action or (action[4] and (action[1] or action[2])):
        raise Refused(ctx.say(HOW_TO_MANAGE))
    if action[1]:
        return await actions.cancel(ctx, int(action[3]))
    reminder = await actions.find(ctx, int(action[3]))
    text = await (_done(ctx, reminder) if action[2] else _snooze(ctx, reminder, action[4] or SNOOZE))
    return Outgoing(text=text, edits=ctx.inputs[0].message_id if ctx.inputs[0].pressed else None)


async def _edit(ctx: Context, number: int, typed: str, *, is_time: bool, is_text: bool) -> str:
    now = _spoken_at(ctx)
    try:
        time, text = (typed, "") if is_time else ("", typed) if is_text else when.divide(typed)
        return await edits.edit(ctx, number, time, text, now)
    except Doubt as doubt:
        raise Refused(doubt.say(ctx.language)) from None


async def _done(ctx: Context, reminder: Reminder) -> str:
    await ctx.host.store.write(actions.mark_done, reminder)
    return ctx.say(DONE, subject=reminder.subject(ctx.language, actions.MAX_CHARACTERS))


async def _snooze(ctx: Context, reminder: Reminder, until: str) -> str:
    def plan() -> Reminder:
        now = _spoken_at(ctx)
        if (schedule := when.parse(until, local(now, ctx.zone))).repeats:
            raise Doubt(SNOOZE_ONCE)
        return actions.snoozed(ctx, reminder, schedule, now)

    return await _set(ctx, plan)


async def _set(ctx: Context, plan: actions.Plan) -> str:
    try:
        _, with_advice = await actions.set_once(ctx, plan)
        return with_advice
    except Doubt as doubt:
        raise Refused(doubt.say(ctx.language)) from None


def _spoken_at(ctx: Context) -> int:
    """When the command was sent. A platform's clock is not ours, so it counts only for a message that has waited."""
    now, sent = ctx.host.clock.now_ms(), ctx.inputs[0].time
    return sent if now - sent > CLOCKS_DIFFER_MS else now
