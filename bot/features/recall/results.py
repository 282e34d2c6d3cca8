"""Lays out the tool's result so that it is never cut in the context."""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import datetime

from bot import Context, Event, EventType, Json, Result
from bot.kit.history import original
from bot.kit.secrets import redact
from bot.kit.text import first_line, format_key
from bot.kit.tokens import estimate

TOOL_NAME = "recall"
MIN_EXCERPT_LENGTH = 80
READ_ON = "For the rest of an entry, call again with items: [{key, offset: its next_offset}]."


class Findings:
    """The entries of one `recall` result, kept within the size that the model is shown."""

    def __init__(self, ctx: Context, mode: str) -> None:
        self._ctx, self._mode = ctx, mode
        self.entries: list[Json] = []
        self._shown: list[Event] = []

    def result(self, message: str = "") -> Result:
        """The result with its sources. Those include an earlier copy's own, of whose words a page may hold a part."""
        copies = [event for event in self._shown if (event.type, event.speaker) == (EventType.RESULT, TOOL_NAME)]
        inherited = [key for event in copies for key in event.details.sources]
        return Result(
            self.text(message), sources=tuple(dict.fromkeys([*(event.key for event in self._shown), *inherited]))
        )

    def text(self, message: str = "", entries: list[Json] | None = None) -> str:
        entries = self.entries if entries is None else entries
        misses = sum("miss" in entry for entry in entries)
        message = f"{message} {READ_ON}".strip() if any("next_offset" in entry for entry in entries) else message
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

    def add_excerpts(self, events: Sequence[Event], terms: Sequence[str], max_length: int, message: str) -> int:
        """Give each event an equal share of the room, around the words that matched. Says how many of them fit."""
        texts = [redact(original(event)) for event in events]
        focuses = [focus(text, terms) for text in texts]

        def excerpts(count: int, length: int) -> list[Json]:
            return [
                self._entry(event, text, max(0, min(at - length // 4, len(text) - length)), length)
                for event, text, at in zip(events[:count], texts, focuses, strict=False)
            ]

        count = max(1, _longest(len(events), lambda count: self.fits(excerpts(count, MIN_EXCERPT_LENGTH), message)))
        self.entries = excerpts(count, _longest(max_length, lambda length: self.fits(excerpts(count, length), message)))
        self._shown = list(events[:count])
        return len(self.entries)

    def _entry(self, event: Event, text: str, offset: int, length: int) -> Json:
        time = datetime.fromtimestamp(event.time / 1000, self._ctx.zone).isoformat(timespec="seconds")
        entry: Json = {"key": format_key(event.key), "type": event.type, "time": time}
        if speaker := event.source or event.speaker:
            entry["speaker"] = first_line(speaker, 40)
        if offset:
            entry |= {"summary": first_line(text, 40), "offset": offset}
        entry["content"] = text[offset : offset + length]
        if offset + length < len(text):
            entry |= {"next_offset": offset + length, "length": len(text)}
        return entry


def focus(text: str, terms: Sequence[str]) -> int:
    """Where the term that is least frequent in the text first occurs."""
    lowered = text.lower()
    stems = [term.removesuffix("i") for term in terms]  # the stem of "ferry" is "ferri"
    found = [(lowered.count(stem), -len(stem), lowered.find(stem)) for stem in stems if stem and stem in lowered]
    return min(found)[2] if found else 0


def _longest(limit: int, fits: Callable[[int], bool]) -> int:
    """The largest size up to `limit` that fits."""
    return limit if fits(limit) else bisect_left(range(1, limit), True, key=lambda size: not fits(size))
