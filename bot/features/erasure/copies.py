"""Traces where one event's words have gone: its turn, its tasks' results, what recall fetched, and quotes of it."""

import re
from dataclasses import dataclass, field

from bot.core.chat import Outgoing
from bot.core.events import Event, EventType, format_key
from bot.core.storage import Db
from bot.features.recall.causes import starting_turn
from bot.store import erasure

DISTINCTIVE = 12
"""Fewer characters than this may be the same by chance."""

_HEX = re.compile(r"[0-9a-f]{6,16}")
_UNRENDERED = re.compile(r"\]\(\S*\)|```\w*")  # a link's target and a code block's language
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")


@dataclass(slots=True)
class Copies:
    events: dict[int, Event] = field(default_factory=dict)
    quoting: list[Event] = field(default_factory=list)
    """Messages that stay, but lose their quote."""
    turns: set[int] = field(default_factory=set)
    """Those that lose an event."""
    _names: set[str] = field(default_factory=set)
    _wordings: set[str] = field(default_factory=set)

    def add(self, event: Event) -> None:
        self.events[event.key] = event
        if event.turn:
            self.turns.add(event.turn)
        self._names.update([format_key(event.key), *event.details.former_keys])
        if event.type in (EventType.INPUT, EventType.OUTPUT) and event.content.strip():
            self._wordings.add(_wording(event.content))

    def cited_in(self, text: str) -> bool:
        return not self._names.isdisjoint(_HEX.findall(text))

    def repeated_in(self, text: str) -> bool:
        wording = _wording(text)
        return any(said in wording for said in self._wordings if len(said) >= DISTINCTIVE)

    def quoted_in(self, quote: str) -> bool:
        """A quote may be a part of the message, and has lost its formatting."""
        wording = _wording(quote)
        return any(wording in said for said in self._wordings) or self.repeated_in(quote)

    def carried_by(self, message: Outgoing) -> bool:
        events = self.events.values()
        if message.turn in self.turns:
            return True
        # Delayed messages are merged, and no longer name their turns.
        if message.late and any(event.type is EventType.OUTPUT and event.content in message.text for event in events):
            return True
        return self.cited_in(message.text) or self.repeated_in(message.text)


def trace(db: Db, conversation_id: int, origin: Event) -> Copies:
    """A copy is written after its original, so one pass finds the copies of copies too."""
    copies = Copies()
    for event in erasure.of_turn(db, conversation_id, origin.turn) if origin.turn else [origin]:
        copies.add(event)
    exposed: set[int] = set()  # turns in which the model was handed the words again
    step: list[Event] = []  # the latest calls, and their results so far
    for event in erasure.in_written_order(db, conversation_id):
        step = [*step, event] if event.type is EventType.RESULT else [event]
        if event.key in copies.events:
            continue
        if starting_turn(event) in copies.turns:
            copies.add(event)
            if event.turn:
                exposed.add(event.turn)
        elif event.type is EventType.INPUT:
            if (quote := event.quote) and copies.quoted_in(quote):
                copies.quoting.append(event)
                if event.turn and len(quote) >= DISTINCTIVE:
                    exposed.add(event.turn)
        elif event.turn in exposed:
            copies.add(event)
        elif event.type is EventType.RESULT and event.speaker == "recall" and copies.cited_in(event.content):
            for part in step:  # the call too: its query is often the very words
                if part.turn == event.turn and part.type is not EventType.INPUT:
                    copies.add(part)
            if event.turn:
                exposed.add(event.turn)
    return copies


def _wording(text: str) -> str:
    return f" {' '.join(_WORD.findall(_UNRENDERED.sub(' ', text).casefold())) or text.strip()} "
