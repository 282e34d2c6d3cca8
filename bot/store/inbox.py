"""Inputs and commands that are stored but not yet taken up."""

import json
from collections.abc import Iterable

from bot.core.chat import Input
from bot.core.storage import Pending, Tx

INPUTS, COMMANDS = "inbox.inputs", "inbox.commands"
WANTS_TURN = "inbox.wants_turn"
"""Announced as well as `INPUTS`, for an input that is to be answered."""
UNSEEN = "inbox.unseen"
"""Announced as well as `INPUTS`, unless the conversation's loop looks at the inbox later in the same commit."""
LONGEST_HOLD_MS = 60_000


def first_sight(tx: Tx, adapter: str, message_id: str) -> bool:
    row = (adapter, message_id, tx.clock.now_ms())
    return tx.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", row).rowcount == 1


def seen_before(tx: Tx, time: int, after: tuple[str, str], limit: int) -> list[tuple[str, str]]:
    """The ids of messages that were seen before `time`.

    Adapters and ids, in order. An index by time would cost every message a page, so a reader walks the table.
    """
    query = "SELECT adapter, id FROM seen WHERE (adapter, id) > (?, ?) AND time < ? ORDER BY adapter, id LIMIT ?"
    return tx.execute(query, (*after, time, limit)).fetchall()


def forget_seen(tx: Tx, seen: Iterable[tuple[str, str]]) -> None:
    query = """DELETE FROM seen WHERE (adapter, id) IN (
                   SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?))"""
    tx.execute(query, (json.dumps(list(seen)),))


def add(tx: Tx, conversation_id: int, item: Input, *, is_command: bool = False) -> None:
    row = (conversation_id, is_command, item.model_dump_json(exclude_defaults=True))
    tx.execute("INSERT INTO inbox (conversation_id, is_command, input) VALUES (?, ?, ?)", row)
    if not is_command and item.answer != "none":
        tx.announce(WANTS_TURN, conversation_id)
    if is_command:
        tx.announce(COMMANDS, conversation_id)
    else:
        announce_inputs(tx, conversation_id)


def announce_inputs(tx: Tx, conversation_id: int) -> None:
    tx.announce(INPUTS, conversation_id)
    tx.announce(UNSEEN, conversation_id)


def next_inputs(tx: Tx, conversation_id: int, limit: int) -> list[tuple[int, Input]]:
    """The oldest inputs.

    Those that came before any unfinished command, so that `/model x` holds for the message after it.
    """
    rows = tx.execute(
        """SELECT id, input FROM inbox WHERE conversation_id = ?1 AND is_command = 0
           AND id < coalesce((SELECT min(id) FROM inbox WHERE conversation_id = ?1 AND is_command = 1), 1e18)
           ORDER BY id LIMIT ?2""",
        (conversation_id, limit),
    )
    return [(row_id, Input.model_validate_json(item)) for row_id, item in rows]


def said_by(tx: Tx, conversation_id: int, person: str) -> list[tuple[int, Input]]:
    """The person's own waiting messages and edits, whether or not a command holds them up."""
    rows = tx.execute(
        """SELECT id, input FROM inbox WHERE conversation_id = ? AND is_command = 0
           AND json_extract(input, '$.sender.address') = ? AND json_extract(input, '$.source') IS NULL
           AND json_extract(input, '$.aside') IS NOT 'overheard' ORDER BY id""",
        (conversation_id, person),
    )
    return [(row_id, Input.model_validate_json(item)) for row_id, item in rows]


def seconds_to_hold(rows: list[tuple[int, Input]], now: int) -> float:
    """How long to wait for more messages.

    Files wait for their words, and a rush of messages for a pause. Talk among them does not end the wait.
    """
    said = [item for _, item in rows if not item.aside]
    if rows[0][1].aside or not all(item.hold_until and item.answer != "none" for item in said):
        return 0
    left = (said[-1].hold_until or 0) - now
    return left / 1000 if 0 < left <= LONGEST_HOLD_MS else 0  # more would mean that the clock was set back


def waiting(tx: Tx, conversation_id: int) -> dict[int, Input]:
    """Every input and command, whether or not a command holds it up."""
    rows = tx.execute("SELECT id, input FROM inbox WHERE conversation_id = ? ORDER BY id", (conversation_id,))
    return {row_id: Input.model_validate_json(item) for row_id, item in rows}


