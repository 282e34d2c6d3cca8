"""Reminders: what to say, to whom, and when next."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from bot.core.chat import Outgoing, Role, Sender
from bot.core.provenance import Origin
from bot.core.storage import Db
from bot.store import links, outbox

CHANGED = "reminders.changed"

_SELECT = """SELECT conversation_id, sender, role, text, run_agent, coalesce(due, fired), cron,
                    every_days, every_seconds, turn, parent, id FROM reminders"""
_AMONG = "IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True, slots=True)
class Schedule:
    due: int
    """The next time, in milliseconds."""
    cron: str | None = None
    """Read in its creator's current zone."""
    every_days: int | None = None
    """`cron` then gives only the time of day."""
    every_seconds: int | None = None

    @property
    def repeats(self) -> bool:
        return bool(self.cron or self.every_seconds)


@dataclass(frozen=True, slots=True)
class Reminder:
    conversation_id: int
    sender: Sender
    role: Role
    text: str
    run_agent: bool
    schedule: Schedule
    """Once it is over, `due` is when that happened."""
    turn: int | None = None
    parent: int | None = None
    id: int = 0

    @property
    def origin(self) -> Origin:
        return Origin(conversation=self.conversation_id, turn=self.turn, person=self.sender.address)


def add(db: Db, call: str, reminder: Reminder) -> Reminder:
    sender, schedule = reminder.sender, reminder.schedule
    who = (reminder.conversation_id, sender.address, sender.model_dump_json(exclude_defaults=True), reminder.role)
    what = (call, reminder.turn, reminder.parent, reminder.text, reminder.run_agent)
    when = (schedule.due, schedule.cron, schedule.every_days, schedule.every_seconds)
    [(reminder_id,)] = db.execute(
        """INSERT INTO reminders (conversation_id, creator, sender, role, origin, turn, parent, text, run_agent,
                                  due, cron, every_days, every_seconds)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
        (*who, *what, *when),
    )
    db.announce(CHANGED, reminder.conversation_id)
    return replace(reminder, id=reminder_id)


def get(db: Db, conversation_id: int, reminder_id: int) -> Reminder | None:
    return next(iter(_where(db, "conversation_id = ? AND id = ?", conversation_id, reminder_id)), None)


def set_by(db: Db, conversation_id: int, call: str) -> Reminder | None:
    return next(iter(_where(db, "conversation_id = ? AND origin = ?", conversation_id, call)), None)


def waiting(db: Db, conversation_id: int, creator: str | None) -> list[Reminder]:
    """One person's, or with None everyone's."""
    condition = "conversation_id = ? AND creator = coalesce(?, creator) AND +due IS NOT NULL ORDER BY +due, id"
    return _where(db, condition, conversation_id, creator)


def on_the_clock(db: Db, creator: str) -> list[Reminder]:
    """Those of a person's, in any conversation and under a linked address too, that repeat at a time of day."""
    return _where(db, "creator IN (?, ?) AND cron IS NOT NULL", creator, links.other(db, creator))


def scheduled_prompts(db: Db) -> list[Reminder]:
    """Those that have yet to run, in every conversation."""
    return _where(db, "run_agent AND due IS NOT NULL")


def due_by(db: Db, time: int, limit: int) -> list[Reminder]:
    return _where(db, "due <= ? AND NOT paused ORDER BY due LIMIT ?", time, limit)


def repeating_fired_after(db: Db, time: int) -> list[Reminder]:
    return _where(db, "fired > ? AND coalesce(cron, every_seconds) IS NOT NULL", time)


def next_due(db: Db) -> int | None:
    row = db.execute("SELECT due FROM reminders WHERE due IS NOT NULL AND NOT paused ORDER BY due LIMIT 1").fetchone()
    return row[0] if row else None


def pause(db: Db, reminder: Reminder) -> None:
    """Keep it due, but out of `due_by` and `next_due`, for as long as its chat has the bot blocked."""
    db.execute("UPDATE reminders SET paused = 1 WHERE id = ?", (reminder.id,))


def resume_unblocked(db: Db) -> set[int]:
    """Resume those whose chats are back, and name the conversations."""
    query = """UPDATE reminders SET paused = 0 WHERE paused AND conversation_id NOT IN blocked
               RETURNING conversation_id"""
    return {conversation_id for (conversation_id,) in db.execute(query)}


def advance(db: Db, reminder: Reminder, due: int | None) -> None:
    """With None it is over."""
    db.execute("UPDATE reminders SET due = ?, fired = ? WHERE id = ?", (due, db.clock.now_ms(), reminder.id))


def move(db: Db, reminder: Reminder, due: int | None) -> None:
    db.execute("UPDATE reminders SET due = ? WHERE id = ?", (due, reminder.id))
    db.announce(CHANGED, reminder.conversation_id)


def post(db: Db, reminder: Reminder, message: Outgoing) -> None:
    """It replaces the reminder's last message if that is still parked, so a chat that was shut gets one."""
    last = "SELECT outbox_id FROM reminders WHERE id = ?"
    db.execute(f"DELETE FROM outbox WHERE id = ({last}) AND +status = 'parked'", (reminder.id,))
    outbox.add(db, reminder.conversation_id, message)
    db.execute("UPDATE reminders SET outbox_id = last_insert_rowid() WHERE id = ?", (reminder.id,))


def awaits_turn(db: Db, reminder: Reminder) -> bool:
    query = "SELECT 1 FROM inbox WHERE conversation_id = ? AND json_extract(input, '$.metadata.reminder') = ?"
    return db.execute(query, (reminder.conversation_id, reminder.id)).fetchone() is not None


def remove(db: Db, conversation_id: int, reminder_id: int) -> None:
    """With its snoozes."""
    db.execute("DELETE FROM reminders WHERE conversation_id = ? AND ? IN (id, parent)", (conversation_id, reminder_id))


def end_snoozes(db: Db, reminder: Reminder) -> None:
    query = "UPDATE reminders SET due = NULL, fired = ? WHERE conversation_id = ? AND parent = ? AND +due IS NOT NULL"
    db.execute(query, (db.clock.now_ms(), reminder.conversation_id, reminder.parent or reminder.id))


def remove_all(db: Db, conversation_id: int) -> None:
    db.execute("DELETE FROM reminders WHERE conversation_id = ?", (conversation_id,))


def remove_traces(db: Db, conversation_id: int, turns: Iterable[int], delivered: Iterable[int]) -> int:
    """Those that the turns set, and those of the delivered that are over. Says how many had yet to fire."""
    removed = db.execute(
        f"""DELETE FROM reminders WHERE conversation_id = ? AND (turn {_AMONG} OR (+due IS NULL AND id {_AMONG}))
            RETURNING due""",
        (conversation_id, json.dumps(list(turns)), json.dumps(list(delivered))),
    )
    return sum(due is not None for (due,) in removed)


def texts_set_in(db: Db, conversation_id: int, turns: Iterable[int]) -> list[str]:
    found = _where(db, f"conversation_id = ? AND turn {_AMONG}", conversation_id, json.dumps(list(turns)))
    return [reminder.text for reminder in found]


def cut_from(db: Db, conversation_id: int, cut: Callable[[str, int | None], str]) -> None:
    """Cut words out of those that the model has written. What a person typed after /remind is their own."""
    for reminder in _where(db, "conversation_id = ? AND turn IS NOT NULL", conversation_id):
        if (text := cut(reminder.text, reminder.turn)) != reminder.text:
            db.execute("UPDATE reminders SET text = ? WHERE id = ?", (text, reminder.id))


def forget_over(db: Db, before: int) -> None:
    db.execute("DELETE FROM reminders WHERE due IS NULL AND fired < ?", (before,))


def _where(db: Db, condition: str, *values: object) -> list[Reminder]:
    return [_load(row) for row in db.execute(f"{_SELECT} WHERE {condition}", values)]


def _load(row: tuple[Any, ...]) -> Reminder:
    sender = Sender.model_validate_json(row[1])
    return Reminder(row[0], sender, Role(row[2]), row[3], bool(row[4]), Schedule(*row[5:9]), *row[9:])
