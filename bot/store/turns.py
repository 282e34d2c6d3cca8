"""Turns that have begun and not ended: what a restart needs in order to go on with them."""

import json
from dataclasses import dataclass

from pydantic import TypeAdapter

from bot.core.chat import Input
from bot.core.storage import Tx
from bot.store import state

_INPUTS = TypeAdapter(tuple[Input, ...])


@dataclass(frozen=True, slots=True)
class OpenTurn:
    key: int
    inputs: tuple[Input, ...]
    attempts: int = 1
    started_calls: frozenset[str] = frozenset()
    """Writes that may have had their effect, whether or not a result is stored."""


def get(tx: Tx, conversation_id: int) -> OpenTurn | None:
    query = "SELECT key, inputs, attempts, started_calls FROM turns WHERE conversation_id = ?"
    row = tx.execute(query, (conversation_id,)).fetchone()
    return OpenTurn(row[0], _INPUTS.validate_json(row[1]), row[2], frozenset(row[3].split())) if row else None


def has_ended(tx: Tx, conversation_id: int, namespace: str, turn: int) -> bool:
    query = """SELECT 1 FROM events WHERE key >= ?3 AND +conversation_id = ?1 AND namespace = ?2
               AND turn = ?3 AND type = 'agent_output'"""
    return tx.execute(query, (conversation_id, namespace, turn)).fetchone() is not None


def involving(tx: Tx, addresses: set[str]) -> list[int]:
    """The conversations whose open turn was started by, or is in the group at, one of these addresses."""
    rows = tx.execute(
        """SELECT DISTINCT c.id FROM turns t JOIN conversations c ON c.id = t.conversation_id, json_each(?) given
           WHERE given.value IN (json_extract(t.inputs, '$[0].sender.address'), c.address, c.group_address)""",
        (json.dumps(list(addresses)),),
    )
    return [conversation_id for (conversation_id,) in rows]


def begin(tx: Tx, conversation_id: int, turn: OpenTurn) -> None:
    inputs = _INPUTS.dump_json(turn.inputs, exclude_defaults=True).decode()
    tx.execute("INSERT INTO turns (conversation_id, key, inputs) VALUES (?, ?, ?)", (conversation_id, turn.key, inputs))


def extend(tx: Tx, conversation_id: int, inputs: tuple[Input, ...]) -> None:
    """Replace the open turn's inputs, now that more have joined it."""
    dumped = _INPUTS.dump_json(inputs, exclude_defaults=True).decode()
    tx.execute("UPDATE turns SET inputs = ? WHERE conversation_id = ?", (dumped, conversation_id))


def count_attempt(tx: Tx, conversation_id: int, change: int = 1) -> None:
    tx.execute("UPDATE turns SET attempts = max(attempts + ?, 0) WHERE conversation_id = ?", (change, conversation_id))


def note_progress(tx: Tx, conversation_id: int, newest_step: int) -> None:
    """Count the attempts afresh if the turn has stored a step or a result since this was last asked."""
    noted = state.get(tx, conversation_id, "turns", "newest_step")  # keys only rise, so an earlier turn's is lower
    if newest_step > (noted if isinstance(noted, int) else 0):
        state.put(tx, conversation_id, "turns", "newest_step", newest_step)
        tx.execute("UPDATE turns SET attempts = 0 WHERE conversation_id = ?", (conversation_id,))


def start_call(tx: Tx, conversation_id: int, call: str) -> None:
    query = "UPDATE turns SET started_calls = started_calls || ' ' || ? WHERE conversation_id = ?"
    tx.execute(query, (call, conversation_id))


def note_outage(tx: Tx, conversation_id: int) -> bool:
    """Record an outage, and say whether it is this turn's first. Being killed in one is not held against the turn."""
    query = """UPDATE turns SET attempts = 0, told_of_outage = told_of_outage + 1
               WHERE conversation_id = ? RETURNING told_of_outage"""
    return tx.execute(query, (conversation_id,)).fetchall() == [(1,)]


def end(tx: Tx, conversation_id: int) -> None:
    tx.execute("DELETE FROM turns WHERE conversation_id = ?", (conversation_id,))
