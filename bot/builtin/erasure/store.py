"""Erasure's SQL: it follows provenance from an event to what was made from it, finds what expires, and deletes."""

import json
from collections.abc import Collection, Sequence

from bot import Erasure, Event, EventType, Input, Tx
from bot.builtin.search import index
from bot.store import events, inbox, jobs, outlines, projection
from bot.store.outlines import Found

_AMONG = "IN (SELECT value FROM json_each(?))"
_UNSTARRED = "json_extract(details, '$.starred') IS NOT 1"
CLOCKS_DIFFER_MS = 600_000

_SELECT = f"SELECT conversation_id, {events.COLUMNS} FROM events"
# Word for word as in its index, or SQLite would not use that.
_ORIGIN = "json_extract(details, '$.origin.conversation')"


def made_from(tx: Tx, key: int) -> Found:
    """The events that hold this one's words, and the inputs whose turn was given them in a note or a handover."""
    return _found(tx, "key IN (SELECT key FROM sources WHERE source = ?)", key)


def ever_made_from(tx: Tx, key: int) -> Found:
    """Like `made_from`, with the outlines of those that have expired."""
    return [*made_from(tx, key), *outlines.made_from(tx, key)]


def sources_of(tx: Tx, key: int) -> dict[int, Event]:
    """The events that this one, or its note, was made from."""
    return {event.key: event for _, event in _found(tx, "key IN (SELECT source FROM sources WHERE key = ?)", key)}


def news_of(tx: Tx, conversation_id: int, turn: int) -> Found:
    """The inputs that came of work which the turn started."""
    return _found(tx, f"{_ORIGIN} = ? AND json_extract(details, '$.origin.turn') = ?", conversation_id, turn)


def news_elsewhere(tx: Tx, conversation_id: int) -> Found:
    """Other conversations' inputs that came from this one."""
    return _found(tx, f"{_ORIGIN} = ? AND +conversation_id != ?", conversation_id, conversation_id)


def used_elsewhere(tx: Tx, conversation_id: int) -> list[Event]:
    """The conversation's events whose words another conversation holds."""
    condition = f"conversation_id = ?1 AND {outlines.IS_USED_ELSEWHERE.format('events')}"
    return [event for _, event in _found(tx, condition, conversation_id)]


def copies_elsewhere(tx: Tx, conversation_id: int) -> set[tuple[int, int]]:
    """Pairs of keys: an event of the conversation, and one of another conversation that holds its words."""
    query = """SELECT s.source, s.key FROM events e CROSS JOIN sources s ON s.source = e.key
               CROSS JOIN events copy ON copy.key = s.key WHERE e.conversation_id = ?1 AND copy.conversation_id != ?1"""
    return set(tx.execute(query, (conversation_id,)))


def with_keys(tx: Tx, keys: Collection[int]) -> list[Event]:
    """Those of the events that any conversation has."""
    return [event for _, event in _found(tx, f"key {_AMONG}", json.dumps(list(keys)))]


def is_known(tx: Tx, key: int) -> bool:
    """Whether any conversation has the event or its outline."""
    query = "SELECT 1 FROM events WHERE key = ?1 UNION ALL SELECT 1 FROM outlines WHERE key = ?1"
    return tx.execute(query, (key,)).fetchone() is not None


def with_open_turn(tx: Tx, turns: Collection[int]) -> set[int]:
    """The conversations in which one of these turns has not ended."""
    rows = tx.execute(f"SELECT conversation_id FROM turns WHERE key {_AMONG}", (json.dumps(list(turns)),))
    return {conversation_id for (conversation_id,) in rows}


def shown_until(tx: Tx, key: int) -> int:
    """The last key that was given while the event was in the context. 0 if it never was there."""
    query = (
        """SELECT coalesce((SELECT ?2 FROM projection WHERE key = ?1), (SELECT at FROM departures WHERE key = ?1), 0)"""
    )
    return int(tx.execute(query, (key, events.next_key(tx))).fetchone()[0])


