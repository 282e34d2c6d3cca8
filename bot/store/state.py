"""Small durable values of features and adapters."""

import json
from dataclasses import dataclass

from pydantic import JsonValue

from bot.core.storage import Store, Tx

WHOLE_BOT = 0


def get(tx: Tx, conversation_id: int, owner: str, key: str) -> JsonValue:
    query = "SELECT value FROM state WHERE conversation_id = ? AND owner = ? AND key = ?"
    row = tx.execute(query, (conversation_id, owner, key)).fetchone()
    return json.loads(row[0]) if row else None


def of_conversation(tx: Tx, conversation_id: int) -> dict[str, dict[str, JsonValue]]:
    """A conversation's values, by owner and then by key."""
    found: dict[str, dict[str, JsonValue]] = {}
    query = "SELECT owner, key, value FROM state WHERE conversation_id = ?"
    for owner, key, value in tx.execute(query, (conversation_id,)):
        found.setdefault(owner, {})[key] = json.loads(value)
    return found


def of_owner(tx: Tx, conversation_id: int, owner: str) -> dict[str, JsonValue]:
    query = "SELECT key, value FROM state WHERE conversation_id = ? AND owner = ?"
    return {key: json.loads(value) for key, value in tx.execute(query, (conversation_id, owner))}


def put(tx: Tx, conversation_id: int, owner: str, key: str, value: JsonValue) -> None:
    if value is None:
        tx.execute(
            "DELETE FROM state WHERE conversation_id = ? AND owner = ? AND key = ?", (conversation_id, owner, key)
        )
    else:
        tx.execute("INSERT OR REPLACE INTO state VALUES (?, ?, ?, ?)", (conversation_id, owner, key, json.dumps(value)))


@dataclass(frozen=True, slots=True)
class ScopedState:
    store: Store
    conversation_id: int
    owner: str

    async def get(self, key: str) -> JsonValue:
        return await self.store.read(get, self.conversation_id, self.owner, key)

    async def set(self, key: str, value: JsonValue) -> None:
        await self.store.write(put, self.conversation_id, self.owner, key, value)
