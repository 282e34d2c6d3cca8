"""The table of reminders. Each one that is waiting also has a job in the bot's schedule, kept in step here."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

from bot import Job, Language, Origin, Outgoing, Role, Sender, Tx, Words
from bot.builtin.timezone import zone_of
from bot.features.reminders.schedules import Schedule
from bot.kit.text import clip

NAME = "reminders"

_RUNS = Words("I will do: {text}", "我会执行：{text}")

_SELECT = """SELECT conversation_id, sender, role, text, run_agent, coalesce(due, fired), cron,
                    every_days, every_seconds, turn, parent, id, recipient FROM reminders"""
_AMONG = "IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True, slots=True)
class Reminder:
    """What to say, to whom and when. With `run_agent` it is a scheduled prompt, which gets a turn."""

    conversation_id: int
    sender: Sender
    role: Role
    text: str
    run_agent: bool
    schedule: Schedule
    """Once it is over, `due` is when that happened."""
    turn: int | None = None
    parent: int | None = None
    """The reminder that it is a snooze of."""
    id: int = 0
    recipient: Sender | None = None
    """The member whom it is for, if that is not its creator."""

    @property
    def origin(self) -> Origin:
        return Origin(conversation=self.conversation_id, turn=self.turn, person=self.sender.address)

    def excerpt(self, length: int) -> str:
        return clip(" ".join(self.text.split()), length)

    def subject(self, language: Language, length: int) -> str:
        """What it is about, for a confirmation or a listing."""
        return _RUNS(language, text=self.excerpt(length)) if self.run_agent else self.excerpt(length)


def _add_pausing(tx: Tx) -> None:
    if not tx.execute("SELECT 1 FROM pragma_table_info('reminders') WHERE name = 'paused'").fetchone():
        tx.execute("ALTER TABLE reminders ADD COLUMN paused INTEGER NOT NULL DEFAULT 0")
        tx.execute("CREATE INDEX reminders_paused ON reminders (conversation_id) WHERE paused")


def _schedule_all(tx: Tx) -> None:
    query = "SELECT conversation_id, id, due, sender, role FROM reminders WHERE due IS NOT NULL AND NOT paused"
    for conversation_id, number, due, sender, role in tx.execute(query).fetchall():
        tx.schedule(Job(NAME, conversation_id, str(number), due, Sender.model_validate_json(sender), Role(role)))


def _add_recipients_and_edits(tx: Tx) -> None:
    if not tx.execute("SELECT 1 FROM pragma_table_info('reminders') WHERE name = 'recipient'").fetchone():
        tx.execute("ALTER TABLE reminders ADD COLUMN recipient TEXT")
        tx.execute("ALTER TABLE reminders ADD COLUMN edit TEXT")  # the command or tool call that last changed it


# A database of format 8 has the first step's tables already.
MIGRATIONS = (
    """
-- A reminder with no due time is over. It stays a while, for its buttons and so that its origin cannot set it again.
CREATE TABLE IF NOT EXISTS reminders (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation_id INTEGER NOT NULL,
    origin TEXT NOT NULL, -- the command or tool call that set it
    turn INTEGER,
    parent INTEGER, -- the reminder that it is a snooze of
    creator TEXT NOT NULL,
    sender TEXT NOT NULL,
    role INTEGER NOT NULL,
    text TEXT NOT NULL,
    run_agent INTEGER NOT NULL,
    due INTEGER,
    cron TEXT,
    every_days INTEGER,
    every_seconds INTEGER,
    fired INTEGER,
    outbox_id INTEGER, -- its latest message
    UNIQUE (conversation_id, origin)
);
CREATE INDEX IF NOT EXISTS reminders_by_due ON reminders (due, fired);
CREATE INDEX IF NOT EXISTS reminders_by_creator ON reminders (creator, conversation_id);
CREATE INDEX IF NOT EXISTS reminders_by_fired ON reminders (fired) WHERE fired IS NOT NULL;
""",
    _add_pausing,
    _schedule_all,
    _add_recipients_and_edits,
)


def add(tx: Tx, call: str, reminder: Reminder) -> Reminder:
    """Store the reminder that a command or tool call has set, and return it with its id."""
    sender, schedule = reminder.sender, reminder.schedule
    who = (reminder.conversation_id, sender.address, sender.model_dump_json(exclude_defaults=True), reminder.role)
    what = (call, reminder.turn, reminder.parent, reminder.text, reminder.run_agent)
    recipient = reminder.recipient and reminder.recipient.model_dump_json(exclude_defaults=True)
    when = (schedule.due, schedule.cron, schedule.every_days, schedule.every_seconds)
    [(reminder_id,)] = tx.execute(
        """INSERT INTO reminders (conversation_id, creator, sender, role, origin, turn, parent, text, run_agent,
                                  due, cron, every_days, every_seconds, recipient)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
        (*who, *what, *when, recipient),
    )
    _schedule(tx, added := replace(reminder, id=reminder_id), schedule.due)
    return added


