"""The model's tools for setting, listing, changing and cancelling reminders."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated

from pydantic import Field

from bot import Context, Result, StoredPrompt, ToolError, tool
from bot.builtin.timezone import adopt_zone
from bot.features.reminders import actions, edits, members
from bot.features.reminders.firing import SOURCE
from bot.features.reminders.schedules import Schedule
from bot.features.reminders.standing import Standing
from bot.features.reminders.store import Reminder
from bot.features.reminders.when import doubts, parse
from bot.features.reminders.when.doubts import Doubt
from bot.features.reminders.when.resolve import by_cron
from bot.kit.times import to_ms

# With only one "remind me in", the embedded model takes that commonest form for small talk.
_EXAMPLES = [
    ("remind me in 5 minutes to drink water", {"when": "in 5 minutes", "text": "drink water"}),
    ("remind me to pay the rent tomorrow at 6pm", {"when": "tomorrow at 6pm", "text": "pay the rent"}),
    ("remind me in 3 hours to call Mum", {"when": "in 3 hours", "text": "call Mum"}),
    ("set a reminder for every Friday at 4pm to go swimming", {"when": "every Friday at 4pm", "text": "go swimming"}),
]
# The person's versions of these tell them which command to type.
_FOR_THE_MODEL = {
    doubts.UNREAD: 'That time cannot be read. Call again with it in plain English, like "tomorrow 9:00", or ISO 8601.',
    doubts.UNCLEAR: "“{words}” cannot be read as part of a time. Call again with only the time as when, put simply.",
    doubts.PAST: "{time} has passed: it is {now} in {zone}. Call again with a later time, or ask which they mean.",
    doubts.WHICH_HALF: "That could be {morning} or {evening}. Call again with the one they mean, or ask them.",
    doubts.WHICH_DAY: "That could be {first} or {second}. Ask them which they mean.",
    doubts.WHICH_ORDER: "{words} could be {first} or {second}. Ask them which they mean.",
    doubts.NO_HOUR: "It needs a time of day, such as 9:00. Ask them, if they gave none.",
    members.ONLY_IN_GROUPS: "Here you can remind only this person. If it is for them, call again without who.",
    actions.NO_TEXT: "text is empty. Call again with what to remind them of.",
    actions.TOO_MANY: "They have {limit} such reminders waiting, which is the limit. Ask them which to cancel.",
}
_SAYS_SET = (
    r"I(?:'ll| will) (?:make sure to |be sure to )?(?:remind|ping|wake|nudge) you\b(?! that)"
    r"|I(?:'ve| have) (?:set|added|created|noted|scheduled|saved)(?: up)? (?:an?|the|your) (?:\w+ )?(?:reminder|alarm)"
    r"|(?:an? |the |your )?(?:reminder|alarm) (?:has been |is now )?(?:set|added|created|scheduled)\b"
    r"|我(?:会|将)[^。！]{0,30}(?:提醒|叫)[你您]|我?已经?(?:[为帮给][你您])?(?:设置|设好|设定)[^。！]{0,30}提醒|提醒已设"
)
_ASKS_TO_SET = (
    r"remind|alarm|timer|forget|\b(?:wake|ping|nudge|poke|buzz|alert|tell|let|give|message|text) (?:me|us)\b"
    r"|\b(?:in|at|every) \w|tomorrow|tonight|提醒|[叫喊]我|闹钟|别忘|分钟|小时|点"
)
_ASKS_TO_CANCEL = r"cancel|delete|remove|drop|scrap|forget|stop|never ?mind|\bno\b|n't|\boff\b|取消|删|不[用要]|算了"
_ASKS_TO_MOVE = r"\b(?:move|change|push|postpone|reschedule|shift|make it)\b|改|挪|推迟|提前"
_SAYS_MOVED = (
    r"I(?:'ve| have) (?:moved|changed|rescheduled|updated) [^.!]{0,60}reminder"
    r"|(?:the |your )?(?:\w+ )?reminder[^.!]{0,60} has been (?:moved|changed|rescheduled|updated)|提醒已(?:改|修改)"
)
_SAYS_CANCELLED = (
    r"I(?:'ve| have) (?:cancell?ed|removed|deleted|dropped) [^.!]{0,60}reminder"
    r"|(?:the |your )?(?:\w+ )?reminder[^.!]{0,60} has been (?:cancell?ed|removed|deleted)"
    r"|我?已经?(?:[为帮][你您])?(?:取消|删除)[^。！]{0,30}提醒|提醒已(?:取消|删除)"
)
Phrase = Annotated[str, Field(max_length=120)]


@tool(
    level="always",
    resumable=True,
    examples=_EXAMPLES,
    advanced=("in_seconds", "at", "cron"),
    sends=lambda _, arguments: arguments["run_agent"] and StoredPrompt(arguments["text"]),
    claims=_SAYS_SET,
    asked_by=_ASKS_TO_SET,
)
async def remind(
    ctx: Context,
    text: Annotated[str, "What to remind them of, copied from their message without the time. Do not translate it"],
    when: Annotated[
        Phrase | None,
        'The time, copied from their message: "in 2 hours", "Friday 5pm", "every day 8am", "下周三下午3点"',
    ] = None,
    in_seconds: Annotated[int | None, "Instead of when: this many seconds from now"] = None,
    at: Annotated[Phrase | None, "Instead of when: an ISO 8601 time, in the person's zone if it names none"] = None,
    cron: Annotated[str | None, "Instead of when: five cron fields, in the person's zone"] = None,
    run_agent: Annotated[bool, "Only for a job that you must do then, such as a daily report"] = False,
    who: Annotated[Phrase | None, "Only to remind another member of this group: their @name"] = None,
    zone: Annotated[Phrase | None, "Only if they say where they are: that city"] = None,
) -> Result:
    """Set a new reminder. Call this whenever the person wants to be reminded, woken or told of something later."""

    def schedule(now: datetime) -> Schedule:
        # Some models fill in every parameter, with blanks for those that they do not mean.
        if sum(map(bool, (when, in_seconds, at, cron))) != 1:
            raise ToolError('No reminder was set. Give the time once, as when: "tomorrow 9:00", say.')
        if in_seconds:
            return Schedule(to_ms(now) + in_seconds * 1000)
        return by_cron(cron, now) if cron else parse(when or at or "", now, text)

    def plan() -> Reminder:
        now = ctx.now()
        reminder = actions.draft(ctx, text, schedule(now), to_ms(now), run_agent)
        _refuse_chaining(ctx, reminder)
        if recipient and run_agent:
            raise ToolError("No reminder was set. One for another member is plain text: call again without run_agent.")
        return replace(reminder, recipient=recipient)

    ctx, new_zone = await adopt_zone(ctx, zone or "")
    try:
        recipient = await ctx.host.store.read(members.find, ctx, who or "")
        confirmation, with_advice = await actions.set_once(ctx, plan)
    except Doubt as doubt:
        raise ToolError(f"No reminder was set. {doubt.say('en', _FOR_THE_MODEL)}\n{new_zone}".strip()) from None
    # A model that saw the advice would give it a second time.
    return Result(f"{confirmation}\n{new_zone}".strip(), f"{with_advice}\n{new_zone}".strip())


def _refuse_chaining(ctx: Context, reminder: Reminder) -> None:
    """Let only a person's message lead to further turns, so that no chain of reminders and tasks feeds itself."""
    if any(item.source == SOURCE or item.idle_only for item in ctx.inputs):
        raise ToolError("A scheduled turn cannot set reminders. Just answer: your answer is what the user gets now.")
    asked = any(item.source == "user" for item in ctx.inputs)
    if not asked and (reminder.run_agent or reminder.schedule.repeats):
        raise ToolError("Only a user's own message can set a repeating or run_agent reminder. Ask them first.")


