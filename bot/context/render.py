"""How an event reads to the model."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, tzinfo

from bot.context.tokens import entry_tokens, estimate, head
from bot.core.events import Entry, Event, EventType, format_key
from bot.core.model import Message, Reasoning, ToolCall
from bot.core.words import clip

MAX_QUOTE = 500
_OMITTED = '{"omitted": "too long to show"}'
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_LABEL = re.compile(r"^(?:[ \t]*\[evt_[0-9a-f]+\|\w+\] ?)+", re.MULTILINE)
_LEADING_LABELS = re.compile(r"\s*(?:\[evt_[0-9a-f]+\|\w+\]\s*)*")
_PART_OF_LABEL = re.compile(r"(\[(e(v(t(_([0-9a-f]{1,16}(\|\w{0,32})?)?)?)?)?)?)?")


def label(key: int, kind: EventType) -> str:
    return f"[evt_{format_key(key)}|{kind}]"


def stamp(time: int, zone: tzinfo) -> str:
    moment = datetime.fromtimestamp(time / 1000, zone)
    iso = moment.isoformat(timespec="minutes")
    return f"{iso[:10]} {_WEEKDAYS[moment.weekday()]} {iso[11:16]} {iso[16:]}"


def input_entry(event: Event, zone: tzinfo, in_group: bool) -> Entry:
    # Brackets mark the system, labels and ids, so a name may not have any.
    name = clip(" ".join(re.sub(r"[<>()\[\]]", " ", event.speaker).split()), 64) or "User"
    person = f"{name} ({event.sender})" if in_group else name
    who = f"<{source}>" if (source := event.details.get("source")) else person
    lines = [f"{label(event.key, event.type)} {stamp(event.time, zone)} {who}: {event.content}"]
    for attachment in event.details.get("attachments", ()):
        lines.append(
            f"[attached {attachment['kind']}{': ' if attachment.get('name') else ''}{attachment.get('name', '')}]"
        )
    if quote := event.details.get("quote"):
        lines.append(f"[in reply to this quoted text: {clip(quote, MAX_QUOTE)}]")
    return Entry(event.key, event.turn, event.type, Message("user", "\n".join(lines)))


def assistant_entry(event: Event, calls: tuple[ToolCall, ...] = (), reasoning: Reasoning | None = None) -> Entry:
    text = f"{label(event.key, event.type)} {event.content}" if event.content else ""
    return Entry(event.key, event.turn, event.type, Message("assistant", text, calls, reasoning))


def result_entry(event: Event, most_characters: int) -> Entry:
    text = f"{label(event.key, event.type)} {event.content}"
    if len(event.content) > most_characters:
        text = _cut(f"{label(event.key, event.type)} {event.content[:most_characters]}", event.key)
    message = Message("tool", text, call_id=event.details["call_id"], failed=event.details.get("failed", False))
    return Entry(event.key, event.turn, event.type, message)


def shortened(entry: Entry, tokens: int) -> Entry:
    """The entry with each of its parts cut to about `tokens`. The event keeps all of it."""
    if entry_tokens(entry) <= tokens:
        return entry
    message = entry.message
    text = message.text if estimate(message.text) <= tokens + 20 else _cut(head(message.text, tokens), entry.key)
    calls = tuple(
        call if estimate(call.arguments) <= tokens else replace(call, arguments=_OMITTED) for call in message.calls
    )
    reasoning = message.reasoning if message.reasoning and estimate(message.reasoning.text) <= tokens else None
    message = replace(message, text=text, calls=calls, reasoning=reasoning)
    return replace(entry, message=message, note=head(entry.note, tokens))


def _cut(kept: str, key: int) -> str:
    return f"{kept}\n[… cut short; recall {format_key(key)} for the whole]"


def messages(block: str, entries: Iterable[Entry]) -> list[Message]:
    history = [
        Message(entry.message.role, f"{entry.message.text}\n\n[note] {entry.note}") if entry.note else entry.message
        for entry in entries
    ]
    return [Message("user", block), *history] if block else history


def strip_labels(text: str) -> str:
    """Models imitate the labels that they see on their earlier answers."""
    return _LABEL.sub("", text).strip()


class LabelFilter:
    """Drops an imitated label from the start of streamed text, however it is cut into pieces."""

    def __init__(self) -> None:
        self._held: str | None = ""

    def feed(self, piece: str) -> str:
        if self._held is None:
            return piece
        rest = _LEADING_LABELS.sub("", self._held + piece, count=1)
        self._held = rest if _PART_OF_LABEL.fullmatch(rest) else None
        return rest if self._held is None else ""
