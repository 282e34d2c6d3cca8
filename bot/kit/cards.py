"""An event as text: whole, or as an index card, which is one line with the key that recalls it."""

from datetime import datetime, tzinfo

from bot.core.events import Event, EventType
from bot.kit.text import first_line, format_key

CARD_TEXT = 80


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


def original(event: Event, without_tool: str = "") -> str:
    """Its content, followed by a line for each call that it made and each file that came with it."""
    calls = [f"{call.name}({call.arguments})" for call in event.calls if call.name != without_tool]
    files = [f"[{file.kind}{': ' if file.name else ''}{file.name}]" for file in event.attachments]
    return "\n".join(filter(None, [event.content, *calls, *files]))
