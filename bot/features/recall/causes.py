"""The causal chain: an event's turn and, behind each task's result in it, the turn that started the task."""

from dataclasses import replace

from bot import Event, InputDetails, Origin, Tx


def starting_turn(event: Event) -> int | None:
    """For news of deferred work, such as a task's result, the turn that started the work."""
    match event.details:
        case InputDetails(origin=Origin(turn=int(turn))) if 0 < turn < (event.turn or event.key):
            return turn
    return None


def chain_to(tx: Tx, conversation_id: int, last: Event, limit: int) -> list[Event]:
    """Oldest first, ending with `last`. Past `limit`, the oldest are left out."""
    chain = tx.history(conversation_id).leading_to(last, limit)
    walked: set[int] = set()
    while causes := {turn for event in chain if (turn := starting_turn(event))} - walked:
        walked.add(turn := max(causes))
        chain += tx.history(conversation_id).leading_to(replace(last, turn=turn), limit)
        chain = sorted(chain, key=lambda event: event.key)[-limit:]
    return chain


def is_broken(chain: list[Event]) -> bool:
    """Whether it lacks the input of a turn that it passes through."""
    inputs = {turn for event in chain for turn in (event.turn, starting_turn(event)) if turn}
    return not inputs <= {event.key for event in chain}
