"""What belongs to a person wherever they talk."""

from zoneinfo import ZoneInfo

from bot.core.storage import Db


def zone(db: Db, address: str, default: ZoneInfo) -> ZoneInfo:
    row = db.execute("SELECT zone FROM people WHERE address = ?", (address,)).fetchone()
    return ZoneInfo(row[0]) if row and row[0] else default


def set_zone(db: Db, address: str, name: str | None) -> None:
    """None returns the person to the configured zone."""
    query = "INSERT INTO people (address, zone) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET zone = ?2"
    db.execute(query, (address, name))


def person(db: Db, address: str) -> str:
    """The name under which the person at `address` is known."""
    return address
