"""Pairs of private chats that belong to one person, and the codes that make them."""

from bot.core.storage import Db


def other(db: Db, address: str) -> str | None:
    row = db.execute("SELECT other FROM links WHERE address = ?", (address,)).fetchone()
    return row[0] if row else None


def add(db: Db, first: str, second: str) -> None:
    db.execute("INSERT INTO links VALUES (?1, ?2, ?1), (?2, ?1, ?1)", (first, second))
    db.execute("DELETE FROM link_codes WHERE address IN (?, ?)", (first, second))


def remove(db: Db, address: str) -> None:
    db.execute("DELETE FROM links WHERE address = ?1 OR other = ?1", (address,))


def put_code(db: Db, address: str, code: str, expires: int) -> None:
    """It replaces the chat's earlier code."""
    db.execute("DELETE FROM link_codes WHERE expires <= ? OR address = ?", (db.clock.now_ms(), address))
    db.execute("INSERT INTO link_codes VALUES (?, ?, ?)", (address, code, expires))


def void_code(db: Db, code: str) -> None:
    db.execute("DELETE FROM link_codes WHERE code = ?", (code,))


def issuer(db: Db, code: str) -> str | None:
    query = "SELECT address FROM link_codes WHERE code = ? AND expires > ?"
    row = db.execute(query, (code, db.clock.now_ms())).fetchone()
    return row[0] if row else None


def add_guess(db: Db, address: str, forget_before: int) -> None:
    db.execute("DELETE FROM link_guesses WHERE time < ?", (forget_before,))
    db.execute("INSERT INTO link_guesses VALUES (?, ?)", (address, db.clock.now_ms()))


def count_guesses(db: Db, address: str, since: int) -> int:
    query = "SELECT count(*) FROM link_guesses WHERE address = ? AND time >= ?"
    return int(db.execute(query, (address, since)).fetchone()[0])