@tool(
    name="reminders",
    level="always",
    resumable=True,
    sends=lambda _, arguments: bool(arguments["edit"] and arguments["text"]) and StoredPrompt(arguments["text"]),
    claims=f"{_SAYS_CANCELLED}|{_SAYS_MOVED}",
    asked_by=f"{_ASKS_TO_CANCEL}|{_ASKS_TO_MOVE}",
)
async def manage(
    ctx: Context,
    cancel: Annotated[str, "A word from the text of the one to cancel"] = "",
    edit: Annotated[str, "A word from the text of the one to move or reword"] = "",
    when: Annotated[Phrase, "With edit: the new time, as they said it"] = "",
    text: Annotated[str, "With edit: only to replace its text"] = "",
) -> Result:
    """For reminders and watches that are already set: cancel one, move one, or with no arguments list them."""
    ctx, _ = await adopt_zone(ctx, "")
    cancel, edit = (each.strip().removeprefix("#") for each in (cancel, edit))
    cancel, edit = ("" if each == "0" else each for each in (cancel, edit))
    waiting = await actions.visible(ctx)
    if edit or when:
        if cancel or not edit or not (when or text):
            raise ToolError("Nothing was changed. Give either cancel alone, or edit with the new when or text.")
        return await _edit(ctx, waiting, edit, when, text)
    if not cancel:
        return Result(_listing(ctx, waiting), sources=_sources(ctx, waiting[: actions.MAX_LISTED]))
    number = await _which(ctx, waiting, cancel, "Nothing was cancelled")
    sources = _sources(ctx, [await actions.find_any(ctx, number)])
    confirmation = await actions.cancel(ctx, number)
    return Result(confirmation, confirmation, sources=sources)


