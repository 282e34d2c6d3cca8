"""What a group and its topics share, and the talk that is stored without being answered."""

from pydantic import BaseModel

from bot.core.chat import Conversation
from bot.core.events import Event, EventType
from bot.core.storage import Tx
from bot.core.words import Words
from bot.store import conversations, events, state

_OWNER = "groups"


class Standing(BaseModel, frozen=True):
    """The bot's place in one group. It is kept with the whole bot's state, so erasing the history leaves it."""

    listening: bool = True
    blind_spot: Words | None = None
    introduction_due: bool = False
    owners_told: bool = False


def standing(tx: Tx, group: str) -> Standing:
    found = conversations.find(tx, group)
    return Standing.model_validate((found and state.get(tx, state.WHOLE_BOT, _OWNER, str(found.id))) or {})


def change_standing(tx: Tx, group: str, /, **changes: object) -> Standing:
    changed = standing(tx, group).model_copy(update=changes)
    key = str(conversations.ensure(tx, group, group).id)
    state.put(tx, state.WHOLE_BOT, _OWNER, key, changed.model_dump(mode="json", exclude_defaults=True))
    return changed


def topics(tx: Tx, address: str) -> list[Conversation]:
    query = "SELECT conversation_id FROM addresses WHERE address > ?1 || '/' AND address < ?1 || '0'"  # 0 follows /
    return [conversations.get(tx, row[0]) for row in tx.execute(query, (address,)).fetchall()]


def move(tx: Tx, old_address: str, new_address: str) -> None:
    conversations.move_group(tx, old_address, new_address)
    for topic in topics(tx, old_address):
        address = f"{new_address}/{topic.address.rpartition('/')[2]}"
        tx.execute("INSERT OR REPLACE INTO addresses VALUES (?, ?)", (address, topic.id))
        query = "UPDATE conversations SET address = ?, group_address = ? WHERE id = ?"
        tx.execute(query, (address, new_address, topic.id))


def versions(tx: Tx, conversation_id: int, message: Event) -> list[Event]:
    """The message as it was first stored, and then its edits."""
    rows = tx.execute(
        f"""SELECT {events.COLUMNS} FROM events WHERE conversation_id = ? AND time = ?
            AND source_id = ? AND sender = ? AND type = ? ORDER BY key""",
        (conversation_id, message.time, message.source_id, message.sender, EventType.INPUT.value),
    )
    return [events.from_row(row) for row in rows]


def asides_since_last_turn(tx: Tx, conversation_id: int) -> list[tuple[int, str]]:
    """The key and the text of each in the projection, newest first."""
    query = """SELECT key, heading || text FROM projection p WHERE conversation_id = ?1
               AND key > coalesce((SELECT key FROM projection WHERE conversation_id = ?1 AND turn IS NOT NULL
                                   ORDER BY key DESC LIMIT 1), 0)
               AND (SELECT json_extract(details, '$.aside') FROM events WHERE events.key = p.key) IS NOT NULL
               ORDER BY key DESC"""
    return tx.execute(query, (conversation_id,)).fetchall()
