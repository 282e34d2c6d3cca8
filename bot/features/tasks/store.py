"""Stores background tasks, and finds out whether the report of each has reached its chat."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Literal

from pydantic import BaseModel

from bot import Json, Origin, Role, Sender, Tx

MIGRATIONS = (
    """
-- A row lasts as long as its events, so that a call which is run again after a crash never starts its work twice.
CREATE TABLE IF NOT EXISTS tasks (
    id TEXT PRIMARY KEY,
    conversation_id INTEGER NOT NULL,
    closed INTEGER, -- when it ended; NULL while it is active or its chat is still owed news of it
    task TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS tasks_by_conversation ON tasks (conversation_id);
CREATE INDEX IF NOT EXISTS tasks_by_closing ON tasks (closed);
""",
)

Status = Literal["running", "stable", "alive_detached", "suspect", "completed", "failed", "cancelled", "dead"]
ACTIVE = ("running", "stable", "alive_detached", "suspect")
LOOK_AHEAD = 5000
"""How many events after a turn are searched for its tasks' ends."""


class Report(BaseModel, frozen=True):
    exit_code: int | None = None
    error: str | None = None
    output: str = ""
    output_file: str | None = None


class Task(BaseModel):
    id: str
    conversation_id: int
    kind: str
    """Names its runner."""
    description: str
    spec: Json
    """What its runner needs in order to start it."""
    key: str
    """Active tasks of one kind and key are the same task."""
    creator: Sender
    role: Role
    answer: Literal["send", "keep", "none"] = "send"
    started: int
    status: Status = "running"
    ended: int | None = None
    state: Json = {}
    """Its runner's own notes."""
    call: str
    """The call that started it or last resumed it."""
    turn: int | None
    """That call's turn."""
    held: bool = False
    """Its news belongs to that call, whose result is not yet known to be stored."""
    report: Report | None = None
    outside: bool = False
    """Its reports hold outside content."""
    sources: tuple[int, ...] = ()
    """The keys of the events whose words its reports hold."""
    addresses: tuple[str, ...] = ()
    """The web addresses that its latest report gives."""
    sends: bool = False
    """Resuming or relaunching it sends data out."""
    reported_from: int = 0
    """No event with a lower key can hold the report."""
    notice_due: int | None = None
    spills: int = 0

    @property
    def origin(self) -> Origin:
        return Origin(conversation=self.conversation_id, turn=self.turn, person=self.creator.address)

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def closed(self) -> int | None:
        return None if self.held or self.notice_due else self.ended


def id_for(conversation_id: int, call: str) -> str:
    """The id of the task that a call starts. The same call, run again, finds it by this."""
    return hashlib.blake2s(f"{conversation_id}:{call}".encode(), digest_size=6).hexdigest()


def put(tx: Tx, task: Task) -> None:
    row = (task.id, task.conversation_id, task.closed, task.model_dump_json(exclude_defaults=True))
    tx.execute("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?)", row)


def get(tx: Tx, conversation_id: int, task_id: str) -> Task | None:
    query = "SELECT task FROM tasks WHERE id = ? AND conversation_id = ?"
    row = tx.execute(query, (task_id, conversation_id)).fetchone()
    return Task.model_validate_json(row[0]) if row else None


def current(tx: Tx, closed_after: int) -> list[Task]:
    """The tasks of all conversations that are open or were closed after that time, oldest first."""
    query = "SELECT task FROM tasks WHERE closed IS NULL UNION ALL SELECT task FROM tasks WHERE closed > ?"
    found = (Task.model_validate_json(task) for (task,) in tx.execute(query, (closed_after,)))
    return sorted(found, key=lambda task: task.started)


def count_active(tx: Tx) -> int:
    query = "SELECT count(*) FROM tasks WHERE closed IS NULL AND json_extract(task, '$.ended') IS NULL"
    return int(tx.execute(query).fetchone()[0])


def of_conversation(tx: Tx, conversation_id: int) -> list[Task]:
    rows = tx.execute("SELECT task FROM tasks WHERE conversation_id = ?", (conversation_id,))
    return [Task.model_validate_json(task) for (task,) in rows]


def statuses_by_call(tx: Tx, conversation_id: int, turn: int) -> Callable[[str], Status | None]:
    """A function that says, for a call of that turn, what became of the task that it started or resumed."""
    query = """SELECT json_extract(details, '$.metadata.task_id'), json_extract(details, '$.metadata.status')
               FROM events WHERE key IN (
                   SELECT key FROM events WHERE conversation_id = ?1
                   AND time >= (SELECT min(time) FROM events WHERE turn = ?2) ORDER BY time LIMIT ?3)
               AND json_extract(details, '$.metadata.task_id') IS NOT NULL ORDER BY key DESC"""
    # The log outlasts the table, and has how a task first ended even if it was resumed since.
    reported = tx.execute(query, (conversation_id, turn, LOOK_AHEAD))
    ended: dict[str, Status] = {task_id: status for task_id, status in reported if status not in ACTIVE}
    tasks = of_conversation(tx, conversation_id)
    by_id, by_call = {task.id: task.status for task in tasks} | ended, {task.call: task.status for task in tasks}
    return lambda call: by_call.get(call) or by_id.get(id_for(conversation_id, call))


def made_from(tx: Tx, conversation_id: int, keys: Iterable[int]) -> list[Task]:
    """The tasks whose reports hold words of any of these events."""
    query = """SELECT task FROM tasks WHERE conversation_id = ? AND EXISTS (
                   SELECT 1 FROM json_each(task, '$.sources') WHERE value IN (SELECT value FROM json_each(?)))"""
    rows = tx.execute(query, (conversation_id, json.dumps(list(keys))))
    return [Task.model_validate_json(task) for (task,) in rows]


def remove(tx: Tx, conversation_id: int, task_ids: list[str]) -> None:
    """Remove the tasks, with any report of theirs that is still in the inbox."""
    query = "DELETE FROM tasks WHERE conversation_id = ? AND id IN (SELECT value FROM json_each(?))"
    tx.execute(query, (conversation_id, json.dumps(task_ids)))
    if task_ids:
        queues = tx.queues(conversation_id)
        queues.drop(row for row, item in queues.waiting().items() if item.metadata.get("task_id") in task_ids)


def result_is_stored(tx: Tx, task: Task) -> bool:
    """Whether the turn that holds the task's report has stored it as a tool's result."""
    query = """SELECT 1 FROM events WHERE key >= ? AND +conversation_id = ? AND turn = ? AND type = 'action_command'
               AND json_extract(details, '$.metadata.task_id') = ?"""
    return tx.execute(query, (task.reported_from, task.conversation_id, task.turn, task.id)).fetchone() is not None


def is_answered(tx: Tx, task: Task) -> bool:
    """Whether a turn has taken the task's latest news from the inbox, and ended in an answer.

    Silence is an answer, except to a failure.
    """
    query = """SELECT 1 FROM events WHERE key >= ?1 AND +conversation_id = ?2 AND type = 'agent_output'
               AND json_extract(details, '$.unanswered') IS NULL
               AND (content != '' OR ?4 NOT IN ('failed', 'dead')) AND turn IN (
                   SELECT turn FROM events WHERE key >= ?1 AND +conversation_id = ?2 AND type = 'external_input'
                   AND json_extract(details, '$.metadata.task_id') = ?3
                   AND json_extract(details, '$.metadata.status') = ?4)"""
    return tx.execute(query, (task.reported_from, task.conversation_id, task.id, task.status)).fetchone() is not None
