"""Which conversations are owed a meditation."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from bot import Tx

SOURCE = "meditation"

# A database of format 8 has the first step's tables already.
MIGRATIONS = (
    """
CREATE TABLE IF NOT EXISTS meditations (
    conversation_id INTEGER PRIMARY KEY,
    quiet_since INTEGER NOT NULL, -- when its last turn ended
    armed INTEGER NOT NULL, -- a person has written since the last meditation
    previous INTEGER
);
CREATE INDEX IF NOT EXISTS meditations_armed ON meditations (quiet_since) WHERE armed;
""",
)


@dataclass(frozen=True, slots=True)
class TurnEnded:
    conversation_id: int
    time: int
    by_person: bool


@dataclass(frozen=True, slots=True)
class Due:
    """A conversation that is owed a meditation."""

    conversation_id: int
    quiet_since: int
    previous: int | None


def note_turns(tx: Tx, ended: Sequence[TurnEnded]) -> None:
    """Record when each conversation went quiet. A person's turn also arms it."""
    tx.executemany(
        """INSERT INTO meditations VALUES (?, ?, ?, NULL)
           ON CONFLICT DO UPDATE SET quiet_since = excluded.quiet_since, armed = armed OR excluded.armed""",
        ((turn.conversation_id, turn.time, turn.by_person) for turn in ended),
    )


def next_due(tx: Tx, quiet_before: int) -> Due | None:
    """The armed, idle conversation that has been quiet for longest."""
    query = """SELECT conversation_id, quiet_since, previous FROM meditations
               WHERE armed AND quiet_since <= ? AND conversation_id NOT IN (SELECT value FROM json_each(?))
               ORDER BY quiet_since LIMIT 1"""
    row = tx.execute(query, (quiet_before, json.dumps(list(_busy(tx))))).fetchone()
    return Due(*row) if row else None


def take(tx: Tx, due: Due) -> bool:
    """Disarm the conversation. False if it has stirred since it was found due."""
    if due.conversation_id in _busy(tx):
        return False
    query = "UPDATE meditations SET armed = 0, previous = ? WHERE conversation_id = ? AND quiet_since = ?"
    return tx.execute(query, (tx.clock.now_ms(), due.conversation_id, due.quiet_since)).rowcount == 1


def count_under_way(tx: Tx) -> int:
    return sum(work.source == SOURCE for work in tx.pending())


def clear(tx: Tx, conversation_id: int) -> None:
    tx.execute("DELETE FROM meditations WHERE conversation_id = ?", (conversation_id,))


def _busy(tx: Tx) -> set[int]:
    return {work.conversation_id for work in tx.pending()}
