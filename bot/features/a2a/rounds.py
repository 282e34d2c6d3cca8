"""A served sub-agent's memory: the last rounds of its conversation, each a request and its answer.

Rounds are kept as events' keys, so erasure reaches them. They leave the context, which is the entry agent's.
"""

from collections.abc import Sequence

from bot import Context, Event, EventType, Input, InputDetails, Message, Refused, Tx

AGENT = "a2a_agent"
"""The key of an input's metadata that names the sub-agent that it is for."""
_OWNER, _KEY = "a2a", "rounds"


def take_over(tx: Tx) -> None:
    """Move the rounds from where database format 8 kept them."""
    for conversation in tx.conversations():
        if keys := (old := tx.state("subagents", conversation.id)).get(_KEY):
            tx.state(_OWNER, conversation.id).set(_KEY, keys)
            old.set(_KEY, None)


def is_served(item: Input) -> bool:
    return item.source == "user" and AGENT in item.metadata


def begin(tx: Tx, ctx: Context, limit: int) -> list[Message]:
    """The rounds to show the agent in this turn. A turn that has already run is refused, or its tools would repeat."""
    history, turn = tx.history(ctx.conversation.id), ctx.turn or 0
    if not all(event.is_persons for event in history.of_turn(turn)):
        raise Refused("The agent was interrupted. Send the message again.", quiet=True)
    collect(tx, ctx.conversation.id, limit)  # in case the bot stopped just after the last turn
    events = _stored(tx, ctx.conversation.id)
    history.add_sources(turn, [event.key for event in events])
    return [Message("user" if event.type is EventType.INPUT else "assistant", event.content) for event in events]


def collect(tx: Tx, conversation_id: int, limit: int) -> None:
    """Take the sub-agent's ended turns out of the context, and keep the last `limit` that were answered as rounds."""
    history = tx.history(conversation_id)
    shown = history.get(entry.key for entry in history.context()).values()
    requests = [event for event in shown if _is_request(event)]
    turns = {event.turn for event in requests} - {None, history.open_turn()}
    ended = [event for event in shown if event.turn in turns]
    withdrawn = [event for event in requests if event.turn is None]
    history.hide(event.key for event in (*ended, *withdrawn))
    if answered := {event.turn for event in ended if event.type is EventType.OUTPUT and not event.unanswered}:
        events = [*_stored(tx, conversation_id), *(event for event in ended if event.turn in answered)]
        tx.state(_OWNER, conversation_id).set(_KEY, [*_keys_of_last(events, limit)])


def _is_request(event: Event) -> bool:
    return event.is_persons and isinstance(event.details, InputDetails) and AGENT in event.details.metadata


def _stored(tx: Tx, conversation_id: int) -> list[Event]:
    """The events of the kept rounds that have not been erased, oldest first."""
    stored = tx.state(_OWNER, conversation_id).get(_KEY)
    keys = [key for key in stored if isinstance(key, int)] if isinstance(stored, list) else []
    return [event for _, event in sorted(tx.history(conversation_id).get(keys).items())]


def _keys_of_last(events: Sequence[Event], limit: int) -> list[int]:
    turns = sorted({event.turn or 0 for event in events}, reverse=True)[:limit]
    return sorted(event.key for event in events if event.turn in turns)
