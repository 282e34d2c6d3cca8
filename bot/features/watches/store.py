"""The tables of watches and of what each last read. Every watch also has one job, which is kept in step here."""

from pydantic import BaseModel

from bot import Job, Level, Origin, Role, Sender, Tx
from bot.features.watches.changes import Reading
from bot.kit.text import clip

NAME = "watches"
SOURCE = "watch"
CHANGED = "watches.changed"
"""Announced when a watch falls due or ends."""

MIGRATIONS = (
    """
CREATE TABLE watches (
    id INTEGER PRIMARY KEY, -- from the reminders' sequence, so never used twice
    conversation_id INTEGER NOT NULL,
    watch TEXT NOT NULL,
    due INTEGER, -- since when a check is owed; it is cleared with that check's outcome
    failures INTEGER NOT NULL DEFAULT 0 -- in a row
);
CREATE INDEX watches_by_conversation ON watches (conversation_id);
CREATE INDEX watches_due ON watches (due) WHERE due IS NOT NULL;
CREATE TABLE watch_readings (id INTEGER PRIMARY KEY, conversation_id INTEGER NOT NULL, reading TEXT NOT NULL);
""",
)


class Watch(BaseModel, frozen=True):
    """What to check, how often and for whom. It has a command or a URL."""

    id: int = 0
    conversation_id: int
    call: str
    """The tool call that set it."""
    turn: int | None
    sender: Sender
    role: Role
    command: str
    url: str
    seconds: int
    prompt: str
    level: Level = "always"
    """The Gate level that `exec` or `web_fetch` had when it was set. It does not run under a stricter one."""
    on_host: bool = False
    """It was agreed to while there was no sandbox."""
    network: bool = False

    @property
    def origin(self) -> Origin:
        return Origin(conversation=self.conversation_id, turn=self.turn, person=self.sender.address)

    @property
    def target(self) -> str:
        return self.command or self.url

    def name(self, length: int = 80) -> str:
        return f"#{self.id} “{clip(' '.join(self.target.split()), length)}”"


def add(tx: Tx, watch: Watch, reading: Reading | None) -> None:
    """Store a watch with its first reading, or None if that failed."""
    row = (watch.id, watch.conversation_id, watch.model_dump_json(), int(reading is None))
    tx.execute("INSERT INTO watches (id, conversation_id, watch, failures) VALUES (?, ?, ?, ?)", row)
    if reading:
        remember(tx, watch, reading)
    schedule(tx, watch, tx.clock.now_ms() + watch.seconds * 1000)


def update(tx: Tx, watch: Watch) -> None:
    tx.execute("UPDATE watches SET watch = ? WHERE id = ?", (watch.model_dump_json(), watch.id))


def remove(tx: Tx, watch: Watch) -> None:
    """Delete the watch, with its job and any change that still waits for a turn."""
    tx.execute("DELETE FROM watches WHERE id = ?", (watch.id,))
    tx.execute("DELETE FROM watch_readings WHERE id = ?", (watch.id,))
    tx.unschedule(NAME, watch.conversation_id, str(watch.id))
    tx.queues(watch.conversation_id).drop(waiting_changes(tx, watch))
    tx.announce(CHANGED, watch.conversation_id)


def get(tx: Tx, watch_id: int) -> Watch | None:
    return next(iter(_where(tx, "id = ?", watch_id)), None)


def of_conversation(tx: Tx, conversation_id: int) -> list[Watch]:
    return _where(tx, "conversation_id = ? ORDER BY id", conversation_id)


def everywhere(tx: Tx) -> list[Watch]:
    return _where(tx, "true")


def count(tx: Tx) -> int:
    return int(tx.execute("SELECT count(*) FROM watches").fetchone()[0])


def due(tx: Tx) -> list[int]:
    """The watches that are owed a check, longest owed first."""
    return [watch_id for (watch_id,) in tx.execute("SELECT id FROM watches WHERE due IS NOT NULL ORDER BY due")]


def mark_due(tx: Tx, watch: Watch) -> None:
    tx.execute("UPDATE watches SET due = coalesce(due, ?) WHERE id = ?", (tx.clock.now_ms(), watch.id))
    tx.announce(CHANGED, watch.conversation_id)


def clear_due(tx: Tx, watch_id: int) -> bool:
    """Note that no check is owed. False if none was."""
    return bool(tx.execute("UPDATE watches SET due = NULL WHERE id = ? AND due IS NOT NULL", (watch_id,)).rowcount)


def failures(tx: Tx, watch: Watch) -> int:
    return int(tx.execute("SELECT failures FROM watches WHERE id = ?", (watch.id,)).fetchone()[0])


def set_failures(tx: Tx, watch: Watch, failures: int) -> None:
    tx.execute("UPDATE watches SET failures = ? WHERE id = ?", (failures, watch.id))


def last_reading(tx: Tx, watch_id: int) -> Reading | None:
    row = tx.execute("SELECT reading FROM watch_readings WHERE id = ?", (watch_id,)).fetchone()
    return Reading.model_validate_json(row[0]) if row else None


def remember(tx: Tx, watch: Watch, reading: Reading) -> None:
    row = (watch.id, watch.conversation_id, reading.model_dump_json())
    tx.execute("INSERT OR REPLACE INTO watch_readings VALUES (?, ?, ?)", row)


def schedule(tx: Tx, watch: Watch, due: int) -> None:
    # The job names no turn, so that only this feature decides what an erasure cancels.
    tx.schedule(Job(NAME, watch.conversation_id, str(watch.id), due, watch.sender, watch.role))


def waiting_changes(tx: Tx, watch: Watch) -> list[int]:
    """The inputs that hold its changes and have not had their turn yet."""
    waiting = tx.queues(watch.conversation_id).waiting()
    return [input_id for input_id, item in waiting.items() if item.metadata.get(SOURCE) == watch.id]


def _where(tx: Tx, condition: str, *values: object) -> list[Watch]:
    rows = tx.execute(f"SELECT watch FROM watches WHERE {condition}", values)
    return [Watch.model_validate_json(watch) for (watch,) in rows]
