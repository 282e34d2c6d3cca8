"""What is remembered about people, and the turns that have yet to be read for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from bot import Conversation, Event, Origin, Tx
from bot.store import events

CHANGED = "profiles.changed"

Priority = Literal["cardinal", "central", "requirement", "secondary", "key_fact"]
Kind = Literal["user", "feedback", "project", "reference"]
Scope = Literal["conversation", "feature", "global"]


class Memory(BaseModel, frozen=True):
    name: str
    text: str
    priority: Priority = "key_fact"
    type: Kind = "user"
    title: str = ""
    description: str = ""
    scope: Scope = "global"
    namespace: str = ""
    """In the feature scope, that of the agent whose note it is."""
    author: str = ""
    """In a group, the address of the member who said it."""
    speaker: str = ""
    sources: tuple[int, ...] = ()
    """The keys of the events that it came from, oldest first."""
    clause_sources: tuple[tuple[int, ...], ...] = ()
    """The same for each clause of the text, if they differ."""
    origin: Origin | None = None
    """The turn that it last came from."""


@dataclass(frozen=True, slots=True)
class Unread:
    conversation_id: int
    sender: str
    turn: int
    time: int


def _owner(tx: Tx, conversation: Conversation, scope: Scope = "global") -> str:
    """A group never leads to a person, so nothing private can be read or written from one."""
    if conversation.group or scope != "global":
        return f"#{conversation.id}"
    return tx.person(conversation.address).id


def _owners(tx: Tx, conversation: Conversation) -> tuple[str, str]:
    return _owner(tx, conversation), _owner(tx, conversation, "conversation")


def visible(tx: Tx, conversation: Conversation) -> list[Memory]:
    """Least recently changed first."""
    rows = tx.execute("SELECT entry FROM profile_entries WHERE owner IN (?, ?) ORDER BY id", _owners(tx, conversation))
    return [Memory.model_validate_json(entry) for (entry,) in rows]


def put(tx: Tx, conversation: Conversation, memory: Memory) -> None:
    """It replaces any of the same name, in whichever scope."""
    remove(tx, conversation, [memory.name])
    row = (_owner(tx, conversation, memory.scope), memory.name, memory.model_dump_json(exclude_defaults=True))
    tx.execute("INSERT INTO profile_entries (owner, name, entry) VALUES (?, ?, ?)", row)


def remove(tx: Tx, conversation: Conversation, names: Iterable[str]) -> None:
    for name in names:
        tx.execute("DELETE FROM profile_entries WHERE owner IN (?, ?) AND name = ?", (*_owners(tx, conversation), name))
        tx.announce(CHANGED, conversation.id)


def revision(tx: Tx) -> int:
    """It changes when any process adds an entry."""
    return int(tx.execute("SELECT coalesce(max(id), 0) FROM profile_entries").fetchone()[0])


def bar_sources(tx: Tx, conversation: Conversation, author: str, below: int) -> None:
    query = "INSERT INTO profile_removals VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET key = max(key, excluded.key)"
    tx.execute(query, (_owner(tx, conversation), author, below))


def first_source(tx: Tx, conversation: Conversation, author: str) -> int:
    """The lowest key that a new entry of this author's may cite."""
    query = "SELECT key FROM profile_removals WHERE owner = ? AND author = ?"
    row = tx.execute(query, (_owner(tx, conversation), author)).fetchone()
    return int(row[0]) if row else 0


def clear(tx: Tx, conversation: Conversation) -> None:
    remove(tx, conversation, [memory.name for memory in visible(tx, conversation)])
    tx.execute("DELETE FROM profile_removals WHERE owner = ?", (_owner(tx, conversation, "conversation"),))
    tx.execute("DELETE FROM profile_queue WHERE conversation_id = ?", (conversation.id,))


def enqueue(tx: Tx, turns: Sequence[Unread]) -> None:
    last_key = events.next_key(tx)
    rows = ((turn.conversation_id, turn.sender, turn.turn, last_key, turn.time) for turn in turns)
    tx.executemany("INSERT OR IGNORE INTO profile_queue VALUES (?, ?, ?, ?, ?, 0)", rows)


def due(tx: Tx, quiet_before: int, most_turns: int, after: tuple[int, str], limit: int) -> list[tuple[int, str]]:
    """Conversations that are between turns, each with a sender who has gone quiet or has said enough.

    They come in the table's own order, so that working through a backlog reads it once.
    """
    query = """SELECT conversation_id, sender FROM profile_queue
               WHERE (conversation_id, sender) > (?, ?) AND conversation_id NOT IN (SELECT conversation_id FROM turns)
               GROUP BY 1, 2 HAVING max(retry_at) <= ? AND (max(time) <= ? OR count(*) >= ?) ORDER BY 1, 2 LIMIT ?"""
    return tx.execute(query, (*after, tx.clock.now_ms(), quiet_before, most_turns, limit)).fetchall()


def queued(tx: Tx, conversation_id: int, sender: str, limit: int) -> list[tuple[int, int]]:
    """The oldest turns, each as the range of keys that holds its events."""
    query = "SELECT turn, last_key FROM profile_queue WHERE conversation_id = ? AND sender = ? ORDER BY turn LIMIT ?"
    return tx.execute(query, (conversation_id, sender, limit)).fetchall()


def exchange(tx: Tx, conversation_id: int, turn: int, last_key: int) -> list[Event]:
    """The person's messages in a turn, and its answers."""
    rows = tx.execute(
        f"""SELECT {events.COLUMNS} FROM events WHERE key BETWEEN ?1 AND ?2 AND turn = ?1 AND +conversation_id = ?3
            AND type IN ('external_input', 'agent_output') AND json_extract(details, '$.source') IS NULL
            AND json_extract(details, '$.unanswered') IS NULL ORDER BY key""",
        (turn, last_key, conversation_id),
    )
    return [events.from_row(row) for row in rows]


def dequeue(tx: Tx, conversation_id: int, sender: str, last_turn: int) -> None:
    query = "DELETE FROM profile_queue WHERE conversation_id = ? AND sender = ? AND turn <= ?"
    tx.execute(query, (conversation_id, sender, last_turn))


def postpone(tx: Tx, conversation_id: int, sender: str, until: int, drop_before: int) -> None:
    theirs = "conversation_id = ? AND sender = ?"
    tx.execute(f"DELETE FROM profile_queue WHERE time < ? AND {theirs}", (drop_before, conversation_id, sender))
    tx.execute(f"UPDATE profile_queue SET retry_at = ? WHERE {theirs}", (until, conversation_id, sender))
