"""Who has been let in or shut out by command, and who is waiting to be."""

import json
from collections.abc import Iterable
from typing import Literal

from bot.core.storage import Db

Status = Literal["owner", "allowed", "revoked"]


def statuses(db: Db, addresses: Iterable[str]) -> set[Status]:
    query = "SELECT status FROM grants WHERE address IN (SELECT value FROM json_each(?))"
    return {status for (status,) in db.execute(query, (json.dumps(list(addresses)),))}


def put(db: Db, addresses: Iterable[str], status: Status) -> None:
    for address in addresses:
        db.execute("INSERT OR REPLACE INTO grants VALUES (?, ?)", (address, status))
        db.execute("DELETE FROM pairings WHERE address = ?", (address,))


def owners(db: Db) -> list[str]:
    return [address for (address,) in db.execute("SELECT address FROM grants WHERE status = 'owner'")]


def allowed(db: Db) -> list[str]:
    query = "SELECT address FROM grants WHERE status = 'allowed' ORDER BY address"
    return [address for (address,) in db.execute(query)]


def add_pairing(db: Db, address: str, code: str, expires: int, most_waiting: int) -> bool:
    """False if the address already has a live code, or too many others do."""
    db.execute("DELETE FROM pairings WHERE expires <= ?", (db.clock.now_ms(),))
    query = "INSERT OR IGNORE INTO pairings SELECT ?, ?, ? WHERE (SELECT count(*) FROM pairings) < ?"
    return db.execute(query, (address, code, expires, most_waiting)).rowcount == 1


def paired_address(db: Db, code: str) -> str | None:
    query = "SELECT address FROM pairings WHERE code = ? AND expires > ?"
    row = db.execute(query, (code, db.clock.now_ms())).fetchone()
    return row[0] if row else None