def written_between(tx: Tx, conversation_id: int, since: Event, first: int, last: int) -> list[Event]:
    """The events after `since` whose keys are in that range. Times narrow it down to the conversation's own."""
    condition = "conversation_id = ? AND time BETWEEN ? AND ? AND +key BETWEEN ? AND ?"
    earliest = min(since.time, since.key) - CLOCKS_DIFFER_MS
    return [event for _, event in _found(tx, condition, conversation_id, earliest, last, first, last)]


def drop_provenance(tx: Tx, keys: Collection[int]) -> None:
    """Drop all that is recorded about erased events."""
    values = (json.dumps(list(keys)),)
    for table in "sources", "excerpts", "departures", "outlines":
        tx.execute(f"DELETE FROM {table} WHERE key {_AMONG}", values)
    for table in "sources", "excerpts":
        tx.execute(f"DELETE FROM {table} WHERE source {_AMONG}", values)


def conversation_ids(tx: Tx) -> list[int]:
    return [row[0] for row in tx.execute("SELECT id FROM conversations")]


def older_than(tx: Tx, conversation_id: int, namespace: str, kind: EventType, time: int) -> list[int]:
    query = f"""SELECT key FROM events WHERE conversation_id = ? AND time < ?
                AND namespace = ? AND type = ? AND {_UNSTARRED}"""
    return [row[0] for row in tx.execute(query, (conversation_id, time, namespace, kind.value))]


def over_capacity(
    tx: Tx, conversation_id: int, namespace: str, capacity: int, exempt: Collection[EventType]
) -> list[int]:
    """The keys of the oldest events beyond the capacity. Those that may not go still count towards it."""
    where = "FROM events WHERE conversation_id = ? AND namespace = ?"
    [(count,)] = tx.execute(f"SELECT count(*) {where}", (conversation_id, namespace))
    query = f"SELECT key {where} AND type NOT {_AMONG} AND {_UNSTARRED} ORDER BY time, key LIMIT ?"
    found = tx.execute(query, (conversation_id, namespace, json.dumps(list(exempt)), max(count - capacity, 0)))
    return [row[0] for row in found]


def written_since(tx: Tx, conversation_id: int, namespace: str, key: int) -> list[int]:
    """The keys of the events from `key` on, without those of the turn that has not ended."""
    query = """SELECT key FROM events WHERE conversation_id = ?1 AND namespace = ?2 AND key >= ?3
               AND turn IS NOT coalesce((SELECT key FROM turns WHERE conversation_id = ?1), 0)"""
    return [row[0] for row in tx.execute(query, (conversation_id, namespace, key))]


def delete(tx: Tx, conversation_id: int, doomed: Sequence[Event], traced: bool) -> None:
    """Delete events. Unless they were `traced`, they may be any part of a turn, and more must leave the context."""
    if traced:
        projection.remove(tx, conversation_id, [event.key for event in doomed])
    else:
        _hide(tx, conversation_id, doomed)
    keys = json.dumps([event.key for event in doomed])
    tx.execute(f"DELETE FROM events WHERE key {_AMONG} AND +conversation_id = ?", (keys, conversation_id))


def rewrite(tx: Tx, conversation_id: int, changed: Sequence[Event]) -> None:
    """Put each in the place of the event with its key. No row may be updated, so it is written anew."""
    index.remove(tx, conversation_id, [event.key for event in changed])  # writing them queues them again
    for event in changed:
        if tx.execute(
            "DELETE FROM events WHERE key = ? AND conversation_id = ?", (event.key, conversation_id)
        ).rowcount:
            events.append(tx, conversation_id, event)


def delete_everything(tx: Tx, conversation_id: int) -> int:
    """Delete all that came before the running command, and say how many events that was."""
    inbox.remove(tx, [row_id for row_id, _ in inbox.next_inputs(tx, conversation_id, limit=-1)])
    for table in "projection", "turns", "state":
        tx.execute(f"DELETE FROM {table} WHERE conversation_id = ?", (conversation_id,))
    expired = [event.key for event in outlines.of_conversation(tx, conversation_id)]
    drop_provenance(tx, [*index.keys_of(tx, conversation_id), *expired])
    return tx.execute("DELETE FROM events WHERE conversation_id = ?", (conversation_id,)).rowcount


