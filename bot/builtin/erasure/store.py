"""Finds the events that are to go, and deletes them with their copies in the core tables."""

import json
from collections.abc import Collection, Sequence

from bot.builtin.search import index
from bot.core.chat import Input
from bot.core.events import Event, EventType
from bot.core.storage import Tx
from bot.store import events, inbox, projection, provenance

_AMONG = "IN (SELECT value FROM json_each(?))"
_UNSTARRED = "json_extract(details, '$.starred') IS NOT 1"


def conversation_ids(tx: Tx) -> list[int]:
    return [row[0] for row in tx.execute("SELECT id FROM conversations")]


def older_than(tx: Tx, conversation_id: int, namespace: str, kind: EventType, time: int) -> list[int]:
    query = f"""SELECT key FROM events WHERE conversation_id = ? AND time < ?
                AND namespace = ? AND type = ? AND {_UNSTARRED}"""
    return [row[0] for row in tx.execute(query, (conversation_id, time, namespace, kind.value))]


def over_capacity(tx: Tx, conversation_id: int, namespace: str, most: int, exempt: Collection[EventType]) -> list[int]:
    """The oldest that may go. Those that may not still count towards the limit."""
    where = "FROM events WHERE conversation_id = ? AND namespace = ?"
    [(count,)] = tx.execute(f"SELECT count(*) {where}", (conversation_id, namespace))
    query = f"SELECT key {where} AND type NOT {_AMONG} AND {_UNSTARRED} ORDER BY time, key LIMIT ?"
    found = tx.execute(query, (conversation_id, namespace, json.dumps(list(exempt)), max(count - most, 0)))
    return [row[0] for row in found]


def written_since(tx: Tx, conversation_id: int, namespace: str, key: int) -> list[int]:
    """Leaves out the turn that has not ended."""
    query = """SELECT key FROM events WHERE conversation_id = ?1 AND namespace = ?2 AND key >= ?3
               AND turn IS NOT coalesce((SELECT key FROM turns WHERE conversation_id = ?1), 0)"""
    return [row[0] for row in tx.execute(query, (conversation_id, namespace, key))]


def delete(tx: Tx, conversation_id: int, doomed: Sequence[Event], traced: bool) -> None:
    """Unless they were `traced`, they may be any part of a turn, and more must leave the context with them."""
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


def _hide(tx: Tx, conversation_id: int, gone: Sequence[Event]) -> None:
    """A turn's calls and results leave the context together. Without its question or its answer, all of it does."""
    tool_types = (EventType.STEP, EventType.RESULT)
    keys = json.dumps([event.key for event in gone])
    turns = json.dumps([event.turn for event in gone])
    whole_turns = json.dumps([event.turn for event in gone if event.type not in tool_types])
    tx.execute(
        f"""DELETE FROM projection WHERE conversation_id = ? AND (
                key {_AMONG} OR (turn {_AMONG} AND type IN (?, ?))
                OR (turn {_AMONG} AND (SELECT {_UNSTARRED} FROM events WHERE events.key = projection.key)))""",
        (conversation_id, keys, turns, *(kind.value for kind in tool_types), whole_turns),
    )


def delete_everything(tx: Tx, conversation_id: int) -> int:
    """All that came before the running command. Says how many events that was."""
    inbox.remove(tx, [row_id for row_id, _ in inbox.next_inputs(tx, conversation_id, limit=-1)])
    for table in "projection", "turns", "state":
        tx.execute(f"DELETE FROM {table} WHERE conversation_id = ?", (conversation_id,))
    provenance.forget(tx, index.keys_of(tx, conversation_id), as_sources=True)
    return tx.execute("DELETE FROM events WHERE conversation_id = ?", (conversation_id,)).rowcount


def reword_waiting(tx: Tx, row_id: int, news: Input) -> None:
    tx.execute("UPDATE inbox SET input = ? WHERE id = ?", (news.model_dump_json(exclude_defaults=True), row_id))


def reword_turn(tx: Tx, conversation_id: int, inputs: Sequence[Input]) -> None:
    dumped = f"[{','.join(news.model_dump_json(exclude_defaults=True) for news in inputs)}]"
    tx.execute("UPDATE turns SET inputs = ? WHERE conversation_id = ?", (dumped, conversation_id))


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
