"""When SQLite moves a row to another page it may leave bytes behind, which `secure_delete` never finds again.

Only rewriting the file removes them. That one is due is stored with the erasure, so no crash can skip it.
"""

from bot.core.storage import Tx
from bot.store import state

_DUE = (state.WHOLE_BOT, "erasure", "rewrite_due")


def may_remain(tx: Tx) -> bool:
    return bool(state.get(tx, *_DUE))


def note_left(tx: Tx) -> None:
    state.put(tx, *_DUE, True)


def note_removed(tx: Tx) -> None:
    state.put(tx, *_DUE, None)
