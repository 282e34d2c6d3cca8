"""Reads of the search index. A term is a run of letters and digits, and reaches FTS5 only as a quoted string."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bot import EventType, Tx
from bot.builtin.search.index import IS_MESSAGE, scoped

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
    unseen: bool = False
    """Only the events that have left the context."""


class Candidate(NamedTuple):
    """An event that a search may return, with what it is ranked by."""

    key: int
    time: int
    type: str
    speaker: str
    length: int


_CANDIDATE = "e.key, e.time, e.type, e.speaker, s.length"
_EVENTS = "events e CROSS JOIN searchable s ON s.key = e.key"
_VISIBLE = f"""e.namespace IN (SELECT value FROM json_each(:namespaces))
    AND e.type IN (SELECT value FROM json_each(:types))
    AND NOT (e.type = '{EventType.INPUT}' AND e.turn IS NOT NULL AND e.turn IS :turn)
    AND NOT (:unseen AND e.key IN (SELECT key FROM projection WHERE conversation_id = :conversation))"""
_IN_SCOPE = f"+e.conversation_id = :conversation AND e.time BETWEEN :since AND :until AND {_VISIBLE}"


@dataclass(frozen=True, slots=True)
class Index:
    """One conversation's index, in one transaction. Counts and keys are of all of it; candidates are in the scope."""

    tx: Tx
    scope: Scope

    def speakers(self) -> dict[str, int]:
        """How many searchable events each speaker has."""
        query = "SELECT json_group_object(name, events) FROM search_speakers WHERE conversation_id = ?"
        return dict(json.loads(self.tx.execute(query, (self.scope.conversation_id,)).fetchone()[0]))

    def frequencies(self, terms: Sequence[str]) -> dict[str, int]:
        """How many events hold each term."""
        query = "SELECT (SELECT count(*) FROM search_terms WHERE search_terms MATCH value) FROM json_each(?)"
        rows = self.tx.execute(query, (json.dumps([_phrase(self.scope.conversation_id, term) for term in terms]),))
        return {term: count for term, (count,) in zip(terms, rows, strict=True)}

    def counts(self, choices: Sequence[Sequence[str]], limit: int) -> list[int]:
        """For each choice of terms, how many events hold any of them, counted up to `limit`."""
        query = """SELECT json_group_array((
            SELECT count(*) FROM (SELECT 1 FROM search_terms WHERE search_terms MATCH value LIMIT ?)
        )) FROM json_each(?)"""
        return list(json.loads(self.tx.execute(query, (limit, self._any_of(choices))).fetchone()[0]))

    def holders(self, choices: Sequence[Sequence[str]], limit: int) -> list[list[int]]:
        """For each choice of terms, the keys of the last `limit` events that hold any of them."""
        query = """SELECT json_group_array(json((
            SELECT json_group_array(rowid)
            FROM (SELECT rowid FROM search_terms WHERE search_terms MATCH value ORDER BY rowid DESC LIMIT ?)
        ))) FROM json_each(?)"""
        return list(json.loads(self.tx.execute(query, (limit, self._any_of(choices))).fetchone()[0]))

    def keys(self) -> set[int]:
        """The keys of all events between the scope's times."""
        query = """SELECT json_group_array(key) FROM events
                   WHERE conversation_id = :conversation AND time BETWEEN :since AND :until"""
        return set(json.loads(self.tx.execute(query, self._values()).fetchone()[0]))

    def matches(self, weights: Mapping[str, float], limit: int) -> dict[Candidate, float]:
        """The events whose terms weigh most, and that weight."""
        phrases = {_phrase(self.scope.conversation_id, term): weight for term, weight in weights.items()}
        [(rows,)] = self.tx.execute(
            f"""SELECT json_group_array(json_array(key, time, type, speaker, length, weight)) FROM (
            SELECT {_CANDIDATE}, weight FROM (
                SELECT t.rowid AS key, sum(w.value) AS weight
                FROM json_each(:phrases) w CROSS JOIN search_terms t WHERE search_terms MATCH w.key GROUP BY t.rowid
            ) hit CROSS JOIN {_EVENTS} WHERE e.key = hit.key AND {_IN_SCOPE}
            ORDER BY weight DESC, e.time DESC, e.key DESC LIMIT :limit)""",
            self._values(phrases=json.dumps(phrases, ensure_ascii=False), limit=limit),
        )
        return {Candidate(*row[:-1]): row[-1] for row in json.loads(rows)}

    def among(self, keys: Iterable[int], limit: int = -1) -> list[Candidate]:
        """The first of these events that are in the scope, in the order given."""
        [(rows,)] = self.tx.execute(
            f"""SELECT json_group_array(json_array(key, time, type, speaker, length)) FROM (
            SELECT {_CANDIDATE} FROM json_each(:keys) given CROSS JOIN {_EVENTS}
            WHERE e.key = given.value AND {_IN_SCOPE} LIMIT :limit)""",
            self._values(keys=json.dumps(list(keys)), limit=limit),
        )
        return [Candidate(*row) for row in json.loads(rows)]

    def newest(self, limit: int) -> list[Candidate]:
        rows = self.tx.execute(
            f"""SELECT {_CANDIDATE} FROM {_EVENTS} WHERE e.conversation_id = :conversation AND {_IN_SCOPE}
            ORDER BY e.time DESC, e.key DESC LIMIT :limit""",
            self._values(limit=limit),
        )
        return [Candidate(*row) for row in rows]

    def neighbours(self, of: Iterable[Candidate], *, later: bool, within: int, limit: int) -> list[list[Candidate]]:
        """For each candidate, the events next to it in time, nearest first."""
        at = "json_extract(hit.value, '$[1]')"
        beyond, order = (">", "ASC") if later else ("<", "DESC")
        span = f"{at} AND min({at} + :within, :until)" if later else f"max({at} - :within, :since) AND {at}"
        [(lists,)] = self.tx.execute(
            f"""SELECT json_group_array(json((
            SELECT json_group_array(json_array(key, time, type, speaker, length)) FROM (
                SELECT {_CANDIDATE} FROM {_EVENTS}
                WHERE e.conversation_id = :conversation AND e.time BETWEEN {span} AND {_VISIBLE}
                    AND (+e.time, +e.key) {beyond} ({at}, json_extract(hit.value, '$[0]'))
                ORDER BY e.time {order}, e.key {order} LIMIT :limit
            )))) FROM json_each(:hits) hit""",
            self._values(hits=json.dumps([(hit.key, hit.time) for hit in of]), within=within, limit=limit),
        )
        return [[Candidate(*row) for row in rows] for rows in json.loads(lists)]

    def out_of_context(self) -> tuple[bool, bool]:
        """Whether any event is missing from the projection, and whether any such still waits to be indexed."""
        query = """SELECT
            EXISTS (SELECT 1 FROM events WHERE conversation_id = ?1 AND key NOT IN (SELECT key FROM projection)),
            EXISTS (SELECT 1 FROM search_queue WHERE conversation_id = ?1
                    AND key NOT IN (SELECT key FROM projection))"""
        [(missing, unindexed)] = self.tx.execute(query, (self.scope.conversation_id,))
        return bool(missing), bool(unindexed)

    def _any_of(self, choices: Sequence[Sequence[str]]) -> str:
        here = self.scope.conversation_id
        return json.dumps([" OR ".join(_phrase(here, term) for term in terms) for terms in choices], ensure_ascii=False)

    def _values(self, **more: object) -> dict[str, Any]:
        return {
            "conversation": self.scope.conversation_id,
            "namespaces": json.dumps(self.scope.namespaces),
            "types": json.dumps(self.scope.types),
            "since": self.scope.since,
            "until": self.scope.until,
            "turn": self.scope.asking_turn,
            "unseen": self.scope.unseen,
            **more,
        }


