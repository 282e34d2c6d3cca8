"""The passages of a chat's documents, and their index. A message's files count as one document."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bot import Event, Tx
from bot.features.knowledge.passages import Cut

NAME = "knowledge"


def _note_first_key(tx: Tx) -> None:
    tx.state(NAME).set("first_key", tx.history(0).next_key())


# The index is an ordinary table and not FTS5: its rows then leave the disk and the backups as any others do.
MIGRATIONS = (
    """
-- Written last. Until then the message's passages are not searched, and a restart writes them again.
CREATE TABLE documents (
    conversation_id INTEGER NOT NULL,
    key INTEGER NOT NULL, -- the message's
    passages INTEGER NOT NULL,
    characters INTEGER NOT NULL,
    problem TEXT NOT NULL, -- why a file, or a part of one, is not searched
    attempts INTEGER NOT NULL,
    retry_at INTEGER, -- set while a download that failed is still to be tried again
    PRIMARY KEY (conversation_id, key)
) WITHOUT ROWID;

CREATE TABLE passages (
    conversation_id INTEGER NOT NULL,
    key INTEGER NOT NULL,
    number INTEGER NOT NULL,
    name TEXT NOT NULL,
    place TEXT NOT NULL,
    text TEXT NOT NULL,
    was_shown INTEGER NOT NULL DEFAULT 0, -- so a result or an answer may hold a copy
    PRIMARY KEY (conversation_id, key, number)
);

CREATE TABLE passage_terms (
    conversation_id INTEGER NOT NULL,
    term TEXT NOT NULL,
    key INTEGER NOT NULL,
    holders INTEGER NOT NULL,
    numbers TEXT NOT NULL, -- a JSON array
    PRIMARY KEY (conversation_id, term, key)
) WITHOUT ROWID;
""",
    _note_first_key,
)

_AMONG = "IN (SELECT value FROM json_each(?))"
# The first condition is word for word that of an index on events.
_UNREAD = """events e WHERE json_extract(details, '$.attachments') IS NOT NULL
    AND EXISTS (SELECT 1 FROM json_each(details, '$.attachments')
                WHERE json_extract(value, '$.kind') = 'file' AND json_extract(value, '$.ref') IS NOT NULL)
    AND NOT EXISTS (SELECT 1 FROM documents d
                    WHERE d.conversation_id = e.conversation_id AND d.key = e.key AND retry_at IS NULL)"""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What came of reading a message's files."""

    passages: int = 0
    characters: int = 0
    problem: str = ""
    attempts: int = 0
    retry_at: int | None = None


def first_key(tx: Tx) -> int:
    """Messages before this key came while the bot did not yet read documents."""
    key = tx.state(NAME).get("first_key")
    return key if isinstance(key, int) else 0


def chats_with_documents(tx: Tx) -> set[int]:
    return {row[0] for row in tx.execute("SELECT DISTINCT conversation_id FROM documents")}


def chats_with_unread(tx: Tx) -> set[int]:
    return {row[0] for row in tx.execute(f"SELECT DISTINCT +conversation_id FROM {_UNREAD}")}


def unread(tx: Tx, conversation_id: int) -> list[int]:
    """The keys of the messages whose files have yet to be read, newest first."""
    rows = tx.execute(f"SELECT e.key FROM {_UNREAD} AND conversation_id = ?", (conversation_id,))
    return sorted((key for (key,) in rows), reverse=True)


def outcomes(tx: Tx, conversation_id: int) -> dict[int, Outcome]:
    """By their message's key, oldest first."""
    query = "SELECT key, passages, characters, problem, attempts, retry_at FROM documents WHERE conversation_id = ?"
    return {row[0]: Outcome(*row[1:]) for row in tx.execute(f"{query} ORDER BY key", (conversation_id,))}


def add_passages(tx: Tx, conversation_id: int, key: int, first: int, cuts: Sequence[Cut]) -> bool:
    """Store passages, numbered from `first`. Like `add_terms`, it stores nothing and says no if the message is gone."""
    if is_stored := _is_stored(tx, conversation_id, key):
        tx.execute(
            """INSERT INTO passages (conversation_id, key, number, name, place, text)
               SELECT ?, ?, ? + key, json_extract(value, '$[0]'), json_extract(value, '$[1]'),
                      json_extract(value, '$[2]') FROM json_each(?)""",
            (conversation_id, key, first, json.dumps(cuts, ensure_ascii=False)),
        )
    return is_stored


