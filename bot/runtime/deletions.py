"""Forgets a message that was deleted on its platform."""

from bot.core.chat import Incoming, Input, Role
from bot.core.storage import Tx
from bot.kit.text import format_key
from bot.store import conversations, groups, inbox, outlines, versions


def forget_deleted(tx: Tx, message: Incoming) -> None:
    """Drop the message if it is still waiting. If it is in the history, queue a silent /forget of it.

    The platform has allowed the deletion, so this holds even for someone who has been shut out since.
    """
    author = message.sender.model_copy(update={"vouched": Role.GUEST})
    deleted = Input(text="", time=message.time, sender=author, message_id=message.message_id, answer="none")
    for chat in filter(None, [conversations.find(tx, message.address), *groups.topics(tx, message.address)]):
        inbox.remove_message(tx, chat.id, author.address, message.message_id)
        if stored := versions.of(tx, chat.id, deleted) or outlines.versions(tx, chat.id, versions.as_event(deleted)):
            command = {"text": f"/forget {format_key(stored[0].key)}", "time": tx.clock.now_ms(), "message_id": None}
            inbox.add(tx, chat.id, deleted.model_copy(update=command), is_command=True)
