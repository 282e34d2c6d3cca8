"""Folds runs of tool steps into one line each."""

from collections.abc import Sequence
from itertools import groupby

from bot.context.cards import first_line
from bot.context.render import strip_labels
from bot.core.events import Chain, Entry, EventType, format_key
from bot.core.model import Message

MOST_NAMES = 12
MOST_REMARKS = 3


def fold(entries: Sequence[Entry], *, spare: int = 0, remarks: bool = True) -> list[Entry]:
    """The newest `spare` entries stay as they are, and so does a call whose result is among them."""
    cut = max(len(entries) - spare, 0)
    while 0 < cut < len(entries) and entries[cut].type is EventType.RESULT:
        cut -= 1
    folded: list[Entry] = []
    for is_tool, neighbours in groupby(entries[:cut], lambda entry: entry.type in (EventType.STEP, EventType.RESULT)):
        run = list(neighbours)
        folded += [_chain(run, remarks)] if is_tool else run
    return [*folded, *entries[cut:]]


def _chain(run: list[Entry], keep_remarks: bool) -> Entry:
    tools: list[str] = []
    remarks: list[str] = []
    for entry in run:
        if entry.chain:
            tools += entry.chain.tools
            remarks += entry.chain.remarks
        elif entry.type is EventType.STEP:
            tools += [call.name for call in entry.message.calls]
            remarks += filter(None, [first_line(strip_labels(entry.message.text), 200)])
    first, last = run[0], run[-1]
    chain = Chain(
        tuple(tools),
        steps=sum(entry.steps for entry in run),
        last_key=last.chain.last_key if last.chain else last.key,
        remarks=tuple(remarks[-MOST_REMARKS:]) if keep_remarks else (),
    )
    span = f"[evt_{format_key(first.key)}→evt_{format_key(chain.last_key)}]"
    lines = [
        f"<archive> - tools: {_names(tools)} ({len(tools)} step{'s' * (len(tools) > 1)}) {span}",
        *(f"  you said: {remark}" for remark in chain.remarks),
    ]
    return Entry(first.key, first.turn, EventType.STEP, Message("user", "\n".join(lines)), chain=chain)


def _names(tools: list[str]) -> str:
    repeats = [(first_line(name, 64), len(list(same))) for name, same in groupby(tools)]
    names = [name if count == 1 else f"{name}×{count}" for name, count in repeats]
    return "→".join(names if len(names) <= MOST_NAMES else [*names[: MOST_NAMES // 2], "…", *names[-MOST_NAMES // 2 :]])
