"""Chains of turns, each of which answers work that an earlier one started."""

from pydantic import BaseModel, TypeAdapter

from bot.core.storage import Tx
from bot.store import events, state

MAX_CHAINS = 50
MAX_TURNS = 200
_OWNER = "follow_ups"


class Chain(BaseModel):
    root: int
    """The turn that began it, such as a person's or a scheduled prompt's."""
    turns: list[int] = []
    """The turns that it has led to."""
    counted: int = 0
    """How many of those count towards the cap."""
    told_in: int | None = None
    """The turn that told the chat that it had been ended."""


_CHAINS = TypeAdapter(list[Chain])


def load(tx: Tx, conversation_id: int) -> list[Chain]:
    """The conversation's recent chains, with the one that was last used at the end."""
    return _CHAINS.validate_python(state.get(tx, conversation_id, _OWNER, "chains") or [])


def save(tx: Tx, conversation_id: int, chains: list[Chain]) -> None:
    kept = [chain.model_copy(update={"turns": chain.turns[-MAX_TURNS:]}) for chain in chains[-MAX_CHAINS:]]
    state.put(tx, conversation_id, _OWNER, "chains", _CHAINS.dump_python(kept))


def stop(tx: Tx, conversation_id: int, person: str | None) -> None:
    """End the chains that one person has begun so far, or with None everyone's."""
    state.put(tx, conversation_id, _OWNER, f"stopped {person or ''}", events.next_key(tx))


def stopped_at(tx: Tx, conversation_id: int, person: str) -> int:
    """The key that the next event had when the person's chains were last stopped, or 0."""
    marks = (state.get(tx, conversation_id, _OWNER, f"stopped {whose}") for whose in (person, ""))
    return max((mark for mark in marks if isinstance(mark, int)), default=0)


def last_request(tx: Tx, conversation_id: int, person: str) -> int:
    """The key of the person's latest message in the context that was given a turn, or 0."""
    query = """SELECT max(p.key) FROM projection p CROSS JOIN events e ON e.key = p.key
               WHERE p.conversation_id = ? AND p.type = 'external_input' AND p.turn IS NOT NULL
               AND e.sender = ? AND json_extract(e.details, '$.source') IS NULL"""
    return tx.execute(query, (conversation_id, person)).fetchone()[0] or 0
