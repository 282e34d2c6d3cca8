"""When a repeating reminder is next due."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

from bot.features.reminders.store import Schedule
from bot.kit.times import local, to_ms


def following(schedule: Schedule, now: int, zone: ZoneInfo) -> int | None:
    """Its first time after `now`, however many were missed. None if there is none."""
    if schedule.every_seconds:
        step = schedule.every_seconds * 1000
        return now + step - (now - schedule.due) % step
    if not schedule.cron:
        return None
    if not schedule.every_days:
        return cron_after(schedule.cron, now, zone)
    today, step = local(now, zone).date(), schedule.every_days
    day = today + timedelta((local(schedule.due, zone).date() - today).days % step)
    due = cron_on(schedule.cron, day, zone)
    return due if due is None or due > now else cron_on(schedule.cron, day + timedelta(step), zone)


def cron_on(cron: str, day: date, zone: ZoneInfo) -> int | None:
    return cron_after(cron, to_ms(datetime.combine(day, time(), zone)) - 1000, zone)


def cron_after(cron: str, after: int, zone: ZoneInfo) -> int | None:
    """Raises `ValueError` for a bad expression."""
    from cronsim import CronSim, CronSimError

    try:
        # In the hour that autumn repeats, cronsim may start with a time from the first pass through it.
        return next((due for due in map(to_ms, CronSim(cron, local(after, zone))) if due > after), None)
    except CronSimError as error:
        raise ValueError(str(error)) from None


def comes_within(schedule: Schedule, seconds: int) -> bool:
    """Whether two of its times can be less than `seconds` apart."""
    if not schedule.cron:
        return (schedule.every_seconds or seconds) < seconds
    from cronsim import CronSim

    minutes, hours, *_ = schedule.cron.split()
    times = CronSim(f"{minutes} {hours} * * *", datetime(2001, 1, 1, tzinfo=UTC))
    two_days = takewhile(lambda moment: moment.day < 3, times)
    return any((later - earlier).total_seconds() < seconds for earlier, later in pairwise(two_days))
