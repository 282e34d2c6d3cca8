"""Conversations, and the addresses that lead to them."""

from bot.core.chat import Conversation, Settings
from bot.core.storage import Tx
from bot.core.words import Language

_SELECT = "SELECT c.id, c.address, c.group_address, c.settings, c.first_address FROM conversations c"


def _conversation(row: tuple[int, str, str | None, str, str | None]) -> Conversation:
    settings = Settings.model_validate_json(row[3])
    return Conversation(id=row[0], address=row[1], group=row[2], settings=settings, first_address=row[4])


def get(tx: Tx, conversation_id: int) -> Conversation:
    return _conversation(tx.execute(f"{_SELECT} WHERE id = ?", (conversation_id,)).fetchone())


def by_id(tx: Tx, conversation_id: int) -> Conversation | None:
    row = tx.execute(f"{_SELECT} WHERE id = ?", (conversation_id,)).fetchone()
    return _conversation(row) if row else None


def every(tx: Tx) -> list[Conversation]:
    return [_conversation(row) for row in tx.execute(_SELECT)]


def find(tx: Tx, address: str) -> Conversation | None:
    query = f"{_SELECT} JOIN addresses a ON a.conversation_id = c.id WHERE a.address = ?"
    row = tx.execute(query, (address,)).fetchone()
    return _conversation(row) if row else None


def ensure(tx: Tx, address: str, group: str | None = None, language: Language = "en") -> Conversation:
    """The conversation at `address`, created if there is none."""
    if found := find(tx, address):
        if group is None or found.group is not None:
            return found
        # It was created from its address alone, which does not say whether it is a group.
        tx.execute("UPDATE conversations SET group_address = ? WHERE id = ?", (group, found.id))
        return found.model_copy(update={"group": group})
    if group not in (None, address) and (parent := find(tx, group)):
        language = parent.settings.language
    settings = Settings(language=language)
    [(conversation_id,)] = tx.execute(
        "INSERT INTO conversations (address, group_address, settings) VALUES (?, ?, ?) RETURNING id",
        (address, group, settings.model_dump_json()),
    )
    tx.execute("INSERT INTO addresses VALUES (?, ?)", (address, conversation_id))
    return Conversation(id=conversation_id, address=address, group=group, settings=settings)


def change_settings(tx: Tx, conversation_id: int, /, **changes: str | None) -> Settings:
    settings = Settings.model_validate(get(tx, conversation_id).settings.model_dump() | changes)
    tx.execute("UPDATE conversations SET settings = ? WHERE id = ?", (settings.model_dump_json(), conversation_id))
    return settings


def aliases(tx: Tx, address: str) -> set[str]:
    """`address`, and every other that has led to the same conversation."""
    query = "SELECT b.address FROM addresses a JOIN addresses b USING (conversation_id) WHERE a.address = ?"
    return {address, *(alias for (alias,) in tx.execute(query, (address,)))}


def move_group(tx: Tx, old_address: str, new_address: str) -> None:
    group = ensure(tx, old_address, old_address)
    tx.execute("INSERT OR REPLACE INTO addresses VALUES (?, ?)", (new_address, group.id))
    tx.execute("UPDATE conversations SET address = ?1, group_address = ?1 WHERE id = ?2", (new_address, group.id))
