"""What is remembered about people, and the turns that have yet to be read for it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from bot import Conversation, Event, Origin, Tx

CHANGED = "profiles.changed"

Priority = Literal["cardinal", "central", "requirement", "secondary", "key_fact"]
Kind = Literal["user", "feedback", "project", "reference"]
Scope = Literal["conversation", "feature", "global"]


class Memory(BaseModel, frozen=True):
    """One entry of a profile."""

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
    """A person's turn that extraction has yet to read."""

    conversation_id: int
    sender: str
    turn: int
    time: int


def _give_origins(tx: Tx) -> None:
    """Give each older entry the origin of its last source."""
    tx.execute(
        """UPDATE profile_entries SET entry = json_set(entry, '$.origin', json((
               SELECT json_object('conversation', conversation_id, 'turn', turn, 'person', sender)
               FROM events WHERE key = json_extract(entry, '$.sources[#-1]'))))
           WHERE json_extract(entry, '$.sources[#-1]') IN (SELECT key FROM events)
           AND json_extract(entry, '$.origin') IS NULL"""
    )


# A database of format 8 has the first step's tables already.
MIGRATIONS = (
    """
-- An owner is a person, or # and a conversation's id.
CREATE TABLE IF NOT EXISTS profile_entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    entry TEXT NOT NULL,
    UNIQUE (owner, name)
);

-- Events with a lower key were written before this author last removed an entry, and may be the source of no new one.
CREATE TABLE IF NOT EXISTS profile_removals (
    owner TEXT NOT NULL,
    author TEXT NOT NULL,
    key INTEGER NOT NULL,
    PRIMARY KEY (owner, author)
) WITHOUT ROWID;

-- People's turns that extraction has yet to read.
CREATE TABLE IF NOT EXISTS profile_queue (
    conversation_id INTEGER NOT NULL,
    sender TEXT NOT NULL,
    turn INTEGER NOT NULL,
    last_key INTEGER NOT NULL, -- none of the turn's events has a higher one
    time INTEGER NOT NULL,
    retry_at INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (conversation_id, sender, turn)
) WITHOUT ROWID;
""",
    _give_origins,
)


def _owner(tx: Tx, conversation: Conversation, scope: Scope = "global") -> str:
    """Whose an entry of this scope is. A group never leads to a person, so it cannot reach anything private."""
    if conversation.group or scope != "global":
        return f"#{conversation.id}"
    return tx.person(conversation.address).id


def _owners(tx: Tx, conversation: Conversation) -> tuple[str, str]:
    return _owner(tx, conversation), _owner(tx, conversation, "conversation")


def visible(tx: Tx, conversation: Conversation) -> list[Memory]:
    """The entries that the conversation can see, least recently changed first."""
    rows = tx.execute("SELECT entry FROM profile_entries WHERE owner IN (?, ?) ORDER BY id", _owners(tx, conversation))
    return [Memory.model_validate_json(entry) for (entry,) in rows]


def put(tx: Tx, conversation: Conversation, memory: Memory) -> None:
    """Store the entry. It replaces any of the same name, in whichever scope."""
    remove(tx, conversation, [memory.name])
    row = (_owner(tx, conversation, memory.scope), memory.name, memory.model_dump_json(exclude_defaults=True))
    tx.execute("INSERT INTO profile_entries (owner, name, entry) VALUES (?, ?, ?)", row)


def remove(tx: Tx, conversation: Conversation, names: Iterable[str]) -> None:
    for name in names:
        tx.execute("DELETE FROM profile_entries WHERE owner IN (?, ?) AND name = ?", (*_owners(tx, conversation), name))
        tx.announce(CHANGED, conversation.id)


def revision(tx: Tx) -> int:
    """A number that changes when any process adds an entry."""
    return int(tx.execute("SELECT coalesce(max(id), 0) FROM profile_entries").fetchone()[0])


def bar_sources(tx: Tx, conversation: Conversation, author: str, below: int) -> None:
    """Let no new entry of this author's cite an event with a key under `below`."""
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
    rows = [
        (each.conversation_id, each.sender, each.turn, tx.history(each.conversation_id).next_key(), each.time)
        for each in turns
    ]
    tx.executemany("INSERT OR IGNORE INTO profile_queue VALUES (?, ?, ?, ?, ?, 0)", rows)


def due(tx: Tx, quiet_before: int, max_turns: int, after: tuple[int, str], limit: int) -> list[tuple[int, str]]:
    """Conversations that are between turns, each with a sender who has gone quiet or has said enough.

    They come in the table's own order, so that working through a backlog reads it once.
    """
    in_turn = json.dumps([work.conversation_id for work in tx.pending() if work.in_turn])
    query = """SELECT conversation_id, sender FROM profile_queue
               WHERE (conversation_id, sender) > (?, ?) AND conversation_id NOT IN (SELECT value FROM json_each(?))
               GROUP BY 1, 2 HAVING max(retry_at) <= ? AND (max(time) <= ? OR count(*) >= ?) ORDER BY 1, 2 LIMIT ?"""
    return tx.execute(query, (*after, in_turn, tx.clock.now_ms(), quiet_before, max_turns, limit)).fetchall()


def queued(tx: Tx, conversation_id: int, sender: str, limit: int) -> list[tuple[int, int]]:
    """The oldest turns, each as the range of keys that holds its events."""
    query = "SELECT turn, last_key FROM profile_queue WHERE conversation_id = ? AND sender = ? ORDER BY turn LIMIT ?"
    return tx.execute(query, (conversation_id, sender, limit)).fetchall()


def exchange(tx: Tx, conversation_id: int, turn: int, last_key: int) -> list[Event]:
    """The person's messages in a turn, and its answers."""
    rows = tx.execute(
        """SELECT key FROM events WHERE key BETWEEN ?1 AND ?2 AND turn = ?1 AND +conversation_id = ?3
            AND type IN ('external_input', 'agent_output') AND json_extract(details, '$.source') IS NULL
            AND json_extract(details, '$.unanswered') IS NULL""",
        (turn, last_key, conversation_id),
    )
    return [event for _, event in sorted(tx.history(conversation_id).get(key for (key,) in rows).items())]


def dequeue(tx: Tx, conversation_id: int, sender: str, last_turn: int) -> None:
    query = "DELETE FROM profile_queue WHERE conversation_id = ? AND sender = ? AND turn <= ?"
    tx.execute(query, (conversation_id, sender, last_turn))


def postpone(tx: Tx, conversation_id: int, sender: str, until: int, drop_before: int) -> None:
    """Put off reading the sender's turns, and give up on those from before `drop_before`."""
    theirs = "conversation_id = ? AND sender = ?"
    tx.execute(f"DELETE FROM profile_queue WHERE time < ? AND {theirs}", (drop_before, conversation_id, sender))
    tx.execute(f"UPDATE profile_queue SET retry_at = ? WHERE {theirs}", (until, conversation_id, sender))
