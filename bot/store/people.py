"""What belongs to a person wherever they talk: their time zone, and the link between their two private chats."""

from zoneinfo import ZoneInfo

from bot.core.storage import Tx


def zone(tx: Tx, address: str, default: ZoneInfo) -> ZoneInfo:
    name = chosen_zone(tx, address)
    return ZoneInfo(name) if name else default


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
