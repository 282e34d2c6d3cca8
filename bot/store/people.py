"""What belongs to a person wherever they talk: their time zone, and the link between their two private chats.

A group's zone is kept here too, under the group's address.
"""

import json
from zoneinfo import ZoneInfo

from bot.core.chat import Conversation
from bot.core.storage import Tx
from bot.store import conversations


def zone(tx: Tx, address: str, default: ZoneInfo) -> ZoneInfo:
    name = chosen_zone(tx, address)
    return ZoneInfo(name) if name else default


def zone_in(tx: Tx, conversation: Conversation, address: str, default: ZoneInfo) -> ZoneInfo:
    """The zone of a person in that chat: their own, or else the group's."""
    name = chosen_zone(tx, address) or group_zone(tx, conversation)
    return ZoneInfo(name) if name else default


def history_zone(tx: Tx, conversation: Conversation, address: str, default: ZoneInfo) -> ZoneInfo:
    """The zone in which the model is shown times. A group's history has one, whoever speaks."""
    name = group_zone(tx, conversation) if conversation.group else chosen_zone(tx, address or conversation.address)
    return ZoneInfo(name) if name else default


def group_zone(tx: Tx, conversation: Conversation) -> str | None:
    """The zone that the group's admins chose, under its present address or an earlier one."""
    if not conversation.group:
        return None
    addresses = json.dumps(list(conversations.aliases(tx, conversation.group)))
    query = "SELECT max(zone) FROM people WHERE address IN (SELECT value FROM json_each(?))"
    name: str | None = tx.execute(query, (addresses,)).fetchone()[0]
    return name


def groups_with_zones(tx: Tx) -> list[Conversation]:
    query = """SELECT DISTINCT c.id FROM people JOIN addresses a USING (address)
               JOIN conversations c ON c.id = a.conversation_id WHERE zone IS NOT NULL AND group_address IS NOT NULL"""
    return [conversations.get(tx, row[0]) for row in tx.execute(query).fetchall()]


def set_group_zone(tx: Tx, group: str, name: str | None) -> None:
    tx.open_conversation(group, group)  # so far only its topics may have been used
    for address in conversations.aliases(tx, group):
        set_zone(tx, address, name)


def chosen_zone(tx: Tx, address: str) -> str | None:
    row = tx.execute("SELECT zone FROM people WHERE address = ?", (person(tx, address),)).fetchone()
    return row[0] if row else None


def describe(tx: Tx, address: str) -> tuple[str, str | None, str | None]:
    """The person's id, their linked address and the zone that they chose."""
    query = """SELECT coalesce(person, ?1), other, (SELECT zone FROM people WHERE address = coalesce(person, ?1))
               FROM (SELECT 1) LEFT JOIN links ON address = ?1"""
    person_id, other, zone = tx.execute(query, (address,)).fetchone()
    return person_id, other, zone


def set_zone(tx: Tx, address: str, name: str | None) -> None:
    """Set the person's time zone. None returns the person to the configured zone."""
    query = "INSERT INTO people (address, zone) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET zone = ?2"
    tx.execute(query, (person(tx, address), name))


def person(tx: Tx, address: str) -> str:
    """The name under which the person at `address` is known. Linked chats have the same."""
    row = tx.execute("SELECT person FROM links WHERE address = ?", (address,)).fetchone()
    return row[0] if row else address


def linked(tx: Tx, address: str) -> str | None:
    row = tx.execute("SELECT other FROM links WHERE address = ?", (address,)).fetchone()
    return row[0] if row else None


def link(tx: Tx, first: str, second: str) -> None:
    tx.execute("INSERT INTO links VALUES (?1, ?2, ?1), (?2, ?1, ?1)", (first, second))
    tx.execute("DELETE FROM link_codes WHERE address IN (?, ?)", (first, second))


def unlink(tx: Tx, address: str) -> None:
    tx.execute("DELETE FROM links WHERE address = ?1 OR other = ?1", (address,))
