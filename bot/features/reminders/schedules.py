"""A reminder's schedule: when it is next due, and how that reads in a chat."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

from bot import Language, Words
from bot.kit.times import WEEKDAYS, local, moment, to_ms, zone_name

_DAILY = Words("every day", "每天")
_WEEKLY = Words("every {days}", "每{days}")
_MONTHLY = Words("every month", "每月")
_YEARLY = Words("every year", "每年")
_DAYS = Words("every {count} days", "每 {count} 天")
_INTERVALS = (
    (3600, Words("every {count} h", "每 {count} 小时")),
    (60, Words("every {count} min", "每 {count} 分钟")),
    (1, Words("every {count} s", "每 {count} 秒")),
)
_THEN = Words("{time}, then {repeat}", "{time}，之后{repeat}")


@dataclass(frozen=True, slots=True)
class Schedule:
    """When a reminder is next due, and how it repeats."""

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


def following(schedule: Schedule, now: int, zone: ZoneInfo) -> int | None:
    """The schedule's first time after `now`, however many were missed. None if there is none."""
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
    """The expression's first time on that day or a later one."""
    return cron_after(cron, to_ms(datetime.combine(day, time(), zone)) - 1000, zone)


def cron_after(cron: str, after: int, zone: ZoneInfo) -> int | None:
    """The expression's first time after `after`. Raises `ValueError` if it is malformed."""
    from cronsim import CronSim, CronSimError

    try:
        # In the hour that autumn repeats, cronsim may start with a time from the first pass through it.
        return next((due for due in map(to_ms, CronSim(cron, local(after, zone))) if due > after), None)
    except CronSimError as error:
        raise ValueError(str(error)) from None


def comes_within(schedule: Schedule, seconds: int) -> bool:
    """Whether two of the schedule's times can be less than `seconds` apart."""
    if not schedule.cron:
        return (schedule.every_seconds or seconds) < seconds
    from cronsim import CronSim

    minutes, hours, *_ = schedule.cron.split()
    times = CronSim(f"{minutes} {hours} * * *", datetime(2001, 1, 1, tzinfo=UTC))
    two_days = takewhile(lambda each: each.day < 3, times)
    return any((later - earlier).total_seconds() < seconds for earlier, later in pairwise(two_days))


def describe(schedule: Schedule, zone: ZoneInfo, language: Language) -> str:
    """The next time and any repeat, as a person reads them."""
    time = f"{moment(schedule.due, zone, language)} ({zone_name(zone)})"
    return _THEN(language, time=time, repeat=_repeat(schedule, language)) if schedule.repeats else time


def _repeat(schedule: Schedule, language: Language) -> str:
    if seconds := schedule.every_seconds:
        return next(words(language, count=seconds // unit) for unit, words in _INTERVALS if seconds % unit == 0)
    if schedule.every_days:
        return _DAYS(language, count=schedule.every_days)
    cron = schedule.cron or ""
    if weekly := re.fullmatch(r"\d+ \d+ \* \* ([0-7](?:,[0-7])*)", cron):
        names = WEEKDAYS(language).split()
        return _WEEKLY(language, days=", ".join(names[int(day) - 1] for day in weekly[1].split(",")))
    monthly = r"(\d+|LW?) \* \*|\* \* \d(L|#\d)"
    for days, words in (r"\* \* \*", _DAILY), (monthly, _MONTHLY), (r"\d+ \d+ \*", _YEARLY):
        if re.fullmatch(rf"\d+ \d+ (?:{days})", cron):
            return words(language)
    return f"cron {cron}"
