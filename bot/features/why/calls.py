"""Reads a turn's tool calls from its events, each with what really came of it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bot import Event, ResultDetails
from bot.features.why.excerpts import arguments_line, excerpt
from bot.features.why.receipt import Call, Outcome
from bot.features.why.sight import Sight
from bot.kit.text import format_key

MAX_ARGUMENTS = 2000
MAX_RESULT = 500
_OF_TASKS: dict[str, Outcome] = {
    "completed": "done",
    "failed": "failed",
    "cancelled": "interrupted",
    "dead": "interrupted",
}
"""A task with any other status is running."""


@dataclass(slots=True)
class _Made:
    id: str
    step: Event
    tool: str
    arguments: str
    result: Event | None = None


def calls_in(
    events: Sequence[Event], sight: Sight, is_open: bool, task_status: Callable[[str], str | None]
) -> Iterator[Call]:
    """The calls in order, with an agent's after the call that ran it. `task_status` takes a call's id."""
    made = _with_results(events)
    ids, below = {each.id for each in made}, defaultdict[str, list[_Made]](list)
    for each in made:
        within = each.step.details.within
        below[within if within in ids else ""].append(each)  # an import has changed the keys in the ids

    def walk(within: str, depth: int, is_going_on: bool) -> Iterator[Call]:
        for each in below.pop(within, []):
            outcome = _outcome(each, task_status(each.id), is_going_on)
            own_depth = depth or int(bool(each.step.details.within))
            yield _described(each, outcome, own_depth, sight)
            yield from walk(each.id, own_depth + 1, outcome == "running")

    return walk("", 0, is_open)


def _with_results(events: Sequence[Event]) -> list[_Made]:
    """Pair calls with results. A provider's ids need only be unique within one step of one agent."""
    made: list[_Made] = []
    waiting: dict[tuple[str, str, str], _Made] = {}
    for event in events:
        agent = event.details.within, event.namespace
        for index, call in enumerate(event.calls):
            made.append(_Made(f"{format_key(event.key)}-{index}", event, call.name, call.arguments))
            waiting[*agent, call.id] = made[-1]
        if isinstance(event.details, ResultDetails) and (found := waiting.pop((*agent, event.details.call_id), None)):
            found.result = event
    return made


def _outcome(call: _Made, task_status: str | None, is_going_on: bool) -> Outcome:
    if task_status:  # the call's own result says only that the task had begun
        return _OF_TASKS.get(task_status, "running")
    if call.result and isinstance(call.result.details, ResultDetails):
        return call.result.details.outcome
    return "running" if is_going_on else "interrupted"


def _described(call: _Made, outcome: Outcome, depth: int, sight: Sight) -> Call:
    has_arguments = sight.has_arguments(call.step, call.tool)
    result = call.result if has_arguments and sight.unsaid else None
    return Call(
        id=call.id,
        tool=excerpt(call.tool, 64),
        outcome=outcome,
        depth=depth,
        arguments=arguments_line(call.arguments, MAX_ARGUMENTS) if has_arguments else None,
        result=excerpt(result.content, MAX_RESULT) if result else None,
        result_key=format_key(result.key) if result else None,
    )
