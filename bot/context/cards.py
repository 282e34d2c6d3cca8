"""Index cards: one line for an event that has left the context, with the key that recalls it."""

from datetime import datetime, tzinfo

from bot.core.events import Event, EventType, format_key
from bot.core.words import clip

CARD_TEXT = 80


def first_line(text: str, length: int = CARD_TEXT) -> str:
    return clip(" ".join(text.lstrip()[: 8 * length].partition("\n")[0].split()), length)


def card_heading(event: Event, zone: tzinfo) -> str:
    """What stands before the event's words."""
    star = "★ " if event.starred else ""
    time = datetime.fromtimestamp(event.time / 1000, zone)
    who = "you" if event.type is EventType.OUTPUT else event.source or first_line(event.speaker, 20)
    return f"- {star}{time:%Y-%m-%d %H:%M} [{format_key(event.key)}] {who}{': ' if who else ''}"


def card_line(event: Event, zone: tzinfo, tool_steps: int = 0) -> str:
    text = first_line(event.content) or " ".join(f"({file.kind})" for file in event.attachments)
    steps = f" ({tool_steps} tool step{'s' * (tool_steps > 1)})" if tool_steps else ""
    return f"{card_heading(event, zone)}{text}{steps}"
