"""Posts: what a web chat shows and the log lacks, such as commands, their replies, pings, approvals and files."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from bot.core.chat import Outgoing
from bot.core.storage import Tx

Kind = Literal["command", "message", "approval", "notice", "fragment", "erased", "upload"]
"""A fragment is an answer that broke off. An upload is shown with the message that names it."""
Verdict = Literal["approved", "rejected", "interrupted"]
Position = tuple[int, int, int]
"""A place in a timeline: a time, an event's key and, for what follows that event, a post's id."""

MAX_POSTS = 5000
MAX_FILE_BYTES = 50 * 2**20
FILES_STAY_MS = 86_400_000

_COLUMNS = "id, conversation_id, kind, time, follows, queued_as, ref, verdict, file_name, file_size"


@dataclass(frozen=True, slots=True)
class Post:
    message: Outgoing
    has_file: bool
    """Whether the bytes of its file are still kept."""
    id: int
    conversation_id: int
    kind: Kind
    time: int
    follows: int
    queued_as: int | None
    ref: str | None
    verdict: Verdict | None
    file_name: str | None
    file_size: int | None

    @property
    def position(self) -> Position:
        return self.time, self.follows, self.id


def kept_since(tx: Tx, adapter: str) -> int | None:
    """The time from which the adapter's chats have posts. None if they have none."""
    row = tx.execute("SELECT since FROM timeline_adapters WHERE name = ?", (adapter,)).fetchone()
    return row[0] if row else None


def begin_keeping(tx: Tx, adapter: str) -> None:
    """Keep posts for the adapter's chats from now on, beginning with the messages that wait for them."""
    tx.execute("INSERT INTO timeline_adapters VALUES (?, ?)", (adapter, tx.clock.now_ms()))
    tx.execute(
        """INSERT OR IGNORE INTO timeline_posts
               (conversation_id, kind, time, follows, queued_as, ref, message, file_name, file_size, file)
           SELECT q.* FROM timeline_queued q JOIN conversations c ON c.id = q.conversation_id
           WHERE substr(c.address, 1, instr(c.address, ':') - 1) = ? ORDER BY queued_as""",
        (adapter,),
    )


def select(tx: Tx, condition: str, *values: object) -> list[Post]:
    """The posts that meet an SQL condition, which may go on to order and limit them."""
    rows = tx.execute(
        f"SELECT message, typeof(file) = 'blob', {_COLUMNS} FROM timeline_posts WHERE {condition}", values
    )
    return [Post(Outgoing.model_validate_json(message), bool(has_file), *fields) for message, has_file, *fields in rows]


def newest(tx: Tx, conversation_id: int, before: Position, limit: int) -> list[Post]:
    condition = """conversation_id = ? AND kind != 'upload' AND (time, follows, id) < (?, ?, ?)
                   ORDER BY time DESC, follows DESC, id DESC LIMIT ?"""
    return select(tx, condition, conversation_id, *before, limit)


def by_ref(tx: Tx, conversation_id: int, kind: Kind, refs: Iterable[str]) -> dict[str | None, Post]:
    condition = "ref IN (SELECT value FROM json_each(?)) AND kind = ? AND +conversation_id = ?"
    return {post.ref: post for post in select(tx, condition, json.dumps(list(refs)), kind, conversation_id)}


def add(tx: Tx, conversation_id: int, kind: Kind, message: Outgoing, time: int, follows: int) -> None:
    query = "INSERT INTO timeline_posts (conversation_id, kind, time, follows, message) VALUES (?, ?, ?, ?, ?)"
    tx.execute(query, (conversation_id, kind, time, follows, message.model_dump_json(exclude_defaults=True)))


def add_upload(tx: Tx, conversation_id: int, ref: str, name: str, data: bytes) -> None:
    tx.execute(
        """INSERT OR IGNORE INTO timeline_posts
               (conversation_id, kind, time, follows, ref, message, file_name, file_size, file)
           VALUES (?, 'upload', ?, 0, ?, '{"text":""}', ?, ?, ?)""",
        (conversation_id, tx.clock.now_ms(), ref, name, len(data), data),
    )


def reword(tx: Tx, post: Post, message: Outgoing) -> None:
    query = "UPDATE timeline_posts SET message = ? WHERE id = ?"
    tx.execute(query, (message.model_dump_json(exclude_defaults=True), post.id))


def remove(tx: Tx, doomed: Iterable[Post]) -> None:
    tx.executemany("DELETE FROM timeline_posts WHERE id = ?", [(post.id,) for post in doomed])


def remove_reply(tx: Tx, conversation_id: int, text: str) -> None:
    """Remove the reply to the command that erased a session, which would keep the session in the console's list."""
    remove(tx, select(tx, "conversation_id = ? AND json_extract(message, '$.text') = ?", conversation_id, text))


def file_of(tx: Tx, post_id: int) -> bytes | None:
    row = tx.execute("SELECT file FROM timeline_posts WHERE id = ?", (post_id,)).fetchone()
    return row[0] if row else None


def unread(tx: Tx, conversation_id: int) -> int | None:
    """The id in the outbox of the newest message that nobody has seen in the chat."""
    query = """SELECT max(id) FROM (SELECT outbox_id AS id FROM timeline_unread WHERE conversation_id = ?1
               UNION ALL SELECT id FROM outbox WHERE status = 'parked' AND conversation_id = ?1)"""
    newest_id: int | None = tx.execute(query, (conversation_id,)).fetchone()[0]
    return newest_id


def mark_read(tx: Tx, conversation_id: int, up_to: int) -> None:
    """Count the messages up to that id in the outbox as seen, and so as delivered."""
    tx.execute("DELETE FROM timeline_unread WHERE conversation_id = ? AND outbox_id <= ?", (conversation_id, up_to))
    query = "DELETE FROM outbox WHERE status = 'parked' AND conversation_id = ? AND id <= ?"
    tx.execute(query, (conversation_id, up_to))


def trim(tx: Tx) -> None:
    """Drop each chat's oldest posts, and the bytes of the oldest files. A file stays for a day, whatever its size."""
    tx.execute(
        """DELETE FROM timeline_posts WHERE id IN (SELECT id FROM (
               SELECT id, row_number() OVER (PARTITION BY conversation_id ORDER BY time DESC, follows DESC) AS place
               FROM timeline_posts) WHERE place > ?)""",
        (MAX_POSTS,),
    )
    tx.execute(
        """UPDATE timeline_posts SET file = NULL WHERE time < ? AND id IN (SELECT id FROM (
               SELECT id, sum(file_size) OVER (ORDER BY id DESC) AS total
               FROM timeline_posts WHERE typeof(file) = 'blob') WHERE total > ?)""",
        (tx.clock.now_ms() - FILES_STAY_MS, MAX_FILE_BYTES),
    )
