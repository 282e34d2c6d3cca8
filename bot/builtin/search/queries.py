"""Reads of the search index. A term is a run of letters and digits, and reaches FTS5 only as a quoted string."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from bot.builtin.search.index import UNSEARCHED, scoped
from bot.core.events import EventType
from bot.core.storage import Tx

EARLIEST, LATEST = -(2**62), 2**62


@dataclass(frozen=True, slots=True)
class Scope:
    """The events that a search may return."""

    conversation_id: int
    namespaces: Sequence[str]
    types: Sequence[EventType] = tuple(EventType)
    since: int = EARLIEST
    until: int = LATEST
    asking_turn: int | None = None
    """Its inputs are left out: they would be the best match for their own question."""


class Candidate(NamedTuple):
    key: int
    time: int
    type: str
    speaker: str
    length: int


_CANDIDATE = "e.key, e.time, e.type, e.speaker, s.length"
_EVENTS = "events e CROSS JOIN searchable s ON s.key = e.key"
_VISIBLE = f"""e.namespace IN (SELECT value FROM json_each(:namespaces))
    AND e.type IN (SELECT value FROM json_each(:types))
    AND NOT (e.type = '{EventType.INPUT}' AND e.turn IS NOT NULL AND e.turn IS :turn)"""
_IN_SCOPE = f"+e.conversation_id = :conversation AND e.time BETWEEN :since AND :until AND {_VISIBLE}"


def speakers(tx: Tx, conversation_id: int) -> dict[str, int]:
    """How many searchable events each has."""
    query = "SELECT json_group_object(name, events) FROM search_speakers WHERE conversation_id = ?"
    return dict(json.loads(tx.execute(query, (conversation_id,)).fetchone()[0]))


def frequencies(tx: Tx, conversation_id: int, terms: Sequence[str]) -> dict[str, int]:
    """How many events hold each term."""
    query = "SELECT (SELECT count(*) FROM search_terms WHERE search_terms MATCH value) FROM json_each(?)"
    rows = tx.execute(query, (json.dumps([_phrase(conversation_id, term) for term in terms]),))
    return {term: count for term, (count,) in zip(terms, rows, strict=True)}


def holders(tx: Tx, conversation_id: int, terms: Sequence[str], limit: int) -> dict[str, list[int]]:
    """Up to `limit` keys for each term, so its cost does not grow with the history."""
    [(lists,)] = tx.execute(
        """SELECT json_group_array(json((
            SELECT json_group_array(rowid) FROM (SELECT rowid FROM search_terms WHERE search_terms MATCH value LIMIT ?)
        ))) FROM json_each(?)""",
        (limit, json.dumps([_phrase(conversation_id, term) for term in terms])),
    )
    return dict(zip(terms, json.loads(lists), strict=True))


def holding_all(tx: Tx, conversation_id: int, terms: Sequence[str], limit: int, after: int = 0) -> list[int]:
    """The first keys beyond `after` of the events that hold every term, even where no search would find it."""
    either = (f"({_phrase(conversation_id, term)} OR {_phrase(conversation_id, UNSEARCHED + term)})" for term in terms)
    return _first_matches(tx, " AND ".join(either), limit, after) if terms else []


def quoting(tx: Tx, conversation_id: int, terms: Sequence[str], limit: int, after: int) -> set[int]:
    """The events whose quote may be a passage of a text with these terms: it has two in a row, or the only one."""
    phrases = [_phrase(conversation_id, UNSEARCHED + term) for term in terms]
    queries = [" AND ".join(pair) for pair in pairwise(phrases)] or phrases
    return {key for query in queries for key in _first_matches(tx, query, limit, after)}


def _first_matches(tx: Tx, match: str, limit: int, after: int) -> list[int]:
    query = """SELECT json_group_array(rowid)
               FROM (SELECT rowid FROM search_terms WHERE search_terms MATCH ? AND rowid > ? ORDER BY rowid LIMIT ?)"""
    return list(json.loads(tx.execute(query, (match, after, limit)).fetchone()[0]))


def matches(tx: Tx, scope: Scope, weights: Mapping[str, float], limit: int) -> dict[Candidate, float]:
    """The events whose terms weigh most, and that weight."""
    phrases = {_phrase(scope.conversation_id, term): weight for term, weight in weights.items()}
    [(rows,)] = tx.execute(
        f"""SELECT json_group_array(json_array(key, time, type, speaker, length, weight)) FROM (
        SELECT {_CANDIDATE}, weight FROM (
            SELECT t.rowid AS key, sum(w.value) AS weight
            FROM json_each(:phrases) w CROSS JOIN search_terms t WHERE search_terms MATCH w.key GROUP BY t.rowid
        ) hit CROSS JOIN {_EVENTS} WHERE e.key = hit.key AND {_IN_SCOPE}
        ORDER BY weight DESC, e.time DESC, e.key DESC LIMIT :limit)""",
        _values(scope, phrases=json.dumps(phrases, ensure_ascii=False), limit=limit),
    )
    return {Candidate(*row[:-1]): row[-1] for row in json.loads(rows)}


def among(tx: Tx, scope: Scope, keys: Iterable[int]) -> list[Candidate]:
    query = f"SELECT {_CANDIDATE} FROM {_EVENTS} WHERE e.key IN (SELECT value FROM json_each(:keys)) AND {_IN_SCOPE}"
    return [Candidate(*row) for row in tx.execute(query, _values(scope, keys=json.dumps(list(keys))))]


def newest(tx: Tx, scope: Scope, limit: int) -> list[Candidate]:
    rows = tx.execute(
        f"""SELECT {_CANDIDATE} FROM {_EVENTS} WHERE e.conversation_id = :conversation AND {_IN_SCOPE}
        ORDER BY e.time DESC, e.key DESC LIMIT :limit""",
        _values(scope, limit=limit),
    )
    return [Candidate(*row) for row in rows]


def neighbours(
    tx: Tx, scope: Scope, of: Iterable[Candidate], *, later: bool, within: int, limit: int
) -> list[list[Candidate]]:
    """For each, the events next to it in time, nearest first."""
    at = "json_extract(hit.value, '$[1]')"
    beyond, order = (">", "ASC") if later else ("<", "DESC")
    span = f"{at} AND min({at} + :within, :until)" if later else f"max({at} - :within, :since) AND {at}"
    [(lists,)] = tx.execute(
        f"""SELECT json_group_array(json((SELECT json_group_array(json_array(key, time, type, speaker, length)) FROM (
            SELECT {_CANDIDATE} FROM {_EVENTS}
            WHERE e.conversation_id = :conversation AND e.time BETWEEN {span} AND {_VISIBLE}
                AND (+e.time, +e.key) {beyond} ({at}, json_extract(hit.value, '$[0]'))
            ORDER BY e.time {order}, e.key {order} LIMIT :limit
        )))) FROM json_each(:hits) hit""",
        _values(scope, hits=json.dumps([(hit.key, hit.time) for hit in of]), within=within, limit=limit),
    )
    return [[Candidate(*row) for row in rows] for rows in json.loads(lists)]


def first_time(tx: Tx, conversation_id: int) -> int | None:
    [(time,)] = tx.execute("SELECT min(time) FROM events WHERE conversation_id = ?", (conversation_id,))
    return None if time is None else int(time)


def out_of_context(tx: Tx, conversation_id: int) -> tuple[bool, bool]:
    """Whether any event is missing from the projection, and whether any such still waits to be indexed."""
    query = """SELECT
        EXISTS (SELECT 1 FROM events WHERE conversation_id = ?1 AND key NOT IN (SELECT key FROM projection)),
        EXISTS (SELECT 1 FROM search_queue WHERE conversation_id = ?1 AND key NOT IN (SELECT key FROM projection))"""
    [(missing, unindexed)] = tx.execute(query, (conversation_id,))
    return bool(missing), bool(unindexed)


def unseen(tx: Tx, conversation_id: int, keys: Iterable[int]) -> list[int]:
    """Those that the model is shown neither as a message nor in an earlier note."""
    query = """SELECT json_group_array(key) FROM (
        SELECT key FROM projection WHERE conversation_id = ?1 UNION ALL
        SELECT source FROM projection p CROSS JOIN sources s ON s.key = p.key
        WHERE conversation_id = ?1 AND note != '')"""
    shown = set(json.loads(tx.execute(query, (conversation_id,)).fetchone()[0]))
    return [key for key in keys if key not in shown]


def _phrase(conversation_id: int, term: str) -> str:
    return f'"{scoped(conversation_id, term)}"'


def _values(scope: Scope, **more: object) -> dict[str, Any]:
    return {
        "conversation": scope.conversation_id,
        "namespaces": json.dumps(scope.namespaces),
        "types": json.dumps(scope.types),
        "since": scope.since,
        "until": scope.until,
        "turn": scope.asking_turn,
        **more,
    }
