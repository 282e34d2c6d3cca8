"""The codes that link two chats, and the guesses at them."""

from bot.core.storage import Tx


def put_code(tx: Tx, address: str, code: str, expires: int) -> None:
    """It replaces the chat's earlier code."""
    tx.execute("DELETE FROM link_codes WHERE expires <= ? OR address = ?", (tx.clock.now_ms(), address))
    tx.execute("INSERT INTO link_codes VALUES (?, ?, ?)", (address, code, expires))


def void_code(tx: Tx, code: str) -> None:
    tx.execute("DELETE FROM link_codes WHERE code = ?", (code,))


def issuer(tx: Tx, code: str) -> str | None:
    query = "SELECT address FROM link_codes WHERE code = ? AND expires > ?"
    row = tx.execute(query, (code, tx.clock.now_ms())).fetchone()
    return row[0] if row else None


def add_guess(tx: Tx, address: str, forget_before: int) -> None:
    tx.execute("DELETE FROM link_guesses WHERE time < ?", (forget_before,))
    tx.execute("INSERT INTO link_guesses VALUES (?, ?)", (address, tx.clock.now_ms()))


def count_guesses(tx: Tx, address: str, since: int) -> int:
    query = "SELECT count(*) FROM link_guesses WHERE address = ? AND time >= ?"
    return int(tx.execute(query, (address, since)).fetchone()[0])
