"""Pairs of private chats that belong to one person."""

from bot.core.storage import Tx


def other(tx: Tx, address: str) -> str | None:
    row = tx.execute("SELECT other FROM links WHERE address = ?", (address,)).fetchone()
    return row[0] if row else None


def add(tx: Tx, first: str, second: str) -> None:
    tx.execute("INSERT INTO links VALUES (?1, ?2, ?1), (?2, ?1, ?1)", (first, second))
    tx.execute("DELETE FROM link_codes WHERE address IN (?, ?)", (first, second))


def remove(tx: Tx, address: str) -> None:
    tx.execute("DELETE FROM links WHERE address = ?1 OR other = ?1", (address,))