@dataclass(frozen=True, slots=True)
class EmbeddingQueue:
    """The searchable messages that have yet to be given a vector, for a feature that searches by meaning."""

    tx: Tx

    def conversations(self) -> list[int]:
        return [row[0] for row in self.tx.execute("SELECT DISTINCT conversation_id FROM searchable WHERE needs_vector")]

    def waiting(self, conversation_id: int, limit: int, characters: int) -> dict[int, str]:
        """The beginnings of the newest, by key."""
        rows = self.tx.execute(
            f"""SELECT key, substr(content, 1, ?) FROM searchable s CROSS JOIN events USING (key)
            WHERE s.conversation_id = ? AND needs_vector AND {IS_MESSAGE} ORDER BY s.key DESC LIMIT ?""",
            (characters, conversation_id, limit),
        )
        return dict(rows)

    def take(self, keys: Iterable[int]) -> set[int]:
        """Take messages off the queue, and return those that have not been erased meanwhile."""
        query = "UPDATE searchable SET needs_vector = 0 WHERE key IN (SELECT value FROM json_each(?)) RETURNING key"
        return {key for (key,) in self.tx.execute(query, (json.dumps(list(keys)),))}

    def refill(self) -> None:
        """Queue every message again."""
        self.tx.execute(
            f"""UPDATE searchable SET needs_vector = 1
            WHERE NOT needs_vector AND (SELECT {IS_MESSAGE} FROM events WHERE events.key = searchable.key)"""
        )


def _phrase(conversation_id: int, term: str) -> str:
    return f'"{scoped(conversation_id, term)}"'
