"""Lays out the tool's result so that it is never cut in the context."""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import datetime

from bot import Context, Event, EventType, Json, Result
from bot.features.recall.sources import Passage, message_of
from bot.kit.history import original
from bot.kit.secrets import redact
from bot.kit.text import first_line, format_key
from bot.kit.tokens import estimate

TOOL_NAME = "recall"
MIN_EXCERPT_LENGTH = 80
READ_ON = "For the rest of an entry, call again with items: [{key, offset: its next_offset}]."
READ_ON_IN_DOCUMENT = "To read on in a document, call again with items: [{key: an entry's next}]."
PASSAGE_MARK = "#"
"""Between a message's key and the number of one of its passages."""


class Findings:
    """The entries of one `recall` result, kept within the size that the model is shown."""

    def __init__(self, ctx: Context, mode: str) -> None:
        self._ctx, self._mode = ctx, mode
        self.entries: list[Json] = []
        self.groups: dict[int, str] = {}
        """By key, the group that an event is from, unless it is of this chat."""
        self._shown: list[Event] = []

    @property
    def from_groups(self) -> list[Event]:
        return [event for event in self._shown if event.key in self.groups]

    def result(self, message: str = "") -> Result:
        """The result with its sources. Those include an earlier copy's own, of whose words a page may hold a part."""
        copies = [event for event in self._shown if (event.type, event.speaker) == (EventType.RESULT, TOOL_NAME)]
        inherited = [key for event in copies for key in event.details.sources]
        keys = [event.key for event in self._shown]
        outside = bool(self.from_groups) or any(is_anothers(self._ctx, event) for event in self._shown)
        return Result(self.text(message), sources=tuple(dict.fromkeys([*keys, *inherited])), outside=outside)

    def text(self, message: str = "", entries: list[Json] | None = None) -> str:
        entries = self.entries if entries is None else entries
        misses = sum("miss" in entry for entry in entries)
        message = f"{message} {READ_ON}".strip() if any("next_offset" in entry for entry in entries) else message
        if any("next" in entry for entry in entries):
            message = f"{message} {READ_ON_IN_DOCUMENT}".strip()
        result = {"mode": self._mode, "entries": entries, "count": len(entries) - misses, "misses": misses}
        return json.dumps(result | {"message": message}, ensure_ascii=False, separators=(",", ":"))

    def fits(self, entries: list[Json], message: str) -> bool:
        text = self.text(message, entries)
        return len(text) <= self._ctx.max_result and estimate(text) <= self._ctx.budget // 4

    def add_page(self, event: Event, offset: int, extra: Json, message: str) -> bool:
        """Add as much of the event as there is room for, and say whether there was any."""
        text = redact(original(event))

        def with_page(length: int) -> list[Json]:
            return [*self.entries, self._entry(event, text, offset, length) | extra]

        length = _longest(self._ctx.max_result, lambda length: self.fits(with_page(length), message))
        if self.entries and length < MIN_EXCERPT_LENGTH:
            return False
        self.entries = with_page(max(length, 1))
        self._shown.append(event)
        return True

    def add_passages(self, passages: Sequence[Passage], message: str) -> bool:
        """Add as many of the passages as there is room for, and say whether there was any."""

        def with_passages(count: int) -> list[Json]:
            entries = [self._entry(each, each.text, 0, len(each.text)) for each in passages[:count]]
            for entry in entries[:-1]:  # only the last says where to read on
                entry.pop("next", None)
            return [*self.entries, *entries]

        count = _longest(len(passages), lambda count: self.fits(with_passages(count), message))
        if self.entries and not count:
            return False
        self.entries = with_passages(max(count, 1))
        self._shown.append(passages[0].message)
        return True

    def add_excerpts(self, hits: Sequence[Event | Passage], terms: Sequence[str], max_length: int, message: str) -> int:
        """Give each hit an equal share of the room, around the words that matched. Says how many of them fit."""
        texts = [redact(original(hit)) if isinstance(hit, Event) else hit.text for hit in hits]
        focuses = [focus(text, terms) for text in texts]

        def excerpts(count: int, length: int) -> list[Json]:
            return [
                self._entry(hit, text, max(0, min(at - length // 4, len(text) - length)), length)
                for hit, text, at in zip(hits[:count], texts, focuses, strict=False)
            ]

        count = max(1, _longest(len(hits), lambda count: self.fits(excerpts(count, MIN_EXCERPT_LENGTH), message)))
        self.entries = excerpts(count, _longest(max_length, lambda length: self.fits(excerpts(count, length), message)))
        self._shown = list(map(message_of, hits[:count]))
        return len(self.entries)

    def _entry(self, hit: Event | Passage, text: str, offset: int, length: int) -> Json:
        event = message_of(hit)
        time = datetime.fromtimestamp(event.time / 1000, self._ctx.zone).isoformat(timespec="seconds")
        entry: Json = {"key": format_key(event.key), "type": event.type, "time": time}
        if speaker := event.source or event.speaker:
            entry["speaker"] = first_line(speaker, 40)
        if event.key in self.groups:
            entry["group"] = self.groups[event.key]
        if isinstance(hit, Passage):
            entry |= {"type": "document", "name": hit.name, "at": hit.place, "content": text[offset : offset + length]}
            if (is_cut := length < len(text)) or not hit.is_last:
                entry["next"] = f"{entry['key']}{PASSAGE_MARK}{hit.number + (not is_cut)}"
            return entry
        if offset:
            entry |= {"summary": first_line(text, 40), "offset": offset}
        entry["content"] = text[offset : offset + length]
        if offset + length < len(text):
            entry |= {"next_offset": offset + length, "length": len(text)}
        return entry


def is_anothers(ctx: Context, event: Event) -> bool:
    """Whether another member of this group sent it. They may have fewer rights than the person whose turn it is."""
    return bool(ctx.conversation.group) and event.is_persons and event.sender != ctx.sender.address


def focus(text: str, terms: Sequence[str]) -> int:
    """Where the term that is least frequent in the text first occurs."""
    lowered = text.lower()
    stems = [term.removesuffix("i") for term in terms]  # the stem of "ferry" is "ferri"
    found = [(lowered.count(stem), -len(stem), lowered.find(stem)) for stem in stems if stem and stem in lowered]
    return min(found)[2] if found else 0


def _longest(limit: int, fits: Callable[[int], bool]) -> int:
    """The largest size up to `limit` that fits."""
    return limit if fits(limit) else bisect_left(range(1, limit), True, key=lambda size: not fits(size))
