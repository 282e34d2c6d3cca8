"""The text that recall returns for an event, and the part of it that is searched."""

import re

from bot.core.events import Event, EventType
from bot.features.meditation.heartbeat import NOTHING
from bot.store import meditations

TOOL_NAME = "recall"


def original(event: Event, without_tool: str = "") -> str:
    """Its content, followed by a line for each call that it made and each file that came with it."""
    calls = [f"{call.name}({call.arguments})" for call in event.calls if call.name != without_tool]
    files = [f"[{file.kind}{': ' if file.name else ''}{file.name}]" for file in event.attachments]
    return "\n".join(filter(None, [event.content, *calls, *files]))


def is_copy(event: Event) -> bool:
    return event.type is EventType.RESULT and event.speaker == TOOL_NAME


def searched_text(event: Event) -> str:
    """Empty for the bot's bookkeeping, and for recall's own work, which would find itself."""
    only_recalls = {call.name for call in event.calls} == {TOOL_NAME}
    if event.unanswered or only_recalls or is_copy(event) or _is_routine_meditation(event):
        return ""
    return original(event, without_tool=TOOL_NAME)


def _is_routine_meditation(event: Event) -> bool:
    """Its standing prompt, or an answer with no lesson in it."""
    if event.starred:
        return re.findall(r"\w+", event.content.upper()) == [NOTHING]
    return event.source == meditations.SOURCE
