"""Makes a turn's receipt from the log."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from bot import Context, Event, EventType, ModelChoice, OutputDetails, Spent, StepDetails, Tx, Usage
from bot.features.budget import Budget
from bot.features.tasks import Tasks
from bot.features.why.calls import calls_in
from bot.features.why.excerpts import excerpt
from bot.features.why.receipt import Kind, ModelUse, Receipt, Shown, State
from bot.features.why.sight import Sight
from bot.kit.text import format_key

MAX_CALLS = 200
MAX_SHOWN = 100
MAX_TEXT = 500
MAX_FILES = 5


def read_receipt(tx: Tx, ctx: Context, turn: int, sight: Sight) -> Receipt | None:
    """The receipt of a turn in this conversation, with only what `sight` allows. None if the turn is not stored."""
    history, budget = tx.history(ctx.conversation.id), ctx.host.feature(Budget)
    if not (events := history.of_turn(turn)):
        return None
    is_open = history.open_turn() == turn
    answer = None if is_open else _answer_in(events)
    task_status = ctx.host.feature(Tasks).statuses_by_call(tx, ctx.conversation.id, turn)
    calls = list(islice(calls_in(events, sight, is_open, task_status), MAX_CALLS))
    sources = set(history.sources_of_turn(turn)) - {event.key for event in events}
    homes = _conversations_of(tx, sources)
    here = history.get([key for key, home in homes.items() if home == ctx.conversation.id][-MAX_SHOWN:])
    shown = [_shown(event, sight) for event in here.values() if sight.reaches(event)]
    elsewhere = [bool(tx.conversation(home).group) for home in homes.values() if home != ctx.conversation.id]
    return Receipt(
        turn=format_key(turn),
        answer=format_key(answer.key) if answer else None,
        time=(answer or events[0]).time,
        state="running" if is_open else _state(answer),
        opening=excerpt(answer.content, MAX_TEXT) if answer and _may_quote(answer, sight) else "",
        calls=calls,
        more_calls=sum(len(event.calls) for event in events) - len(calls),
        shown=sorted(shown, key=lambda each: each.time),
        more_shown=len(homes) - len(elsewhere) - len(shown),
        shown_from_groups=elsewhere.count(True),
        shown_from_other_chats=elsewhere.count(False),
        shown_expired=len(sources) - len(homes),
        models=_models(events, budget),
        currency=budget.currency,
    )


def _answer_in(events: Sequence[Event]) -> Event | None:
    """The turn's own answer. Those of the agents that it called are stored in the turn too."""
    own = (event for event in reversed(events) if event.type is EventType.OUTPUT and not event.details.within)
    return next(own, None)


def _state(answer: Event | None) -> State:
    match answer.details if answer else None:
        case OutputDetails(stopped=True) | None:
            return "stopped"
        case OutputDetails(unanswered=True):
            return "failed"
    return "answered" if answer and answer.content else "silent"


def _conversations_of(tx: Tx, keys: set[int]) -> dict[int, int]:
    """Where each event is stored, oldest first. Nothing else is read of another conversation's."""
    query = "SELECT key, conversation_id FROM events WHERE key IN (SELECT value FROM json_each(?)) ORDER BY key"
    return dict(tx.execute(query, (json.dumps(list(keys)),)))


def _may_quote(event: Event, sight: Sight) -> bool:
    is_answer = event.type is EventType.OUTPUT and not (event.starred or event.unanswered or event.details.within)
    return sight.reaches(event) and (sight.unsaid or event.is_persons or is_answer)


def _shown(event: Event, sight: Sight) -> Shown:
    kind: Kind = "answer" if event.type is EventType.OUTPUT else "tool"
    if event.type is EventType.INPUT:
        kind = "message" if event.is_persons else "news"
    speaker = event.source or event.speaker or ", ".join(call.name for call in event.calls)
    return Shown(
        key=format_key(event.key),
        time=event.time,
        kind=kind,
        speaker=excerpt(speaker, 40),
        text=excerpt(event.content, MAX_TEXT) if _may_quote(event, sight) else None,
        files=[excerpt(file.name or file.kind, 80) for file in event.attachments[:MAX_FILES]],
    )


def _models(events: Sequence[Event], budget: Budget) -> list[ModelUse]:
    by_model: defaultdict[ModelChoice, list[Spent]] = defaultdict(list)
    for event in events:
        for spent in event.details.spent if isinstance(event.details, StepDetails | OutputDetails) else ():
            by_model[ModelChoice(spent.provider, spent.model)].append(spent)
    return [_use_of(model, calls, budget) for model, calls in by_model.items()]


def _use_of(model: ModelChoice, calls: Sequence[Spent], budget: Budget) -> ModelUse:
    usage = Usage(
        sum(each.prompt_tokens for each in calls),
        sum(each.completion_tokens for each in calls),
        sum(each.cached_tokens for each in calls),
    )
    return ModelUse(
        model=excerpt(str(model), 100),
        calls=len(calls),
        unfinished=sum(not each.answered for each in calls),
        prompt_tokens=usage.prompt_tokens,
        cached_tokens=usage.cached_tokens,
        completion_tokens=usage.completion_tokens,
        estimated=any(each.estimated for each in calls),
        cost=budget.cost_of(model, usage),
    )
