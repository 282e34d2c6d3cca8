"""Writes the search index.

Rows travel as one JSON value: Python gives up its interpreter lock for each row that crosses, and a busy bot is slow to
hand it back.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from bot import Event, EventType, Tx
from bot.kit.terms import all_terms
from bot.store import events

MERGE_PAGES = 200
UNSEARCHED = "§"
"""Begins the terms that only erasure looks up. No query has a term with it."""
FROM_KEYS = "¶"
"""Begins a second copy of each term that an event has only from its search keys."""
_KEYS = "(SELECT value FROM json_each(:keys))"
_SPEAKER = f"iif(type = '{EventType.INPUT}', speaker, '')"
IS_MESSAGE = f"type IN ('{EventType.INPUT}', '{EventType.OUTPUT}')"


@dataclass(frozen=True, slots=True)
class Document:
    """An event as it is indexed."""

    key: int
    terms: Sequence[str]
    length: int
    """In characters. Zero keeps the event out of searches."""


def scoped(conversation_id: int, term: str) -> str:
    return f"{conversation_id}x{term}"


def with_work(tx: Tx) -> list[int]:
    return [row[0] for row in tx.execute("SELECT DISTINCT conversation_id FROM search_queue")]


def waiting(tx: Tx, conversation_id: int, max_events: int, max_characters: int) -> list[Event]:
    """The newest events that have yet to be indexed."""
    rows = tx.execute(
        f"""SELECT {events.COLUMNS} FROM events
        WHERE key IN (SELECT key FROM search_queue WHERE conversation_id = ? ORDER BY key DESC LIMIT ?)
        ORDER BY key DESC""",
        (conversation_id, max_events),
    )
    batch = []
    for event in map(events.from_row, rows):
        batch.append(event)
        if (max_characters := max_characters - len(event.content)) < 0:
            break
    rows.close()
    return batch


def add(tx: Tx, conversation_id: int, documents: Sequence[Document]) -> None:
    """Index the documents that are still in the queue. The others have been indexed or erased since they were read."""
    queued = _dequeue(tx, conversation_id, [document.key for document in documents])
    keyed = dict(
        tx.execute(f"SELECT key, words FROM search_keys WHERE key IN {_KEYS}", {"keys": json.dumps([*queued])})
    )
    rows = []
    for document in sorted(documents, key=lambda document: document.key):
        terms = " ".join(scoped(conversation_id, term) for term in document.terms)
        terms = _with_keys(conversation_id, terms, keyed.get(document.key), is_searched=document.length > 0)
        if (document.length or terms) and document.key in queued:
            rows.append((document.key, terms, document.length))
    values = {"conversation": conversation_id, "rows": json.dumps(rows, ensure_ascii=False)}
    new = "json_each(:rows) CROSS JOIN events e ON e.key = json_extract(value, '$[0]')"
    tx.execute(f"INSERT INTO search_terms (rowid, terms) SELECT e.key, json_extract(value, '$[1]') FROM {new}", values)
    tx.execute(
        f"""INSERT INTO searchable SELECT e.key, :conversation, json_extract(value, '$[2]'), e.{IS_MESSAGE} FROM {new}
        WHERE json_extract(value, '$[2]')""",
        values,
    )
    _count_speakers(tx, conversation_id, [row[0] for row in rows if row[2]], +1)


def renew_keys(tx: Tx, conversation_id: int, keys: Sequence[int]) -> None:
    """Bring the terms of these events in line with their search keys. Those in the queue get theirs from `add`."""
    rows = tx.execute(
        """SELECT value, (SELECT terms FROM search_terms WHERE rowid = value),
                  (SELECT words FROM search_keys WHERE key = value), value IN (SELECT key FROM searchable)
           FROM json_each(?1) WHERE NOT EXISTS (
               SELECT 1 FROM search_queue q WHERE q.conversation_id = ?2 AND q.key = value) ORDER BY value""",
        (json.dumps(keys), conversation_id),
    ).fetchall()
    for key, old, words, is_searched in rows:
        if (terms := _with_keys(conversation_id, without_keys(old or ""), words, is_searched)) != (old or ""):
            tx.execute("INSERT OR REPLACE INTO search_terms (rowid, terms) VALUES (?, ?)", (key, terms))


def without_keys(terms: str) -> str:
    """A row of the index, less what it has from search keys."""
    marked = {term for term in terms.split() if FROM_KEYS in term}
    added = marked | {term.replace(FROM_KEYS, "") for term in marked}
    return " ".join(term for term in terms.split() if term not in added)


def keys_of(tx: Tx, conversation_id: int) -> list[int]:
    query = "SELECT json_group_array(key) FROM events WHERE conversation_id = ?"
    return sorted(json.loads(tx.execute(query, (conversation_id,)).fetchone()[0]))


def remove(tx: Tx, conversation_id: int, keys: Sequence[int]) -> None:
    """Take events out of the index. Their terms stay on disk, unreachable, until it is merged."""
    _dequeue(tx, conversation_id, keys)
    query = f"DELETE FROM searchable WHERE key IN {_KEYS} AND +conversation_id = :conversation RETURNING key"
    indexed = [key for (key,) in tx.execute(query, {"conversation": conversation_id, "keys": json.dumps(keys)})]
    tx.execute(f"DELETE FROM search_terms WHERE rowid IN {_KEYS}", {"keys": json.dumps(keys)})
    _count_speakers(tx, conversation_id, indexed, -1)
    tx.execute("DELETE FROM search_speakers WHERE conversation_id = ? AND events = 0", (conversation_id,))


def merge_some(tx: Tx, first: bool) -> bool:
    """One short step of `merge_all`. Says whether to call again."""
    [(before,)] = tx.execute("SELECT total_changes()")
    pages = -MERGE_PAGES if first else MERGE_PAGES  # a negative number starts a merge of every segment
    tx.execute("INSERT INTO search_terms (search_terms, rank) VALUES ('merge', ?)", (pages,))
    return bool(tx.execute("SELECT total_changes() - ? > 1", (before,)).fetchone()[0])


def merge_all(tx: Tx) -> None:
    tx.execute("INSERT INTO search_terms (search_terms) VALUES ('optimize')")


def _with_keys(conversation_id: int, terms: str, words: str | None, is_searched: bool) -> str:
    if not words:
        return terms
    own, marks = set(terms.split()), ("", FROM_KEYS) if is_searched else (FROM_KEYS,)
    new = [term for term in all_terms(words) if scoped(conversation_id, term) not in own]
    return " ".join([terms, *(scoped(conversation_id, mark + term) for term in new for mark in marks)]).strip()


def _dequeue(tx: Tx, conversation_id: int, keys: Sequence[int]) -> set[int]:
    values = {"conversation": conversation_id, "keys": json.dumps(keys)}
    queued = f"search_queue WHERE conversation_id = :conversation AND key IN {_KEYS}"
    [(found,)] = tx.execute(f"SELECT json_group_array(key) FROM {queued}", values)
    tx.execute(f"DELETE FROM {queued}", values)
    return set(json.loads(found))


def _count_speakers(tx: Tx, conversation_id: int, keys: Sequence[int], sign: int) -> None:
    tx.execute(
        f"""INSERT INTO search_speakers
        SELECT :conversation, {_SPEAKER}, :sign * count(*) FROM events WHERE key IN {_KEYS} GROUP BY 2
        ON CONFLICT DO UPDATE SET events = events + excluded.events""",
        {"conversation": conversation_id, "keys": json.dumps(keys), "sign": sign},
    )
