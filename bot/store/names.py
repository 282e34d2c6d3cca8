"""What chats and people are called, for an owner who would not know them by their addresses.

A person's name is read from their messages. Only the names that no message holds are kept: a group's, a topic's and a
waiting stranger's. They are part of the chat's state, so `/forget all` erases them.
"""

from bot.core.chat import Conversation, Sender
from bot.core.storage import Tx
from bot.kit.secrets import redact
from bot.kit.text import clip, first_line
from bot.store import conversations, state

NAME, TITLE = "name", "title"
"""Each is both the owner and the key of a value: what the platform calls the chat, and what an owner does."""
MAX_LENGTH = 80
MAX_EVENTS_READ = 5000


def note(tx: Tx, conversation_id: int, name: str) -> None:
    """Keep what the platform calls the chat. An empty name changes nothing."""
    if name and (name := clip(" ".join(redact(name).split()), MAX_LENGTH)) != kept(tx, conversation_id):
        state.put(tx, conversation_id, NAME, NAME, name or None)


def kept(tx: Tx, conversation_id: int) -> str:
    return str(state.get(tx, conversation_id, NAME, NAME) or "")


def forget_strangers(tx: Tx) -> None:
    """Drop the names of those whose pairing code has expired."""
    query = """DELETE FROM state WHERE owner = ?1 AND key = ?1 AND conversation_id IN (
                   SELECT conversation_id FROM pairings JOIN addresses USING (address) WHERE expires <= ?2)"""
    tx.execute(query, (NAME, tx.clock.now_ms()))


def of_chat(tx: Tx, conversation: Conversation) -> str:
    """The title that an owner gave it, else its group's or person's name, else how it began, else its address."""
    if title := state.get(tx, conversation.id, TITLE, TITLE):
        return str(title)
    if conversation.group in (conversation.address, None):
        own = "" if conversation.group else _speaker(tx, conversation.id, conversation.address)
        return own or kept(tx, conversation.id) or _opening(tx, conversation) or conversation.address
    group = conversations.find(tx, conversation.group or "")
    topic = kept(tx, conversation.id) or f"#{conversation.address.rpartition('/')[2]}"
    return f"{of_chat(tx, group) if group and group.id != conversation.id else conversation.group} › {topic}"


def of_person(tx: Tx, address: str, seen_in: int | None = None) -> str:
    """Their name in the conversation `seen_in`, else in their private chat, else their address."""
    if seen_in and (name := _speaker(tx, seen_in, address)):
        return name
    chat = conversations.find(tx, address)
    return (chat and (_speaker(tx, chat.id, address) or kept(tx, chat.id))) or address


def of_sender(tx: Tx, sender: Sender, conversation: Conversation) -> str:
    """Whom to name as the maker of something in a group. Empty in a private chat, whose own name says it."""
    if not conversation.group or not sender.address:
        return ""
    return first_line(redact(sender.name), MAX_LENGTH) or of_person(tx, sender.address, conversation.id)


def _speaker(tx: Tx, conversation_id: int, address: str) -> str:
    """The name on the person's newest message there, if that is among the recent events."""
    query = """SELECT speaker FROM (SELECT type, sender, speaker, details FROM events
                                    WHERE conversation_id = ? ORDER BY time DESC LIMIT ?)
               WHERE type = 'external_input' AND sender = ? AND json_extract(details, '$.source') IS NULL LIMIT 1"""
    row = tx.execute(query, (conversation_id, MAX_EVENTS_READ, address)).fetchone()
    return first_line(redact(row[0]), MAX_LENGTH) if row else ""


def _opening(tx: Tx, conversation: Conversation) -> str:
    """How a private chat began, for front ends whose people have no names."""
    query = """SELECT substr(content, 1, 2000) FROM (SELECT type, content, details FROM events
                                                     WHERE conversation_id = ? ORDER BY time LIMIT 50)
               WHERE type = 'external_input' AND json_extract(details, '$.source') IS NULL LIMIT 1"""
    row = None if conversation.group else tx.execute(query, (conversation.id,)).fetchone()
    return first_line(redact(row[0]), 40) if row else ""
