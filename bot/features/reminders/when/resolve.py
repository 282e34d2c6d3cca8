"""Turns the parts of a time phrase into a schedule, by the calendar of the person's zone."""

from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta
from typing import cast
from zoneinfo import ZoneInfo

from bot.features.reminders.schedules import Schedule, cron_after
from bot.features.reminders.when import doubts
from bot.features.reminders.when.doubts import Doubt
from bot.features.reminders.when.parts import LAST_DAY, TIME_OF_DAY, Parts, Span
from bot.kit.times import local, to_ms

_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_UNITS = ("year", "month", *_SECONDS)
# The hours that each period can mean. Those from 24 are in the night that follows.
_HOURS = {
    "dawn": range(7),
    "morning": range(12),
    "noon": range(10, 15),
    "afternoon": range(12, 21),
    "evening": range(17, 29),
}


def resolve(parts: Parts, now: datetime) -> Schedule:
    if "every" in parts:
        return _repeating(parts, parts["every"], now)
    if "after" in parts:
        return _after(parts, parts["after"], now)
    for day in _days(parts, now.date()):
        wall = _wall(day, _minutes(parts))
        if wall > now.replace(tzinfo=None):
            break
        _refuse_if_evening_fits(parts, wall, now)
    return at_wall_time(wall, now)


def at_wall_time(wall: datetime, now: datetime) -> Schedule:
    """The moment at which the person's clock shows `wall`. Raises `Doubt` if it does so twice, or never."""
    first, second = (wall.replace(tzinfo=now.tzinfo, fold=fold) for fold in (0, 1))
    if to_ms(first) > to_ms(second):
        raise Doubt(doubts.SKIPPED, time=f"{wall:%Y-%m-%d %H:%M}", zone=now.tzinfo)
    if to_ms(first) < to_ms(second):
        choices = {"first": first.isoformat(timespec="minutes"), "second": second.isoformat(timespec="minutes")}
        raise Doubt(doubts.TWICE, zone=now.tzinfo, **choices)
    return Schedule(to_ms(first))


def by_cron(cron: str, now: datetime) -> Schedule:
    fields = cron.split()
    try:
        due = cron_after(" ".join(fields), to_ms(now), _zone(now)) if len(fields) == 5 and len(cron) < 200 else None
    except ValueError:
        due = None
    if due is None:
        raise Doubt(doubts.BAD_CRON)
    return Schedule(due, " ".join(fields))


def _zone(now: datetime) -> ZoneInfo:
    return cast(ZoneInfo, now.tzinfo)


def _wall(day: date, minutes: int) -> datetime:
    return datetime.combine(day, time()) + timedelta(minutes=minutes)


def _allow_only(parts: Parts, *names: str) -> None:
    if parts.keys() - TIME_OF_DAY - set(names):
        raise Doubt(doubts.CONFLICT)


def _measure(span: Span) -> tuple[int, int, int]:
    """The span in months, days and seconds. Whole days follow the calendar; anything finer is elapsed time."""
    order = [_UNITS.index(unit) for _, unit in span]
    months = sum(amount * (12 if unit == "year" else 1) for amount, unit in span if unit not in _SECONDS)
    if order != sorted(set(order)) or months % 1:
        raise Doubt(doubts.CONFLICT)
    seconds = round(sum(amount * _SECONDS.get(unit, 0) for amount, unit in span))
    if seconds % 86_400 or any(unit in ("hour", "minute", "second") for _, unit in span):
        return int(months), 0, seconds
    return int(months), seconds // 86_400, 0


def _add_months(day: date, months: int) -> date:
    from dateutil.relativedelta import relativedelta

    return day + relativedelta(months=months)


def _after(parts: Parts, span: Span, now: datetime) -> Schedule:
    _allow_only(parts, "after")
    months, days, seconds = _measure(span)
    day = (_add_months(now.date(), months) if months else now.date()) + timedelta(days)
    if parts.keys() & TIME_OF_DAY:
        if seconds:
            raise Doubt(doubts.CONFLICT)
        return at_wall_time(_wall(day, _minutes(parts)), now)
    return Schedule(to_ms(datetime.combine(day, now.timetz())) + seconds * 1000)


def _minutes(parts: Parts) -> int:
    """The minutes since the start of the day that was named, so 24 hours or more for the night after it."""
    if "clock" not in parts:
        raise Doubt(doubts.NO_HOUR)
    (hour, minute), half, period = parts["clock"], parts.get("half"), parts.get("period")
    if minute > 59 or hour * 60 + minute > 1440 or (half == "a" and hour > 12) or (half == "p" and hour == 0):
        raise Doubt(doubts.NO_SUCH_TIME)
    if half and hour <= 12:
        hour = hour % 12 + (12 if half == "p" else 0)
    if period:
        step = 24 if half or hour > 12 or hour == 0 else 12
        fitting = [candidate for candidate in _HOURS[period] if candidate % step == hour % step]
        if hour == 12 and period in ("dawn", "morning"):
            raise Doubt(doubts.WHICH_HALF, morning=f"00:{minute:02}", evening=f"12:{minute:02}")
        if not fitting:
            raise Doubt(doubts.CONFLICT)
        hour = fitting[0]
    elif could_be_evening(parts) and hour < 7:
        raise which_half(hour, minute)
    return hour * 60 + minute


def could_be_evening(parts: Parts) -> bool:
    return not (parts.get("padded") or "half" in parts or "period" in parts) and 0 < parts["clock"][0] < 12


