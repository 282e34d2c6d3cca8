"""Keeps through a restore what adapters know of their platforms, which a restore cannot turn back."""

from bot import LASTING, TURNED_BACK, Tx
from bot.store import state

_LASTING_ROWS = "FROM state WHERE conversation_id = 0 AND owner GLOB 'adapter:*' AND key GLOB ? || '*'"


def keep_lasting(tx: Tx, replaced: Tx | None) -> None:
    """Give each adapter the lasting values of the replaced database. Where that has none, mark the backup's as old."""
    newest = replaced.execute(f"SELECT * {_LASTING_ROWS}", (LASTING,)).fetchall() if replaced else []
    known = {owner for _, owner, _, _ in newest}
    for (owner,) in tx.execute(f"SELECT DISTINCT owner {_LASTING_ROWS}", (LASTING,)).fetchall():
        if owner in known:
            tx.execute(f"DELETE {_LASTING_ROWS} AND owner = ?", (LASTING, owner))
        else:
            state.put(tx, state.WHOLE_BOT, owner, TURNED_BACK, True)
    tx.executemany("INSERT INTO state VALUES (?, ?, ?, ?)", newest)
