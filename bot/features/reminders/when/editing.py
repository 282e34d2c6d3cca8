"""Moves a schedule to a new time, keeping whatever the new one leaves unsaid."""

import re
from dataclasses import replace
from datetime import datetime

from bot.features.reminders.schedules import Schedule, following
from bot.features.reminders.when import doubts
from bot.features.reminders.when.doubts import Doubt
from bot.features.reminders.when.parts import TIME_OF_DAY, Parts
from bot.features.reminders.when.resolve import by_cron, minutes_of, names_no_half, resolve, which_half, zone_of_time
from bot.kit.times import local, to_ms

NEAR_MINUTES = 4 * 60


def moved(schedule: Schedule, parts: Parts, now: datetime) -> Schedule:
    old = local(schedule.due, zone_of_time(now))
    parts = _with_time_of_day(parts, old)
    only_the_time = parts.keys() <= TIME_OF_DAY
    if not schedule.repeats:
        if only_the_time and old > now:
            parts.update({"year": old.year, "month": old.month, "day": old.day})
        return resolve(parts, now)
    fields = re.fullmatch(r"\d+ \d+ (.+)", schedule.cron or "")
    if only_the_time and fields and "zone" not in parts:
        return _at_time_of_day(schedule, fields[1], minutes_of(parts), old, now)
    if only_the_time and schedule.every_seconds:
        return replace(schedule, due=resolve(parts, now).due)
    if fields and re.fullmatch(r"\* \* \d", fields[1]) and parts.keys() - TIME_OF_DAY == {"weekdays"}:
        parts["every"] = [(1, "week")]
    return replaced(schedule, resolve(parts, now))


def replaced(schedule: Schedule, new: Schedule) -> Schedule:
    """The new schedule, unless it would end a repeat unasked."""
    if schedule.repeats and not new.repeats:
        raise Doubt(doubts.KEEPS_REPEATING)
    return new


def _with_time_of_day(parts: Parts, old: datetime) -> Parts:
    """Take a missing time of day from the old one, and a missing am or pm too: from 17:00, "6" is 18:00."""
    parts = parts.copy()
    span = parts.get("after") or parts.get("every")
    if not parts.keys() & TIME_OF_DAY and not (span and span[-1][1] in ("hour", "minute", "second")):
        parts.update({"clock": (old.hour, old.minute), "padded": True})
    elif "clock" in parts and names_no_half(parts):
        hour, minute = parts["clock"]
        for half, minutes in ("a", hour % 12 * 60 + minute), ("p", hour % 12 * 60 + 720 + minute):
            if abs(minutes - old.hour * 60 - old.minute) <= NEAR_MINUTES:
                parts["half"] = half
        if "half" not in parts and hour < 12:
            raise which_half(hour, minute)
    return parts


def _at_time_of_day(schedule: Schedule, days: str, minutes: int, old: datetime, now: datetime) -> Schedule:
    if minutes >= 1440 and days != "* * *":
        raise Doubt(doubts.WHICH_MIDNIGHT)
    hour, minute = divmod(minutes % 1440, 60)
    new = by_cron(f"{minute} {hour} {days}", now)
    if not schedule.every_days:
        return new
    # Its date stays, since the later ones are counted from it.
    new = replace(schedule, cron=new.cron, due=to_ms(old.replace(hour=hour, minute=minute)))
    return new if new.due > to_ms(now) else replace(new, due=following(new, to_ms(now), zone_of_time(now)) or new.due)
