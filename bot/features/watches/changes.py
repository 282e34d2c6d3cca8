"""Compares two readings of a command, a page or a feed, and words the difference for the model."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Literal

from pydantic import BaseModel

from bot.features.watches.noise import without_noise, without_present
from bot.kit.text import clip

MAX_KEPT = 200_000
MAX_ENTRIES = 5000
MAX_SHOWN = 6000
MAX_LINES = 4000  # comparing them can take time that grows with the square
MAX_LINE = 1000


class Reading(BaseModel, frozen=True):
    """What one check found."""

    kind: Literal["output", "page", "feed"]
    lines: tuple[str, ...]
    """For a feed, the fingerprints of the entries that have been seen, newest first."""
    time: int = 0
    sources: tuple[int, ...] = ()
    """The keys of the events whose words it holds."""


def of_output(output: str, sources: Sequence[int]) -> Reading:
    lines = _pieces(line.rstrip() for line in output.strip("\n").splitlines())
    start, middle, end = _divided(lines)
    return Reading(kind="output", lines=(*start, *_stand_in(middle), *end), sources=tuple(sources))


def of_page(text: str, time: int) -> Reading:
    start, middle, end = _divided(_pieces(filter(None, (" ".join(line.split()) for line in text.splitlines()))))
    return Reading(kind="page", lines=(*start, *_stand_in(list(map(without_noise, middle))), *end), time=time)


def of_feed(entries: Mapping[str, str], old: Reading | None) -> tuple[Reading, str]:
    """The reading, and the new entries. One that has left the feed is remembered, in case it comes back."""
    current = {_fingerprint(name): text for name, text in list(entries.items())[:MAX_ENTRIES]}
    seen = dict.fromkeys(old.lines if old and old.kind == "feed" else ())
    new = [text for name, text in current.items() if name not in seen]
    reading = Reading(kind="feed", lines=tuple(dict.fromkeys([*current, *seen]))[:MAX_ENTRIES])
    return reading, _fitted([f"New entries: {len(new)}", *new]) if new else ""


def difference(old: Reading | None, new: Reading) -> str:
    """The lines that have gone and come, each run with a line on either side. Empty if there is no change."""
    if old is None:
        return _fitted(["It could not be read before, and now it can.", *(f"+ {line}" for line in new.lines)])
    if old.lines == new.lines:
        return ""
    before, after = _without_noise(old, new) if new.kind == "page" else (old.lines, new.lines)
    shown: list[str] = []
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes(1):
        shown += ["…"] if shown else []
        for kind, old_start, old_end, start, end in group:
            if kind == "equal":
                shown += [f"  {clip(line, 200)}" for line in new.lines[start:end]]
            else:  # the new first: where not all fits, it matters more
                shown += [f"+ {line}" for line in new.lines[start:end]]
                shown += [f"- {line}" for line in old.lines[old_start:old_end]]
    return _fitted(shown)


def _without_noise(old: Reading, new: Reading) -> tuple[Sequence[str], Sequence[str]]:
    """Both readings' lines for comparing. A line that told the present both times is a clock, and so the same."""
    before, after = (list(map(without_noise, each.lines)) for each in (old, new))
    known = set(before)
    clocks = {without_present(line, old.time): line for line in known.difference(after)}
    return before, [line if line in known else clocks.get(without_present(line, new.time), line) for line in after]


def _pieces(lines: Iterable[str]) -> list[str]:
    """The lines, with long ones divided after their sentences where that is possible."""
    pieces = []
    for line in lines:
        for part in [line] if len(line) <= MAX_LINE else line.replace(". ", ".\n").replace("。", "。\n").split("\n"):
            pieces += [part[at : at + MAX_LINE] for at in range(0, len(part) or 1, MAX_LINE)]
    return pieces


def _divided(lines: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The start and the end, which are kept, and between them whatever is too much."""
    start = _fitting(lines[: MAX_LINES // 2], MAX_KEPT // 2)
    end = len(lines) - _fitting(lines[start:][::-1][: MAX_LINES // 2], MAX_KEPT // 2)
    return lines[:start], lines[start:end], lines[end:]


def _stand_in(middle: Sequence[str]) -> list[str]:
    checksum = _fingerprint("\n".join(middle))
    return [f"[{len(middle)} lines in the middle, too many to show, with the checksum {checksum}]"] if middle else []


def _fitting(lines: Sequence[str], room: int) -> int:
    """How many of the first lines fit in that many characters."""
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return count
    return len(lines)


def _fitted(lines: Sequence[str]) -> str:
    count = _fitting(lines, MAX_SHOWN)
    return "\n".join([*lines[:count], *([f"[and {len(lines) - count} more]"] if count < len(lines) else [])])


def _fingerprint(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=8).hexdigest()
