"""Folds runs of tool steps into one entry each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from bot.core.events import Chain, Entry, EventType
from bot.core.model import Message
from bot.core.provenance import sources_of
from bot.kit.text import clip, first_line, format_key
from bot.kit.tokens import entry_tokens

MAX_NAMES = 12
MAX_REMARKS = 12
MAX_CALLS = 30
LONGEST_REMARK = 400
LONGEST_ARGUMENTS = 240


def fold(entries: Sequence[Entry], *, spare: int = 0, details: bool = True, keep_pinned: bool = False) -> list[Entry]:
    """Fold runs of tool steps into one line each.

    The newest `spare` entries stay as they are, and so does a call whose result is among them.

    With `details`, a chain keeps each call's arguments and what the model said meanwhile.
    """
    cut = max(len(entries) - spare, 0)
    while 0 < cut < len(entries) and entries[cut].type is EventType.RESULT:
        cut -= 1

    def may_fold(step: list[Entry]) -> bool:
        is_tool_use = step[0].type in (EventType.STEP, EventType.RESULT)
        return is_tool_use and not (keep_pinned and any(entry.pinned for entry in step))

    folded: list[Entry] = []
    for foldable, neighbours in groupby(with_results(entries[:cut]), may_fold):
        steps = list(neighbours)
        folded += [_chain(steps, details)] if foldable else [entry for step in steps for entry in step]
    return [*folded, *entries[cut:]]


def with_results(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Each entry alone, except that a step's results go with it."""
    groups: list[list[Entry]] = []
    for entry in entries:
        if entry.type is EventType.RESULT and groups and groups[-1][0].type is EventType.STEP:
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return groups


def _chain(steps: list[list[Entry]], details: bool) -> Entry:
    tools: list[str] = []
    remarks: list[str] = []
    calls: list[str] = []
    for step, *results in steps:
        if step.chain:
            tools += step.chain.tools
            remarks += step.chain.remarks
            calls += step.chain.calls
            continue
        tools += [call.name for call in step.message.calls]
        remarks += filter(None, [_one_line(step.message.text, LONGEST_REMARK)])
        keys = {result.message.call_id: result.key for result in results if not result.message.failed}
        for call in step.message.calls:
            outcome = f"[{format_key(keys[call.id])}]" if call.id in keys else "failed"
            calls.append(f"{first_line(call.name, 64)} {_one_line(call.arguments, LONGEST_ARGUMENTS)} → {outcome}")
    first, last = steps[0][0], steps[-1][-1]
    chain = Chain(
        tuple(tools),
        steps=sum(step[0].steps for step in steps),
        last_key=last.chain.last_key if last.chain else last.key,
        remarks=tuple(remarks[-MAX_REMARKS:]) if details else (),
        calls=tuple(calls[-MAX_CALLS:]) if details else (),
    )
    # The model has loaded these tools, and may go on using them.
    entries = [entry for step in steps for entry in step]
    loaded = dict.fromkeys(name for entry in entries for name in entry.tools) if details else {}
    folded = Entry(first.key, first.turn, EventType.STEP, _message(first.key, chain), chain=chain, tools=tuple(loaded))
    # The calls, remarks and answer that stay may repeat what the results held.
    return replace(folded, sources=sources_of(entries), outside=any(entry.outside for entry in entries))


def trimmed(entry: Entry, tokens: int) -> Entry:
    """A folded entry with as many of its newest calls and remarks as fit in `tokens`."""
    while (chain := entry.chain) and (chain.calls or chain.remarks) and entry_tokens(entry) > tokens:
        if len(chain.calls) > len(chain.remarks):
            chain = replace(chain, calls=chain.calls[1:])
        else:
            chain = replace(chain, remarks=chain.remarks[1:])
        entry = with_chain(entry, chain)
    return entry


def with_chain(entry: Entry, chain: Chain) -> Entry:
    return replace(entry, chain=chain, message=_message(entry.key, chain))


def _message(first_key: int, chain: Chain) -> Message:
    span, count = f"[evt_{format_key(first_key)}→evt_{format_key(chain.last_key)}]", len(chain.tools)
    lines = [
        f"<archive> - tools: {_names(chain.tools)} ({count} step{'s' * (count > 1)}) {span}",
        *(f"  you said: {remark}" for remark in chain.remarks),
        *(f"  {call}" for call in chain.calls),
    ]
    return Message("user", "\n".join(lines))


def _one_line(text: str, length: int) -> str:
    return clip(" ".join(text[: 4 * length].split()), length)


def _names(tools: Sequence[str]) -> str:
    repeats = [(first_line(name, 64), len(list(same))) for name, same in groupby(tools)]
    names = [name if count == 1 else f"{name}×{count}" for name, count in repeats]
    return "→".join(names if len(names) <= MAX_NAMES else [*names[: MAX_NAMES // 2], "…", *names[-MAX_NAMES // 2 :]])
