"""The model's tools for setting, listing and cancelling reminders."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from pydantic import Field

from bot import Context, Result, StoredPrompt, ToolError, tool
from bot.features.reminders import actions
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
_SAYS_CANCELLED = (
    r"I(?:'ve| have) (?:cancell?ed|removed|deleted|dropped) [^.!]{0,60}reminder"
    r"|(?:the |your )?(?:\w+ )?reminder[^.!]{0,60} has been (?:cancell?ed|removed|deleted)"
    r"|我?已经?(?:[为帮][你您])?(?:取消|删除)[^。！]{0,30}提醒|提醒已(?:取消|删除)"
)
_VAGUE = {"a", "about", "for", "my", "of", "reminder", "the", "to"}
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
) -> Result:
    """Set a new reminder. Call this whenever the person wants to be reminded, woken or told of something later."""

    def schedule(now: datetime) -> Schedule:
        # Some models fill in every parameter, with blanks for those that they do not mean.
        if sum(map(bool, (when, in_seconds, at, cron))) != 1:
            raise ToolError('No reminder was set. Give the time once, as when: "tomorrow 9:00", say.')
        if in_seconds:
            return Schedule(to_ms(now) + in_seconds * 1000)
        return by_cron(cron, now) if cron else parse(when or at or "", now)

    def plan() -> Reminder:
        now = ctx.now()
        reminder = actions.draft(ctx, text, schedule(now), to_ms(now), run_agent)
        _refuse_chaining(ctx, reminder)
        return reminder

    try:
        confirmation, with_advice = await actions.set_once(ctx, plan)
    except Doubt as doubt:
        raise ToolError(f"No reminder was set. {doubt.say('en', _FOR_THE_MODEL)}") from None
    return Result(confirmation, with_advice)  # a model that saw the advice would give it a second time


def _refuse_chaining(ctx: Context, reminder: Reminder) -> None:
    """Let only a person's message lead to further turns, so that no chain of reminders and tasks feeds itself."""
    if any(item.source == SOURCE or item.idle_only for item in ctx.inputs):
        raise ToolError("A scheduled turn cannot set reminders. Just answer: your answer is what the user gets now.")
    asked = any(item.source == "user" for item in ctx.inputs)
    if not asked and (reminder.run_agent or reminder.schedule.repeats):
        raise ToolError("Only a user's own message can set a repeating or run_agent reminder. Ask them first.")


@tool(name="reminders", level="always", resumable=True, claims=_SAYS_CANCELLED, asked_by=_ASKS_TO_CANCEL)
async def manage(
    ctx: Context,
    cancel: Annotated[str, "A word from the text of the one to cancel. Leave out to list them"] = "",
) -> Result:
    """For reminders that are already set: cancel or remove one, or list them to see what is due and when."""
    waiting = await actions.visible(ctx)
    listing = actions.lines(ctx, waiting) or "No reminders are waiting."
    sources = _sources(ctx, waiting[: actions.MAX_LISTED])
    if (wanted := cancel.strip().removeprefix("#")) in ("", "0"):
        return Result(listing, sources=sources)
    if re.fullmatch(r"[0-9]{1,18}", wanted):
        if not await ctx.host.store.read(actions.numbered, ctx, number := int(wanted)):
            raise ToolError(f"Nothing was cancelled: there is no reminder {number} here.\n{listing}", sources=sources)
    else:
        words = set(re.findall(r"\w+", wanted.casefold())) - _VAGUE
        matching = [each for each in waiting if words and all(word in each.text.casefold() for word in words)]
        if len(matching) != 1:
            raise ToolError(
                f"Nothing was cancelled. Call again with the number of the right one:\n{listing}", sources=sources
            )
        number = actions.number_of(matching[0])
    sources = _sources(ctx, [await actions.find_any(ctx, number)])
    confirmation = await actions.cancel(ctx, number)
    return Result(confirmation, confirmation, sources=sources)


def _sources(ctx: Context, listed: Sequence[Reminder | Standing]) -> tuple[int, ...]:
    """The turns that set them. This turn stands in for a command, so that an erasure leaves that one's line."""
    turns = [reminder.turn or ctx.turn for reminder in listed] if any(each.turn for each in listed) else []
    return tuple(dict.fromkeys(filter(None, turns)))