def reword_waiting(tx: Tx, row_id: int, item: Input) -> None:
    tx.execute("UPDATE inbox SET input = ? WHERE id = ?", (item.model_dump_json(exclude_defaults=True), row_id))


def reword_turn(tx: Tx, conversation_id: int, inputs: Sequence[Input]) -> None:
    dumped = f"[{','.join(news.model_dump_json(exclude_defaults=True) for news in inputs)}]"
    tx.execute("UPDATE turns SET inputs = ? WHERE conversation_id = ?", (dumped, conversation_id))


def erase_jobs(tx: Tx, erasure: Erasure) -> None:
    """Delete the jobs that the erased turns scheduled, in any conversation, and cut the words out of the others."""
    conversation_id = erasure.conversation.id
    if erasure.everything:
        query = """DELETE FROM jobs WHERE conversation_id = ?1
                   OR EXISTS (SELECT 1 FROM events WHERE key = jobs.turn AND +conversation_id = ?1)"""
        tx.execute(query, (conversation_id,))
    elif erasure.words:
        tx.execute(f"DELETE FROM jobs WHERE turn {_AMONG}", (json.dumps(list(erasure.turns)),))
        for job in jobs.of_conversation(tx, conversation_id):
            if job.text and (text := erasure.cut(job.text, job.turn)) != job.text:
                query = "UPDATE jobs SET text = ? WHERE (feature, conversation_id, id) = (?, ?, ?)"
                tx.execute(query, (text, job.feature, conversation_id, job.id))


def texts_of_jobs(tx: Tx, turns: Collection[int]) -> list[str]:
    """The texts of the jobs that these turns scheduled."""
    rows = tx.execute(f"SELECT text FROM jobs WHERE text != '' AND turn {_AMONG}", (json.dumps(list(turns)),))
    return [text for (text,) in rows]


def with_queued(tx: Tx, origin: int, keys: Collection[int]) -> list[int]:
    """The conversations whose queues hold something that came from that conversation, or from those events."""
    rows = tx.execute(
        """SELECT DISTINCT conversation_id
           FROM (SELECT conversation_id, input AS item FROM inbox
                 UNION ALL SELECT conversation_id, message FROM outbox), json_tree(item) field
           WHERE (field.fullkey LIKE '%.origin.conversation' AND field.value = ?)
           OR (field.path LIKE '%.sources' AND field.value IN (SELECT value FROM json_each(?)))""",
        (origin, json.dumps(list(keys))),
    )
    return [row[0] for row in rows]


def is_sending_a_file(tx: Tx, conversation_id: int) -> bool:
    query = "SELECT 1 FROM outbox WHERE status = 'pending' AND conversation_id = ? AND file_name IS NOT NULL"
    return tx.execute(query, (conversation_id,)).fetchone() is not None


def _found(tx: Tx, condition: str, *values: object) -> Found:
    return [(row[0], events.from_row(row[1:])) for row in tx.execute(f"{_SELECT} WHERE {condition}", values)]


def _hide(tx: Tx, conversation_id: int, gone: Sequence[Event]) -> None:
    """Take events out of the context: a turn's calls and results together, and all of it with its input or answer."""
    tool_types = (EventType.STEP, EventType.RESULT)
    keys = json.dumps([event.key for event in gone])
    turns = json.dumps([event.turn for event in gone])
    whole_turns = json.dumps([event.turn for event in gone if event.type not in tool_types])
    projection.drop_remembered(conversation_id)
    tx.execute(
        f"""DELETE FROM projection WHERE conversation_id = ? AND (
                key {_AMONG} OR (turn {_AMONG} AND type IN (?, ?))
                OR (turn {_AMONG} AND (SELECT {_UNSTARRED} FROM events WHERE events.key = projection.key)))""",
        (conversation_id, keys, turns, *(kind.value for kind in tool_types), whole_turns),
    )
