"""The messages that wait to join the open turn: those of the person whose turn it is."""

from dataclasses import dataclass

from bot.core.chat import Input
from bot.core.storage import Tx
from bot.store import inbox, turns, versions

MAX_BATCH = 50


@dataclass(frozen=True, slots=True)
class Corrections:
    rows: list[tuple[int, Input]]
    first_command: int | None = None
    """The row of the oldest unfinished command."""

    @property
    def ready(self) -> list[tuple[int, Input]]:
        """Those that no command was sent before."""
        return [row for row in self.rows[:MAX_BATCH] if self.first_command is None or row[0] < self.first_command]


def waiting(tx: Tx, conversation_id: int) -> Corrections:
    turn = turns.get(tx, conversation_id) if inbox.count_waiting(tx, conversation_id) else None
    if not turn or (first := turn.inputs[0]).source != "user" or first.answer != "send":
        return Corrections([])
    rows: list[tuple[int, Input]] = []
    for row_id, item in inbox.said_by(tx, conversation_id, first.sender.address):
        if edit := versions.edit_as_request(tx, conversation_id, item, turn.key):
            if not any(each.message_id == edit.message_id for _, each in rows):  # a second is judged after the first
                rows.append((row_id, edit))
        elif item.answer == "none":
            continue
        elif item.answer != "send" or item.metadata or item.aside:
            break  # a request that a feature made for them needs a turn of its own, and nothing overtakes it
        else:
            rows.append((row_id, item))
    command = inbox.next_command(tx, conversation_id) if rows else None
    return Corrections(rows, command[0] if command else None)


def passed_over(tx: Tx, conversation_id: int, joining: list[tuple[int, Input]]) -> list[int]:
    """The rows of edits that changed nothing and came before one that joins. Left waiting, they would undo it."""
    edits = {item.message_id: row_id for row_id, item in joining if item.aside}
    waiting = inbox.said_by(tx, conversation_id, joining[0][1].sender.address)
    return [row_id for row_id, item in waiting if item.aside and row_id < edits.get(item.message_id, 0)]


def start_call_unless_waiting(tx: Tx, conversation_id: int, call: str) -> bool:
    """Record that a write begins, and say so, unless a message waits."""
    if waiting(tx, conversation_id).rows:
        return False
    turns.start_call(tx, conversation_id, call)
    return True
