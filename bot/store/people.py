"""What belongs to a person wherever they talk."""

from zoneinfo import ZoneInfo

from bot.core.storage import Db


def zone(db: Db, address: str, default: ZoneInfo) -> ZoneInfo:
    name = chosen_zone(db, address)
    return ZoneInfo(name) if name else default


def chosen_zone(db: Db, address: str) -> str | None:
    row = db.execute("SELECT zone FROM people WHERE address = ?", (person(db, address),)).fetchone()
    return row[0] if row else None


def set_zone(db: Db, address: str, name: str | None) -> None:
    """None returns the person to the configured zone."""
    query = "INSERT INTO people (address, zone) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET zone = ?2"
    db.execute(query, (person(db, address), name))


def person(db: Db, address: str) -> str:
    """The name under which the person at `address` is known. Linked chats have the same."""
    row = db.execute("SELECT person FROM links WHERE address = ?", (address,)).fetchone()
    return row[0] if row else address