def which_half(hour: int, minute: int) -> Doubt:
    return Doubt(doubts.WHICH_HALF, morning=f"{hour:02}:{minute:02}", evening=f"{hour + 12}:{minute:02}")


def _refuse_if_evening_fits(parts: Parts, passed: datetime, now: datetime) -> None:
    """Ask which half of the day is meant: said at three in the afternoon, "at 9" may be tonight or tomorrow."""
    today = parts.keys() <= TIME_OF_DAY or parts.get("days_ahead") == 0
    if today and could_be_evening(parts) and passed + timedelta(hours=12) > now.replace(tzinfo=None):
        raise which_half(passed.hour, passed.minute)


def _days(parts: Parts, today: date) -> list[date]:
    """The days that it could mean, of which the first that is still to come is taken."""
    if "days_ahead" in parts:
        _allow_only(parts, "days_ahead", "weekdays")
        days = [today + timedelta(parts["days_ahead"])]
        if parts["days_ahead"] == 0 and "weekdays" not in parts and _minutes(parts) >= 1440:
            days.insert(0, today - timedelta(1))  # just after midnight, "tonight at 1" is the night under way
    elif "day" in parts:
        _allow_only(parts, "year", "month", "months_ahead", "day", "weekdays")
        days = [_date(parts, today)]
    elif "weekdays" in parts:
        _allow_only(parts, "weekdays", "week")
        days = _weekday(parts["weekdays"][0], parts.get("week"), today)
    elif parts.keys() - TIME_OF_DAY:
        raise Doubt(doubts.UNREAD)
    else:
        days = [today + timedelta(ahead) for ahead in (-1, 0, 1)]  # 1 at night belongs to the day before
        return days if _minutes(parts) >= 1440 else days[1:]
    if parts.get("weekdays", [days[0].weekday()]) != [days[0].weekday()]:
        raise Doubt(doubts.CONFLICT)
    return days


def _weekday(weekday: int, week: int | str | None, today: date) -> list[date]:
    this_week = today + timedelta(weekday - today.weekday())
    next_week = this_week + timedelta(7)
    if isinstance(week, int):
        return [this_week + timedelta(7 * week)]
    if week and this_week > today:
        raise Doubt(doubts.WHICH_DAY, first=this_week, second=next_week)
    return [next_week] if week or this_week < today else [this_week, next_week]


def _date(parts: Parts, today: date) -> date:
    if "month" in parts and "months_ahead" not in parts:
        years = [parts["year"]] if "year" in parts else range(today.year, today.year + 9)
        months = [date(year, parts["month"], 1) for year in years]
    elif "month" in parts or "year" in parts:
        raise Doubt(doubts.CONFLICT)
    else:
        ahead = [parts["months_ahead"]] if "months_ahead" in parts else range(3)
        months = [_add_months(today, count) for count in ahead]
    days = []
    for month in months:
        length = monthrange(month.year, month.month)[1]
        if parts["day"] <= length:
            days.append(month.replace(day=length if parts["day"] == LAST_DAY else parts["day"]))
    if not days:
        raise Doubt(doubts.NO_SUCH_TIME)
    return next((day for day in days if day >= today), days[0])


def _repeating(parts: Parts, span: Span, now: datetime) -> Schedule:
    months, days, seconds = _measure(span)
    if span and sum(map(bool, (months, days, seconds))) != 1:
        raise Doubt(doubts.CONFLICT)
    if seconds:
        if len(parts) > 1:
            raise Doubt(doubts.CONFLICT)
        return Schedule(to_ms(now) + seconds * 1000, every_seconds=seconds)
    if days > 1 and len(parts) == 1 and days != 7:
        return _every_days(days, now.date() + timedelta(days), now.hour * 60 + now.minute, now)
    minutes = _minutes(parts)
    if minutes >= 1440 and (days != 1 or "weekdays" in parts):
        raise Doubt(doubts.WHICH_MIDNIGHT)
    at = f"{minutes % 60} {minutes // 60 % 24}"
    if months:
        return by_cron(f"{at} {_day_and_month(parts, months)} *", now)
    _allow_only(parts, "every", "weekdays")
    weekdays = parts.get("weekdays", [])
    if days == 7 and not weekdays:
        raise Doubt(doubts.NO_DAY)
    if days in (0, 1, 7):
        return by_cron(f"{at} * * {','.join(str((day + 1) % 7) for day in weekdays) or '*'}", now)
    if weekdays and (days % 7 or len(weekdays) > 1):
        raise Doubt(doubts.CONFLICT)
    first = by_cron(f"{at} * * {weekdays[0] + 1 if weekdays else '*'}", now)
    return _every_days(days, local(first.due, _zone(now)).date(), minutes, now)


def _every_days(days: int, first: date, minutes: int, now: datetime) -> Schedule:
    due = _wall(first, minutes).replace(tzinfo=now.tzinfo).astimezone(UTC)
    return Schedule(to_ms(due), f"{minutes % 60} {minutes // 60} * * *", every_days=days)


def _day_and_month(parts: Parts, months: int) -> str:
    _allow_only(parts, "every", "day", "month")
    if months != (12 if "month" in parts else 1):
        raise Doubt(doubts.CONFLICT)
    if "day" not in parts:
        raise Doubt(doubts.NO_DAY)
    if "month" not in parts and 28 < parts["day"] <= 31:
        raise Doubt(doubts.SHORT_MONTHS, day=parts["day"])
    if parts["day"] != LAST_DAY:
        date(2028, parts.get("month", 1), parts["day"])  # raises unless a leap year has it
    return f"{'L' if parts['day'] == LAST_DAY else parts['day']} {parts.get('month', '*')}"
