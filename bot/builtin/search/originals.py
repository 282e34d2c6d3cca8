"""The text that recall returns for an event, and the part of it that is searched."""

import re

from bot.core.events import Event, EventType
from bot.kit.cards import original

TOOL_NAME = "recall"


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
        return re.findall(r"\w+", event.content.upper()) == ["NOTHING"]
    return event.source == "meditation"
