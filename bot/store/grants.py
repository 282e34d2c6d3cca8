"""Who has been let in or shut out by command, and who is waiting to be."""

import json
from collections.abc import Iterable
from typing import Literal

from bot.core.storage import Tx

Status = Literal["owner", "allowed", "revoked"]


def statuses(tx: Tx, addresses: Iterable[str]) -> set[Status]:
    query = "SELECT status FROM grants WHERE address IN (SELECT value FROM json_each(?))"
    return {status for (status,) in tx.execute(query, (json.dumps(list(addresses)),))}


def put(tx: Tx, addresses: Iterable[str], status: Status) -> None:
    for address in addresses:
        tx.execute("INSERT OR REPLACE INTO grants VALUES (?, ?)", (address, status))
        tx.execute("DELETE FROM pairings WHERE address = ?", (address,))


def owners(tx: Tx) -> list[str]:
    return [address for (address,) in tx.execute("SELECT address FROM grants WHERE status = 'owner'")]


def allowed(tx: Tx) -> list[str]:
    query = "SELECT address FROM grants WHERE status = 'allowed' ORDER BY address"
    return [address for (address,) in tx.execute(query)]


def revoked(tx: Tx) -> list[str]:
    query = "SELECT address FROM grants WHERE status = 'revoked' ORDER BY address"
    return [address for (address,) in tx.execute(query)]


def waiting(tx: Tx) -> list[tuple[str, str, int]]:
    """The address, the code and its expiry of each live pairing, oldest first."""
    query = "SELECT address, code, expires FROM pairings WHERE expires > ? ORDER BY expires"
    return tx.execute(query, (tx.clock.now_ms(),)).fetchall()


def add_pairing(tx: Tx, address: str, code: str, expires: int, most_waiting: int) -> bool:
    """Store a pairing code. False if the address already has a live code, or too many others do."""
    tx.execute("DELETE FROM pairings WHERE expires <= ?", (tx.clock.now_ms(),))
    query = "INSERT OR IGNORE INTO pairings SELECT ?, ?, ? WHERE (SELECT count(*) FROM pairings) < ?"
    return tx.execute(query, (address, code, expires, most_waiting)).rowcount == 1


def paired_address(tx: Tx, code: str) -> str | None:
    query = "SELECT address FROM pairings WHERE code = ? AND expires > ?"
    row = tx.execute(query, (code, tx.clock.now_ms())).fetchone()
    return row[0] if row else None
