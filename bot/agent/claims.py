"""Notices an answer that claims a tool's work when the turn has not done it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.core.events import Entry
from bot.core.tool import Tool

# A claim is what a sentence begins with, so that "If you like, I'll remind you" is none.
_SENTENCE_START = r"(?:^|(?<=[.!。！]))[\s*_]*"
_NOD = r"(?:(?:sure(?: thing)?|ok(?:ay)?|alright|of course|got it|done|noted|no problem|好的?|收到|没问题)[,，\s—-]*)*"
_QUOTED = re.compile(r'(?s)```.*?```|"[^"\n]*"|“[^”\n]*”|(?m:^>[^\n]*)')
LONGEST = 600
"""A longer answer is a piece of writing, whose "I" may well not be the bot."""


@dataclass(frozen=True, slots=True)
class Claim:
    tool: str
    is_certainly_false: bool
    """The context shows no use of the tool, no other tool can have done its work, and the answer asks nothing."""


def unfounded(answer: str, tools: Mapping[str, Tool], entries: Sequence[Entry], turn: int | None) -> Claim | None:
    if len(answer) > LONGEST:
        return None
    prose = _QUOTED.sub("…", answer).replace("’", "'")
    for name, tool in tools.items():
        if not (tool.claims and re.search(f"(?im){_SENTENCE_START}{_NOD}(?:{tool.claims})", prose)):
            continue
        if _succeeded(name, own := [entry for entry in entries if entry.turn == turn]):
            continue
        was_used = any(name in _called(entry) for entry in entries)
        has_written = any(each in tools and not tools[each].read_only for entry in own for each in _called(entry))
        return Claim(name, not (was_used or has_written or re.search("[?？]", prose)))
    return None


def _called(entry: Entry) -> Sequence[str]:
    return entry.chain.tools if entry.chain else [call.name for call in entry.message.calls]


def _succeeded(name: str, entries: Sequence[Entry]) -> bool:
    calls = {call.id for entry in entries for call in entry.message.calls if call.name == name}
    return any(
        name in entry.chain.tools if entry.chain else entry.message.call_id in calls and not entry.message.failed
        for entry in entries
    )