def add_terms(tx: Tx, conversation_id: int, key: int, postings: Sequence[tuple[str, list[int]]]) -> bool:
    if is_stored := _is_stored(tx, conversation_id, key):
        tx.execute(
            """INSERT INTO passage_terms SELECT ?, key, ?, json_array_length(value), value FROM json_each(?)""",
            (conversation_id, key, json.dumps(dict(postings), ensure_ascii=False)),
        )
    return is_stored


def finish(tx: Tx, conversation_id: int, key: int, outcome: Outcome) -> None:
    if _is_stored(tx, conversation_id, key):
        values = (outcome.passages, outcome.characters, outcome.problem, outcome.attempts, outcome.retry_at)
        tx.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?, ?, ?, ?)", (conversation_id, key, *values))


def remove(tx: Tx, conversation_id: int, keys: Collection[int]) -> None:
    values = (conversation_id, json.dumps(list(keys)))
    tx.execute(f"DELETE FROM documents WHERE conversation_id = ? AND key {_AMONG}", values)
    # Terms are written after passages, and finding them by key reads the chat's whole index.
    if tx.execute(f"DELETE FROM passages WHERE conversation_id = ? AND key {_AMONG}", values).rowcount:
        tx.execute(f"DELETE FROM passage_terms WHERE conversation_id = ? AND key {_AMONG}", values)


def remove_all(tx: Tx, conversation_id: int) -> None:
    for table in "documents", "passages", "passage_terms":
        tx.execute(f"DELETE FROM {table} WHERE conversation_id = ?", (conversation_id,))


def searched(tx: Tx, conversation_id: int, namespaces: Sequence[str], since: int, until: int) -> dict[int, int]:
    """How many passages each message of that time has, by its key."""
    query = f"""SELECT d.key, passages FROM documents d CROSS JOIN events e ON e.key = d.key
                WHERE d.conversation_id = ? AND passages AND namespace {_AMONG} AND time BETWEEN ? AND ?"""
    return dict(tx.execute(query, (conversation_id, json.dumps(list(namespaces)), since, until)).fetchall())


def frequencies(tx: Tx, conversation_id: int, terms: Sequence[str]) -> dict[str, int]:
    """How many passages hold each term."""
    query = """SELECT value, (SELECT total(holders) FROM passage_terms WHERE conversation_id = ? AND term = value)
               FROM json_each(?)"""
    return {term: int(count) for term, count in tx.execute(query, (conversation_id, json.dumps(list(terms))))}


def holders(tx: Tx, conversation_id: int, term: str) -> list[tuple[int, list[int]]]:
    """Each message that holds the term, with the numbers of those passages."""
    query = """SELECT json_group_array(json_array(key, json(numbers))) FROM passage_terms
               WHERE conversation_id = ? AND term = ?"""
    return list(json.loads(tx.execute(query, (conversation_id, term)).fetchone()[0]))


def cuts(tx: Tx, conversation_id: int, key: int, first: int, count: int) -> list[Cut]:
    query = """SELECT name, place, text FROM passages WHERE conversation_id = ? AND key = ? AND number >= ?
               ORDER BY number LIMIT ?"""
    return [Cut(*row) for row in tx.execute(query, (conversation_id, key, first, count))]


def not_yet_shown(tx: Tx, conversation_id: int, passages: Collection[tuple[int, int]]) -> bool:
    query = "SELECT 1 FROM passages WHERE (conversation_id, key, number) = (?, ?, ?) AND NOT was_shown"
    return any(tx.execute(query, (conversation_id, *passage)).fetchone() for passage in passages)


def mark_shown(tx: Tx, conversation_id: int, passages: Collection[tuple[int, int]]) -> None:
    query = "UPDATE passages SET was_shown = 1 WHERE (conversation_id, key, number) = (?, ?, ?)"
    tx.executemany(query, [(conversation_id, *passage) for passage in passages])


def shown(tx: Tx, conversation_id: int, keys: Collection[int]) -> list[str]:
    """The texts and file names of those of the messages' passages that have been given out."""
    query = f"SELECT name, text FROM passages WHERE conversation_id = ? AND key {_AMONG} AND was_shown"
    rows = tx.execute(query, (conversation_id, json.dumps(list(keys))))
    return list(dict.fromkeys(text for row in rows for text in row))


def message(tx: Tx, conversation_id: int, key: int) -> Event | None:
    return tx.history(conversation_id).get([key]).get(key)


def _is_stored(tx: Tx, conversation_id: int, key: int) -> bool:
    query = "SELECT 1 FROM events WHERE key = ? AND +conversation_id = ?"
    return tx.execute(query, (key, conversation_id)).fetchone() is not None