def change(tx: Tx, call: str, reminder: Reminder) -> None:
    """Store the text and schedule that a command or tool call has given the reminder."""
    schedule = reminder.schedule
    what = (call, reminder.text, reminder.turn, reminder.role)
    tx.execute(
        """UPDATE reminders SET edit = ?, text = ?, turn = ?, role = ?, paused = 0,
                                due = ?, cron = ?, every_days = ?, every_seconds = ? WHERE id = ?""",
        (*what, schedule.due, schedule.cron, schedule.every_days, schedule.every_seconds, reminder.id),
    )
    _schedule(tx, reminder, schedule.due)


def changed_by(tx: Tx, conversation_id: int, call: str) -> Reminder | None:
    return next(iter(_where(tx, "conversation_id = ? AND edit = ?", conversation_id, call)), None)


def zone(tx: Tx, reminder: Reminder) -> ZoneInfo:
    """The zone in which it repeats: its creator's, in its chat."""
    return zone_of(tx, tx.conversation(reminder.conversation_id), reminder.sender.address)


def reserve_id(tx: Tx) -> int:
    """Use up an id, for something else that is listed with the reminders."""
    [(reserved,)] = tx.execute(
        """INSERT INTO reminders (conversation_id, creator, sender, role, origin, text, run_agent)
           VALUES (0, '', '', 0, '', '', 0) RETURNING id"""
    )
    tx.execute("DELETE FROM reminders WHERE id = ?", (reserved,))
    return int(reserved)


def get(tx: Tx, conversation_id: int, reminder_id: int) -> Reminder | None:
    return next(iter(_where(tx, "conversation_id = ? AND id = ?", conversation_id, reminder_id)), None)


def set_by(tx: Tx, conversation_id: int, call: str) -> Reminder | None:
    return next(iter(_where(tx, "conversation_id = ? AND origin = ?", conversation_id, call)), None)


def waiting(tx: Tx, conversation_id: int, creator: str | None) -> list[Reminder]:
    """The reminders that have yet to fire, soonest first: one person's, or with None everyone's."""
    condition = "conversation_id = ? AND creator = coalesce(?, creator) AND +due IS NOT NULL ORDER BY +due, id"
    return _where(tx, condition, conversation_id, creator)


def at_time_of_day(tx: Tx, creator: str) -> list[Reminder]:
    """A person's reminders that repeat at a time of day, in any conversation and under a linked address too."""
    return _where(tx, f"creator {_AMONG} AND cron IS NOT NULL", json.dumps(tx.person(creator).addresses))


def scheduled_prompts(tx: Tx) -> list[Reminder]:
    """The scheduled prompts that have yet to run, in every conversation."""
    return _where(tx, "run_agent AND due IS NOT NULL")


def upcoming(tx: Tx, limit: int = -1) -> list[Reminder]:
    """The reminders of every conversation that will fire, soonest first."""
    return _where(tx, "due IS NOT NULL AND NOT paused ORDER BY due LIMIT ?", limit)


def paused(tx: Tx, limit: int = -1) -> list[Reminder]:
    """The reminders of every conversation that wait for their chat to unblock the bot."""
    return _where(tx, "due IS NOT NULL AND paused ORDER BY due LIMIT ?", limit)


def count_waiting(tx: Tx) -> int:
    return int(tx.execute("SELECT count(*) FROM reminders WHERE due IS NOT NULL").fetchone()[0])


def repeating_fired_after(tx: Tx, time: int) -> list[Reminder]:
    return _where(tx, "fired > ? AND coalesce(cron, every_seconds) IS NOT NULL", time)


def pause(tx: Tx, reminder: Reminder) -> None:
    """Keep the reminder due, but without a job, for as long as its chat has the bot blocked."""
    tx.execute("UPDATE reminders SET paused = 1 WHERE id = ?", (reminder.id,))


def resume_unblocked(tx: Tx) -> set[int]:
    """Resume the reminders whose chats are back, and name the conversations."""
    resumed = [each for each in _where(tx, "paused") if not tx.queues(each.conversation_id).is_blocked()]
    for reminder in resumed:
        [(due,)] = tx.execute("UPDATE reminders SET paused = 0 WHERE id = ? RETURNING due", (reminder.id,))
        _schedule(tx, reminder, due)
    return {reminder.conversation_id for reminder in resumed}


