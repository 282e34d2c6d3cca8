"""Notices an answer that claims a tool's work when the turn has not done it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.core.events import Entry, EventType
from bot.core.tool import Tool

# A claim is what a sentence begins with, so that "If you like, I'll remind you" is none.
_SENTENCE_START = r"(?:^|(?<=[.!。！]))[\s*_]*"
_NOD = r"(?:(?:sure(?: thing)?|ok(?:ay)?|alright|of course|got it|done|noted|no problem|好的?|收到|没问题)[,，\s—-]*)*"
_QUOTED = re.compile(r'(?s)```.*?```|"[^"\n]*"|“[^”\n]*”|(?m:^>[^\n]*)')
_ASKS_FOR_WRITING = re.compile(
    r"(?i)^\W*(?:(?:please|can you|could you|help me) )*(?:translate|(?:re)?write(?! down)|draft|compose|rephrase)\b"
    r"|how (?:do|would) (?:I|you) say|翻译|怎么说|写一?[封首篇段句个张]"
)
LONGEST = 600
"""A longer answer is a piece of writing, whose "I" may well not be the bot."""


@dataclass(frozen=True, slots=True)
class Claim:
    tool: str
    is_certainly_false: bool
    """The context shows no use of the tool, no other tool can have done its work, and the answer asks nothing."""


def unfounded(answer: str, tools: Mapping[str, Tool], entries: Sequence[Entry], turn: int | None) -> Claim | None:
    own = [entry for entry in entries if entry.turn == turn]
    request = "\n".join(entry.message.text for entry in own if entry.type is EventType.INPUT).replace("’", "'")
    if len(answer) > LONGEST or _ASKS_FOR_WRITING.search(request):
        return None
    prose = _QUOTED.sub("…", answer).replace("’", "'")
    for name, tool in tools.items():
        if not (tool.claims and re.search(f"(?im){_SENTENCE_START}{_NOD}(?:{tool.claims})", prose)):
            continue
        if not re.search(tool.asked_by, request, re.IGNORECASE) or _succeeded(name, own):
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
