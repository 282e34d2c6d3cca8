"""What belongs to a person wherever they talk."""

from zoneinfo import ZoneInfo

from bot.core.storage import Db


def zone(db: Db, address: str, default: ZoneInfo) -> ZoneInfo:
    row = db.execute("SELECT zone FROM people WHERE address = ?", (address,)).fetchone()
    return ZoneInfo(row[0]) if row and row[0] else default