async def _edit(ctx: Context, waiting: list[Reminder | Standing], wanted: str, when: str, text: str) -> Result:
    if ctx.is_unattended:
        raise ToolError("Only a user's own message can change a reminder. Ask them first.")
    before = await edits.made_already(ctx)
    reminder = before or await actions.find(ctx, await _which(ctx, waiting, wanted, "Nothing was changed"))
    # A model that repeats the name, or the listing's shortened text, does not mean to replace a long prompt with it.
    echoes = wanted, reminder.excerpt(80), reminder.subject(ctx.language, 80), reminder.subject(ctx.language, 200)
    if when and text.strip().rstrip("….").casefold() in (each.rstrip("….").casefold() for each in echoes):
        text = ""
    try:
        confirmation = await edits.edit(ctx, reminder.id, when, text, to_ms(ctx.now()))
    except Doubt as doubt:
        raise ToolError(f"Nothing was changed. {doubt.say('en', _FOR_THE_MODEL)}") from None
    return Result(confirmation, confirmation, sources=_sources(ctx, [reminder]))


async def _which(ctx: Context, waiting: list[Reminder | Standing], wanted: str, outcome: str) -> int:
    """The number of the one that the model names by a number or by words."""
    if re.fullmatch(r"[0-9]{1,18}", wanted):
        if await ctx.host.store.read(actions.numbered, ctx, int(wanted)):
            return int(wanted)
        problem = f"{outcome}: there is no reminder {int(wanted)} here."
    elif len(matching := actions.matching(waiting, wanted)) == 1:
        return actions.number_of(matching[0])
    else:
        problem = f"{outcome}. Call again with the number of the right one:"
    raise ToolError(f"{problem}\n{_listing(ctx, waiting)}", sources=_sources(ctx, waiting[: actions.MAX_LISTED]))


def _listing(ctx: Context, waiting: list[Reminder | Standing]) -> str:
    return actions.lines(ctx, waiting) or "No reminders are waiting."


def _sources(ctx: Context, listed: Sequence[Reminder | Standing]) -> tuple[int, ...]:
    """The turns that set them. This turn stands in for a command, so that an erasure leaves that one's line."""
    turns = [reminder.turn or ctx.turn for reminder in listed] if any(each.turn for each in listed) else []
    return tuple(dict.fromkeys(filter(None, turns)))