def advance(tx: Tx, reminder: Reminder, due: int | None) -> None:
    """Record that the reminder has fired, and when it is due next. With None it is over."""
    tx.execute("UPDATE reminders SET due = ?, fired = ? WHERE id = ?", (due, tx.clock.now_ms(), reminder.id))
    _schedule(tx, reminder, due)


def move(tx: Tx, reminder: Reminder, due: int | None) -> None:
    tx.execute("UPDATE reminders SET due = ? WHERE id = ?", (due, reminder.id))
    _schedule(tx, reminder, due)


def post(tx: Tx, reminder: Reminder, message: Outgoing) -> int:
    """Send the reminder, and return the message's id in the outbox.

    It replaces its last message if that is still parked, so a chat that was shut gets one.
    """
    for (last,) in tx.execute("SELECT outbox_id FROM reminders WHERE id = ? AND outbox_id", (reminder.id,)).fetchall():
        tx.queues(reminder.conversation_id).withdraw(last, only_parked=True)
    message_id = tx.send(reminder.conversation_id, message)
    tx.execute("UPDATE reminders SET outbox_id = ? WHERE id = ?", (message_id, reminder.id))
    return message_id


def awaits_turn(tx: Tx, reminder: Reminder) -> bool:
    """Whether the prompt of its last firing is still in the inbox."""
    waiting = tx.queues(reminder.conversation_id).waiting().values()
    return any(item.metadata.get("reminder") == reminder.id for item in waiting)


def remove(tx: Tx, conversation_id: int, reminder_id: int) -> None:
    """Delete the reminder and its snoozes."""
    _delete(tx, conversation_id, "? IN (id, parent)", reminder_id)


def end_snoozes(tx: Tx, reminder: Reminder) -> None:
    condition = "conversation_id = ? AND parent = ? AND +due IS NOT NULL"
    for snooze in _where(tx, condition, reminder.conversation_id, reminder.parent or reminder.id):
        advance(tx, snooze, None)


def remove_all(tx: Tx, conversation_id: int) -> None:
    _delete(tx, conversation_id, "true")


def remove_traces(tx: Tx, conversation_id: int, turns: Iterable[int], delivered: Iterable[int]) -> int:
    """Delete the reminders that the turns set, and delivered ones that are over. Says how many had yet to fire."""
    condition = f"(turn {_AMONG} OR (+due IS NULL AND id {_AMONG}))"
    return _delete(tx, conversation_id, condition, json.dumps(list(turns)), json.dumps(list(delivered)))


def texts_set_in(tx: Tx, conversation_id: int, turns: Iterable[int]) -> list[str]:
    found = _where(tx, f"conversation_id = ? AND turn {_AMONG}", conversation_id, json.dumps(list(turns)))
    return [reminder.text for reminder in found]


def cut_from(tx: Tx, conversation_id: int, cut: Callable[[str, int | None], str]) -> None:
    """Cut words out of the reminders that the model has written. What a person typed after /remind is their own."""
    for reminder in _where(tx, "conversation_id = ? AND turn IS NOT NULL", conversation_id):
        if (text := cut(reminder.text, reminder.turn)) != reminder.text:
            tx.execute("UPDATE reminders SET text = ? WHERE id = ?", (text, reminder.id))


def delete_finished(tx: Tx, before: int) -> None:
    tx.execute("DELETE FROM reminders WHERE due IS NULL AND fired < ?", (before,))


def _schedule(tx: Tx, reminder: Reminder, due: int | None) -> None:
    conversation_id, job_id = reminder.conversation_id, str(reminder.id)
    if due is None:
        tx.unschedule(NAME, conversation_id, job_id)
    else:
        # The job names no turn, so that only `remove_traces` decides what an erasure cancels.
        tx.schedule(Job(NAME, conversation_id, job_id, due, reminder.sender, reminder.role))


def _delete(tx: Tx, conversation_id: int, condition: str, *values: object) -> int:
    """Delete reminders with their jobs, and say how many had yet to fire."""
    query = f"DELETE FROM reminders WHERE conversation_id = ? AND {condition} RETURNING id, due"
    waiting = [row[0] for row in tx.execute(query, (conversation_id, *values)).fetchall() if row[1] is not None]
    for reminder_id in waiting:
        tx.unschedule(NAME, conversation_id, str(reminder_id))
    return len(waiting)


def _where(tx: Tx, condition: str, *values: object) -> list[Reminder]:
    return [_load(row) for row in tx.execute(f"{_SELECT} WHERE {condition}", values)]


def _load(row: tuple[Any, ...]) -> Reminder:
    sender = Sender.model_validate_json(row[1])
    turn, parent, number, recipient = row[9:]
    what = row[3], bool(row[4]), Schedule(*row[5:9])
    return Reminder(
        row[0], sender, Role(row[2]), *what, turn, parent, number, recipient and Sender.model_validate_json(recipient)
    )
