"""The jobs that features have scheduled."""

import json
from collections.abc import Collection

from bot.core.chat import Role, Sender
from bot.core.storage import Job, Tx

CHANGED = "jobs.changed"

_SELECT = "SELECT feature, conversation_id, id, due, sender, role, turn, text FROM jobs"
_THIS_ONE = "(feature, conversation_id, id) = (?, ?, ?)"
_OF_FEATURES = "+feature IN (SELECT value FROM json_each(?))"


def put(tx: Tx, job: Job) -> None:
    sender = job.sender.model_dump_json(exclude_defaults=True)
    row = (job.feature, job.conversation_id, job.id, job.due, sender, job.role, job.turn, job.text)
    tx.execute("INSERT OR REPLACE INTO jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?4, 0)", row)
    tx.announce(CHANGED, 0)


def remove(tx: Tx, feature: str, conversation_id: int, job_id: str) -> None:
    tx.execute(f"DELETE FROM jobs WHERE {_THIS_ONE}", (feature, conversation_id, job_id))


def get(tx: Tx, feature: str, conversation_id: int, job_id: str) -> Job | None:
    return next(iter(_where(tx, _THIS_ONE, feature, conversation_id, job_id)), None)


def of_conversation(tx: Tx, conversation_id: int) -> list[Job]:
    return _where(tx, "conversation_id = ?", conversation_id)


def of_feature(tx: Tx, feature: str, conversation_id: int | None) -> list[Job]:
    scope = "? IS NULL" if conversation_id is None else "conversation_id = ?"
    return _where(tx, f"{scope} AND feature = ? ORDER BY due", conversation_id, feature)


def due(tx: Tx, features: Collection[str], limit: int) -> tuple[list[Job], int | None]:
    """These features' jobs that should run now and, if there is none, the time of the next."""
    names, now = json.dumps(list(features)), tx.clock.now_ms()
    if found := _where(tx, f"next_try <= ? AND {_OF_FEATURES} ORDER BY next_try, rowid LIMIT ?", now, names, limit):
        return found, None
    row = tx.execute(f"SELECT next_try FROM jobs WHERE {_OF_FEATURES} ORDER BY next_try LIMIT 1", (names,)).fetchone()
    return [], row[0] if row else None


def take(tx: Tx, job: Job) -> bool:
    """Remove the job in order to run it. False if it has been changed or removed since it was read."""
    if is_current := get(tx, job.feature, job.conversation_id, job.id) == job:
        remove(tx, job.feature, job.conversation_id, job.id)
    return is_current


def postpone(tx: Tx, job: Job) -> None:
    """Try a job again after 1, 2, 4 seconds and so on, up to about an hour."""
    tx.execute(
        f"UPDATE jobs SET next_try = ? + (1000 << min(failures, 12)), failures = failures + 1 WHERE {_THIS_ONE}",
        (tx.clock.now_ms(), job.feature, job.conversation_id, job.id),
    )


def _where(tx: Tx, condition: str, *values: object) -> list[Job]:
    return [
        Job(feature, conversation_id, job_id, time, Sender.model_validate_json(sender), Role(role), *rest)
        for feature, conversation_id, job_id, time, sender, role, *rest in tx.execute(
            f"{_SELECT} WHERE {condition}", values
        )
    ]
