"""What is remembered about people, and the turns that have yet to be read for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from bot.core.chat import Conversation
from bot.core.events import Event
from bot.core.provenance import Origin
from bot.core.storage import Db
from bot.store import events, people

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


def _owner(db: Db, conversation: Conversation, scope: Scope = "global") -> str:
    """A group never leads to a person, so nothing private can be read or written from one."""
    if conversation.group or scope != "global":
        return f"#{conversation.id}"
    return people.person(db, conversation.address)


def _owners(db: Db, conversation: Conversation) -> tuple[str, str]:
    return _owner(db, conversation), _owner(db, conversation, "conversation")


def visible(db: Db, conversation: Conversation) -> list[Memory]:
    """Least recently changed first."""
    rows = db.execute("SELECT entry FROM profile_entries WHERE owner IN (?, ?) ORDER BY id", _owners(db, conversation))
    return [Memory.model_validate_json(entry) for (entry,) in rows]


def put(db: Db, conversation: Conversation, memory: Memory) -> None:
    """It replaces any of the same name, in whichever scope."""
    remove(db, conversation, [memory.name])
    row = (_owner(db, conversation, memory.scope), memory.name, memory.model_dump_json(exclude_defaults=True))
    db.execute("INSERT INTO profile_entries (owner, name, entry) VALUES (?, ?, ?)", row)


def remove(db: Db, conversation: Conversation, names: Iterable[str]) -> None:
    for name in names:
        db.execute("DELETE FROM profile_entries WHERE owner IN (?, ?) AND name = ?", (*_owners(db, conversation), name))
        db.announce(CHANGED, conversation.id)


def revision(db: Db) -> int:
    """It changes when any process adds an entry."""
    return int(db.execute("SELECT coalesce(max(id), 0) FROM profile_entries").fetchone()[0])


def bar_sources(db: Db, conversation: Conversation, author: str, below: int) -> None:
    query = "INSERT INTO profile_removals VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET key = max(key, excluded.key)"
    db.execute(query, (_owner(db, conversation), author, below))


def first_source(db: Db, conversation: Conversation, author: str) -> int:
    """The lowest key that a new entry of this author's may cite."""
    query = "SELECT key FROM profile_removals WHERE owner = ? AND author = ?"
    row = db.execute(query, (_owner(db, conversation), author)).fetchone()
    return int(row[0]) if row else 0


def clear(db: Db, conversation: Conversation) -> None:
    remove(db, conversation, [memory.name for memory in visible(db, conversation)])
    db.execute("DELETE FROM profile_removals WHERE owner = ?", (_owner(db, conversation, "conversation"),))
    db.execute("DELETE FROM profile_queue WHERE conversation_id = ?", (conversation.id,))


def enqueue(db: Db, turns: Sequence[Unread]) -> None:
    last_key = events.next_key(db)
    rows = ((turn.conversation_id, turn.sender, turn.turn, last_key, turn.time) for turn in turns)
    db.executemany("INSERT OR IGNORE INTO profile_queue VALUES (?, ?, ?, ?, ?, 0)", rows)


def due(db: Db, quiet_before: int, most_turns: int, after: tuple[int, str], limit: int) -> list[tuple[int, str]]:
    """Conversations that are between turns, each with a sender who has gone quiet or has said enough.

    They come in the table's own order, so that working through a backlog reads it once.
    """
    query = """SELECT conversation_id, sender FROM profile_queue
               WHERE (conversation_id, sender) > (?, ?) AND conversation_id NOT IN (SELECT conversation_id FROM turns)
               GROUP BY 1, 2 HAVING max(retry_at) <= ? AND (max(time) <= ? OR count(*) >= ?) ORDER BY 1, 2 LIMIT ?"""
    return db.execute(query, (*after, db.clock.now_ms(), quiet_before, most_turns, limit)).fetchall()


def queued(db: Db, conversation_id: int, sender: str, limit: int) -> list[tuple[int, int]]:
    """The oldest turns, each as the range of keys that holds its events."""
    query = "SELECT turn, last_key FROM profile_queue WHERE conversation_id = ? AND sender = ? ORDER BY turn LIMIT ?"
    return db.execute(query, (conversation_id, sender, limit)).fetchall()


def exchange(db: Db, conversation_id: int, turn: int, last_key: int) -> list[Event]:
    """The person's messages in a turn, and its answers."""
    rows = db.execute(
        f"""SELECT {events.COLUMNS} FROM events WHERE key BETWEEN ?1 AND ?2 AND turn = ?1 AND +conversation_id = ?3
            AND type IN ('external_input', 'agent_output') AND json_extract(details, '$.source') IS NULL
            AND json_extract(details, '$.unanswered') IS NULL ORDER BY key""",
        (turn, last_key, conversation_id),
    )
    return [events.from_row(row) for row in rows]


def dequeue(db: Db, conversation_id: int, sender: str, last_turn: int) -> None:
    query = "DELETE FROM profile_queue WHERE conversation_id = ? AND sender = ? AND turn <= ?"
    db.execute(query, (conversation_id, sender, last_turn))


def postpone(db: Db, conversation_id: int, sender: str, until: int, drop_before: int) -> None:
    theirs = "conversation_id = ? AND sender = ?"
    db.execute(f"DELETE FROM profile_queue WHERE time < ? AND {theirs}", (drop_before, conversation_id, sender))
    db.execute(f"UPDATE profile_queue SET retry_at = ? WHERE {theirs}", (until, conversation_id, sender))
