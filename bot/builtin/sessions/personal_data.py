"""Erases and exports posts along with the rest of a conversation."""

import json
from datetime import datetime

from bot.builtin.sessions import posts
from bot.builtin.sessions.live import CHANGED
from bot.builtin.sessions.posts import Post
from bot.core.chat import Outgoing
from bot.core.events import EventType, InputDetails
from bot.core.feature import Erasure, ExportFile
from bot.core.host import Context
from bot.core.storage import Tx
from bot.kit.secrets import redact
from bot.kit.text import ERASED
from bot.store.names import TITLE

_ORIGIN = "json_extract(message, '$.origin.conversation')"
_SOURCES = "SELECT value FROM json_each(message, '$.sources')"


def erase(tx: Tx, erasure: Erasure) -> None:
    """Take from the posts of every chat what the erasure takes from the log."""
    conversation_id = erasure.conversation.id
    tx.announce(CHANGED, conversation_id)
    if erasure.everything:
        _erase_everything(tx, conversation_id)
    elif erasure.words:
        condition = f"conversation_id = ?1 OR {_ORIGIN} = ?1 OR EXISTS ({_SOURCES})"
        _erase_message(tx, erasure, posts.select(tx, condition, conversation_id))
    else:
        _expire(tx, erasure)


def export(tx: Tx, ctx: Context) -> list[ExportFile]:
    """The chat's posts as one file, the files that came with them, and its title. Earlier exports are left out."""
    title = tx.state(TITLE, ctx.conversation.id).get(TITLE)
    listed, files = [], [ExportFile("title.txt", str(title))] if title else []
    for post in posts.select(tx, "conversation_id = ? AND kind != 'erased' ORDER BY id", ctx.conversation.id):
        if not post.message.export:
            time = datetime.fromtimestamp(post.time / 1000, ctx.zone).isoformat(timespec="seconds")
            name = post.file_name and f"files/{post.id}-{post.file_name}"
            fields = {"time": time, "kind": post.kind, "text": redact(post.message.text), "verdict": post.verdict}
            listed.append({field: value for field, value in (fields | {"file": name}).items() if value is not None})
            if name and (data := posts.file_of(tx, post.id)):
                files.append(ExportFile(name, data))
    return [ExportFile("posts.json", json.dumps(listed, ensure_ascii=False, indent=1)), *files] if listed else files


def _erase_everything(tx: Tx, conversation_id: int) -> None:
    # The pings, commands and uploads that came after the running command stay, as their rows in the inbox do.
    running = """SELECT id FROM timeline_posts WHERE conversation_id = ?1 AND kind = 'command'
                 AND queued_as = (SELECT min(id) FROM inbox WHERE conversation_id = ?1 AND is_command)"""
    tx.execute(
        f"""DELETE FROM timeline_posts
            WHERE (conversation_id = ?1 AND ({_ORIGIN} IS NOT NULL OR id <= coalesce(({running}), id)))
            OR {_ORIGIN} = ?1
            OR EXISTS ({_SOURCES} WHERE (SELECT conversation_id FROM events WHERE key = value) = ?1)""",
        (conversation_id,),
    )
    tx.execute("DELETE FROM timeline_unread WHERE conversation_id = ?", (conversation_id,))


def _erase_message(tx: Tx, erasure: Erasure, candidates: list[Post]) -> None:
    changed = erasure.keys | {before.key for before, _ in erasure.rewritten}
    for post in candidates:
        message = post.message
        may_hold_words = message.export or not changed.isdisjoint(message.sources)  # nothing can be cut out of a file
        if _is_part_of(post, erasure) or (post.file_name and may_hold_words):
            posts.remove(tx, [post])
            continue
        text = erasure.cut_copy(message.text, message.sources)
        if post.conversation_id == erasure.conversation.id or message.origin:
            text = erasure.cut(text, message.origin.turn if message.origin else None)
        labels = [button.label for row in message.buttons for button in row]
        buttons = message.buttons if all(erasure.cut(label) == label for label in labels) or message.asking else ()
        if text == ERASED != message.text:
            posts.remove(tx, [post])
        elif (text, buttons) != (message.text, message.buttons):
            posts.reword(tx, post, message.model_copy(update={"text": text, "buttons": buttons}))
    if erasure.events and posts.kept_since(tx, erasure.conversation.adapter) is not None:
        first = min(erasure.events, key=lambda event: event.key)
        posts.add(tx, erasure.conversation.id, "erased", Outgoing(text=""), first.time, first.key - 1)


def _is_part_of(post: Post, erasure: Erasure) -> bool:
    """Whether an erased turn made it, an erased message brought it, or the log's note of it is erased."""
    if post.kind == "upload":
        return any(post.ref == file.ref for event in erasure.events for file in event.attachments)
    details = (event.details for event in erasure.events if event.source)
    pings = [each.metadata.get("outbox_id") for each in details if isinstance(each, InputDetails)]
    return erasure.takes(post.message.origin) or (post.kind == "message" and post.queued_as in pings)


def _expire(tx: Tx, erasure: Erasure) -> None:
    """Remove the posts that are as old as the expired messages or, where a restart drops those, as new."""
    conversation_id = erasure.conversation.id
    if times := [event.time for event in erasure.events if event.type in (EventType.INPUT, EventType.OUTPUT)]:
        span = (0, max(times)) if erasure.expired else (min(times), 2**62)
        query = "DELETE FROM timeline_posts WHERE conversation_id = ? AND time BETWEEN ? AND ?"
        tx.execute(query, (conversation_id, *span))
    if turns := [event.turn for event in erasure.events if event.turn]:
        query = """DELETE FROM timeline_posts
                   WHERE json_extract(message, '$.origin.turn') IN (SELECT value FROM json_each(?))"""
        tx.execute(query, (json.dumps(turns),))
