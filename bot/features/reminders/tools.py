"""The model's tools."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from bot.core.errors import ToolError
from bot.core.host import Context
from bot.core.tool import tool
from bot.features.reminders import book
from bot.features.reminders.firing import SOURCE
from bot.features.reminders.repeats import to_ms
from bot.features.reminders.when import parse
from bot.features.reminders.when.resolve import by_cron
from bot.store.reminders import Reminder, Schedule

# With only one "remind me in", the embedded model takes that commonest form for small talk.
_EXAMPLES = [
    ("remind me in 5 minutes to drink water", {"when": "in 5 minutes", "text": "drink water"}),
    ("remind me to pay the rent tomorrow at 6pm", {"when": "tomorrow at 6pm", "text": "pay the rent"}),
    ("remind me in 3 hours to call Mum", {"when": "in 3 hours", "text": "call Mum"}),
    ("set a reminder for every Friday at 4pm to go swimming", {"when": "every Friday at 4pm", "text": "go swimming"}),
]
Phrase = Annotated[str, Field(max_length=120)]


@tool(level="always", resumable=True, examples=_EXAMPLES)
async def remind(
    ctx: Context,
    text: str,
    when: Phrase | None = None,
    in_seconds: int | None = None,
    at: Phrase | None = None,
    cron: str | None = None,
    run_agent: bool = False,
) -> str:
    """Send `text` to this chat later. Give one of: when (as said: "Fri 5pm", "every 2 hours"), in_seconds,
    at (ISO 8601), cron. Times are the user's local. With run_agent, `text` is instead a prompt that you then act on.
    """

    def schedule(now: datetime) -> Schedule:
        # Some models fill in every parameter, with blanks for those that they do not mean.
        if sum(map(bool, (when, in_seconds, at, cron))) != 1:
            raise ToolError("Give exactly one of when, in_seconds (above 0), at and cron.")
        if in_seconds:
            return Schedule(to_ms(now) + in_seconds * 1000)
        return by_cron(cron, now) if cron else parse(when or at or "", now)

    def plan() -> Reminder:
        now = ctx.now()
        reminder = book.draft(ctx, text, schedule(now), to_ms(now), run_agent)
        _refuse_breeding(ctx, reminder)
        return reminder

    return await book.set_once(ctx, plan)


def _refuse_breeding(ctx: Context, reminder: Reminder) -> None:
    """Only a person's message can lead to further turns, so no chain of reminders and tasks feeds itself."""
    if any(news.source == SOURCE or news.idle_only for news in ctx.inputs):
        raise ToolError("A scheduled turn cannot set reminders. Just answer: your answer is what the user gets now.")
    asked = any(news.source == "user" for news in ctx.inputs)
    if not asked and (reminder.run_agent or reminder.schedule.repeats):
        raise ToolError("Only a user's own message can set a repeating or run_agent reminder. Ask them first.")


@tool(name="reminders", level="always", resumable=True)
async def manage(ctx: Context, cancel: int | None = None) -> str:
    """List the user's reminders here, or cancel one by its id."""
    return await (book.cancel(ctx, cancel) if cancel else book.listing(ctx))
