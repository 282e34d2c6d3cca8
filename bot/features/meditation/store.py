"""Which conversations are owed a meditation."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot import Tx

SOURCE = "meditation"

_IDLE = """conversation_id NOT IN (SELECT conversation_id FROM turns)
           AND NOT EXISTS (SELECT 1 FROM inbox WHERE inbox.conversation_id = meditations.conversation_id)"""


@dataclass(frozen=True, slots=True)
class TurnEnded:
    conversation_id: int
    time: int
    by_person: bool


@dataclass(frozen=True, slots=True)
class Due:
    conversation_id: int
    quiet_since: int
    previous: int | None


def note_turns(tx: Tx, ended: Sequence[TurnEnded]) -> None:
    tx.executemany(
        """INSERT INTO meditations VALUES (?, ?, ?, NULL)
           ON CONFLICT DO UPDATE SET quiet_since = excluded.quiet_since, armed = armed OR excluded.armed""",
        ((turn.conversation_id, turn.time, turn.by_person) for turn in ended),
    )


def next_due(tx: Tx, quiet_before: int) -> Due | None:
    """The one that has been quiet for longest."""
    query = f"""SELECT conversation_id, quiet_since, previous FROM meditations
                WHERE armed AND quiet_since <= ? AND {_IDLE} ORDER BY quiet_since LIMIT 1"""
    row = tx.execute(query, (quiet_before,)).fetchone()
    return Due(*row) if row else None


def take(tx: Tx, due: Due) -> bool:
    """Disarm it, unless the conversation has stirred since it was found due."""
    query = f"UPDATE meditations SET armed = 0, previous = ? WHERE conversation_id = ? AND quiet_since = ? AND {_IDLE}"
    return tx.execute(query, (tx.clock.now_ms(), due.conversation_id, due.quiet_since)).rowcount == 1


def under_way(tx: Tx) -> int:
    query = """SELECT (SELECT count(*) FROM turns WHERE json_extract(inputs, '$[0].source') = ?1)
                    + (SELECT count(*) FROM inbox WHERE json_extract(input, '$.source') = ?1)"""
    return int(tx.execute(query, (SOURCE,)).fetchone()[0])


def clear(tx: Tx, conversation_id: int) -> None:
    tx.execute("DELETE FROM meditations WHERE conversation_id = ?", (conversation_id,))
