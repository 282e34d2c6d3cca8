"""/remind and /reminders, which the buttons use too."""

import re
import unicodedata

from bot import Context, Outgoing, Refused, Words, command
from bot.features.reminders import actions, when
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
    "/reminders lists them. With a reminder's number: /reminders cancel 7, /reminders snooze 7 1h, /reminders done 7.",
    "/reminders 列出所有提醒。加上编号可以取消、推迟或完成："
    "/reminders cancel 7、/reminders snooze 7 1小时、/reminders done 7。",
)
DONE = Words("✓ Done: {subject}", "✓ 已完成：{subject}")
SNOOZE_ONCE = Words("A snooze happens once. Give one time, such as 30m.", "推迟只有一次，请写一个时间，例如 30分钟。")

_ACTION = r"(?s)(?:(cancel|delete|remove|取消|删除)|(done|完成)|snooze|推迟)\s*#?([0-9]{1,18})(?:\s+(.+))?"


@command("remind", Words("Set a reminder", "设置提醒"), usage="WHEN TEXT")
async def remind(ctx: Context, arguments: str) -> str:
    if not arguments:
        return ctx.say(HOW_TO_SET)
    if arguments.lower() == "list":
        return await actions.listing(ctx)
    if re.fullmatch(r"(?i)(cancel|delete|remove|取消|删除)\s*#?\d{0,18}", arguments):
        raise Refused(ctx.say(HOW_TO_MANAGE))

    def plan() -> Reminder:
        if len(arguments) > actions.MAX_CHARACTERS + when.MAX_PHRASE_LENGTH:
            raise Doubt(actions.TOO_LONG, limit=actions.MAX_CHARACTERS)
        now = _spoken_at(ctx)
        schedule, text = when.split(arguments, local(now, ctx.zone))
        return actions.draft(ctx, text, schedule, now)

    return await _set(ctx, plan)


@command("reminders", Words("List or cancel reminders", "查看或取消提醒"), usage="[cancel ID]")
async def manage(ctx: Context, arguments: str) -> str | Outgoing:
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