def oldest(tx: Tx, conversation_id: int, limit: int) -> list[tuple[int, Input]]:
    """The oldest inputs, whether or not a command holds them up."""
    query = "SELECT id, input FROM inbox WHERE conversation_id = ? AND is_command = 0 ORDER BY id LIMIT ?"
    return [(row_id, Input.model_validate_json(item)) for row_id, item in tx.execute(query, (conversation_id, limit))]


def pending(tx: Tx) -> list[Pending]:
    query = """SELECT conversation_id, json_extract(inputs, '$[0].source'), 1 FROM turns
               UNION ALL SELECT conversation_id, json_extract(input, '$.source'), 0 FROM inbox"""
    return [
        Pending(conversation_id, source or "user", bool(begun)) for conversation_id, source, begun in tx.execute(query)
    ]


def next_command(tx: Tx, conversation_id: int) -> tuple[int, Input] | None:
    query = "SELECT id, input FROM inbox WHERE conversation_id = ? AND is_command = 1 ORDER BY id LIMIT 1"
    row = tx.execute(query, (conversation_id,)).fetchone()
    return (row[0], Input.model_validate_json(row[1])) if row else None


def count_attempt(tx: Tx, row_id: int, change: int = 1) -> int:
    """Count a start of the command, and return how often it has now been begun."""
    query = "UPDATE inbox SET attempts = attempts + ? WHERE id = ? RETURNING attempts"
    return sum(attempts for (attempts,) in tx.execute(query, (change, row_id)))


def remove(tx: Tx, row_ids: Iterable[int]) -> None:
    tx.executemany("DELETE FROM inbox WHERE id = ?", ((row_id,) for row_id in row_ids))


def remove_message(tx: Tx, conversation_id: int, sender: str, message_id: str | None) -> None:
    """Remove a waiting message and its waiting edits."""
    query = """DELETE FROM inbox WHERE conversation_id = ? AND is_command = 0
               AND json_extract(input, '$.sender.address') = ? AND json_extract(input, '$.message_id') = ?"""
    tx.execute(query, (conversation_id, sender, message_id))


def withdraw(tx: Tx, conversation_id: int, sender: str) -> int:
    """Leave the sender's waiting messages unanswered.

    The sender's messages from before the running command will join the history unanswered. Says how many.
    """
    waiting = next_inputs(tx, conversation_id, limit=-1)
    theirs = [
        (item.model_copy(update={"answer": "none"}).model_dump_json(exclude_defaults=True), row_id)
        for row_id, item in waiting
        if item.source == "user" and item.answer == "send" and item.sender.address == sender
    ]
    tx.executemany("UPDATE inbox SET input = ? WHERE id = ?", theirs)
    return len(theirs)


def withdraw_message(tx: Tx, conversation_id: int, message_id: str) -> None:
    """Have a message that is still waiting join the history unanswered."""
    tx.execute(
        """UPDATE inbox SET input = json_set(input, '$.answer', 'none')
           WHERE conversation_id = ? AND NOT is_command AND json_extract(input, '$.message_id') = ?""",
        (conversation_id, message_id),
    )


def withdraw_everywhere(tx: Tx, addresses: Iterable[str]) -> int:
    """Have inputs from these people, or in these groups, join the history unanswered. Says how many."""
    return tx.execute(
        """UPDATE inbox SET input = json_set(input, '$.answer', 'none')
           WHERE NOT is_command AND json_extract(input, '$.answer') IS NOT 'none' AND EXISTS (
               SELECT 1 FROM conversations c, json_each(?) given WHERE c.id = conversation_id
               AND given.value IN (json_extract(input, '$.sender.address'), c.group_address))""",
        (json.dumps(list(addresses)),),
    ).rowcount


def count_waiting(tx: Tx, conversation_id: int) -> int:
    query = "SELECT count(*) FROM inbox WHERE conversation_id = ? AND is_command = 0"
    return int(tx.execute(query, (conversation_id,)).fetchone()[0])


def with_work(tx: Tx) -> list[int]:
    """Conversations that have an input, a command or an unfinished turn."""
    return [row[0] for row in tx.execute("SELECT conversation_id FROM inbox UNION SELECT conversation_id FROM turns")]
