"""Turns the parts of a time phrase into a schedule, by the calendar of the person's zone."""

from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta
from typing import cast
from zoneinfo import ZoneInfo

from bot.features.reminders.schedules import Schedule, cron_after
from bot.features.reminders.when import doubts, zones
from bot.features.reminders.when.doubts import Doubt
from bot.features.reminders.when.parts import LAST_DAY, TIME_OF_DAY, WORKDAYS, Parts, Span
from bot.kit.times import local, to_ms, zone_name

_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_UNITS = ("year", "month", *_SECONDS)
# The hours that each period can mean. Those from 24 are in the night that follows.
_HOURS = {
    "dawn": range(7),
    "morning": range(12),
    "noon": range(10, 15),
    "afternoon": range(12, 24),
    "evening": range(17, 29),
}


def resolve(parts: Parts, now: datetime) -> Schedule:
    if "zone" not in parts:
        return _in_own_zone(parts, now)
    zone = zones.named(parts["zone"])
    there = now.astimezone(zone)
    schedule = _in_own_zone(parts, there)
    # A repeat follows its creator's zone, and "tomorrow" may be either place's.
    whose_day = there.date() != now.date() and parts.keys() & {"days_ahead", "after", "workdays_ahead", "week"}
    elsewhere = schedule.repeats and str(zone) != str(now.tzinfo)
    if whose_day or elsewhere or zones.is_out_of_season(parts["zone"], local(schedule.due, zone)):
        raise Doubt(doubts.OTHER_ZONE, zone=zone_name(zone))
    return schedule


def _in_own_zone(parts: Parts, now: datetime) -> Schedule:
    if "every" in parts:
        return _repeating(parts, parts["every"], now)
    if "after" in parts:
        return _after(parts, parts["after"], now)
    for day in _shifted_days(parts, now.date()):
        wall = _wall(day, minutes_of(parts))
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
        due = (
            cron_after(" ".join(fields), to_ms(now), zone_of_time(now))
            if len(fields) == 5 and len(cron) < 200
            else None
        )
    except ValueError:
        due = None
    if due is None:
        raise Doubt(doubts.BAD_CRON)
    return Schedule(due, " ".join(fields))


def zone_of_time(now: datetime) -> ZoneInfo:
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
        return at_wall_time(_wall(day, minutes_of(parts)), now)
    return Schedule(to_ms(datetime.combine(day, now.timetz())) + seconds * 1000)


def minutes_of(parts: Parts) -> int:
    """The minutes since the start of the day that was named, so 24 hours or more for the night after it."""
    if "clock" not in parts:
        raise Doubt(doubts.NO_HOUR)
    (hour, minute), half, period = parts["clock"], parts.get("half"), parts.get("period")
    if abs(minute) > 59 or hour * 60 + minute > 1440 or (half == "a" and hour > 12) or (half == "p" and hour == 0):
        raise Doubt(doubts.NO_SUCH_TIME)
    if half and hour <= 12:
        hour = hour % 12 + (12 if half == "p" else 0)
    if period:
        step = 24 if half or hour > 12 or hour == 0 else 12
        fitting = [candidate for candidate in _HOURS[period] if candidate % step == hour % step]
        if hour == 12 and period == "morning" and minute < 0:
            return 12 * 60 + minute
        if hour == 12 and period in ("dawn", "morning"):
            raise which_half(0, minute)
        if not fitting:
            raise Doubt(doubts.CONFLICT)
        hour = fitting[0]
    elif could_be_evening(parts) and hour < 7:
        raise which_half(hour, minute)
    return hour * 60 + minute if hour or minute >= 0 else 1440 + minute


def names_no_half(parts: Parts) -> bool:
    """Whether its time of day could be on the 12-hour clock, with nothing to say am or pm."""
    return not (parts.get("padded") or "half" in parts or "period" in parts) and 0 < parts["clock"][0] <= 12


def could_be_evening(parts: Parts) -> bool:
    hour, minute = parts["clock"]
    return names_no_half(parts) and hour * 60 + minute < 720


def which_half(hour: int, minute: int) -> Doubt:
    hour, minute = divmod((hour * 60 + minute) % 720, 60)
    return Doubt(doubts.WHICH_HALF, morning=f"{hour:02}:{minute:02}", evening=f"{hour + 12}:{minute:02}")


def _refuse_if_evening_fits(parts: Parts, passed: datetime, now: datetime) -> None:
    """Ask which half of the day is meant: said at three in the afternoon, "at 9" may be tonight or tomorrow."""
    today = parts.keys() <= TIME_OF_DAY or parts.get("days_ahead") == 0
    if today and names_no_half(parts) and passed + timedelta(hours=12) > now.replace(tzinfo=None):
        raise which_half(passed.hour, passed.minute)


def _shifted_days(parts: Parts, today: date) -> list[date]:
    if "shift" not in parts:
        return _days(parts, today)
    counted_from = parts.copy()
    months, days, _ = _measure(counted_from.pop("shift"))
    if counted_from.keys() <= TIME_OF_DAY:
        raise Doubt(doubts.UNREAD)
    return [_add_months(day, months) + timedelta(days) for day in _days(counted_from, today)]


def _days(parts: Parts, today: date) -> list[date]:
    """The days that it could mean, of which the first that is still to come is taken."""
    if "nth" in parts:
        _allow_only(parts, "nth", "weekdays", "year", "years_ahead", "month", "months_ahead")
        return [_date(parts, today)]
    if "workdays_ahead" in parts:
        _allow_only(parts, "workdays_ahead")
        coming = (today + timedelta(ahead) for ahead in range(2 * parts["workdays_ahead"] + 3))
        return [[day for day in coming if day == today or day.weekday() in WORKDAYS][parts["workdays_ahead"]]]
    if "days_ahead" in parts:
        _allow_only(parts, "days_ahead", "weekdays")
        days = [today + timedelta(parts["days_ahead"])]
        if parts["days_ahead"] == 0 and "weekdays" not in parts and minutes_of(parts) >= 1440:
            days.insert(0, today - timedelta(1))  # just after midnight, "tonight at 1" is the night under way
    elif "day" in parts:
        _allow_only(parts, "year", "years_ahead", "month", "months_ahead", "day", "weekdays")
        days = [_date(parts, today)]
    elif "weekdays" in parts:
        _allow_only(parts, "weekdays", "week")
        days = _weekday(parts["weekdays"][0], parts.get("week"), today)
    elif parts.keys() - TIME_OF_DAY:
        raise Doubt(doubts.UNREAD)
    else:
        days = [today + timedelta(ahead) for ahead in (-1, 0, 1)]  # 1 at night belongs to the day before
        return days if minutes_of(parts) >= 1440 else days[1:]
    if parts.get("weekdays", [days[0].weekday()]) != [days[0].weekday()]:
        raise Doubt(doubts.CONFLICT)
    return days


def _weekday(weekday: int, week: int | str | None, today: date) -> list[date]:
    this_week = today + timedelta(weekday - today.weekday())
    next_week = this_week + timedelta(7)
    if isinstance(week, int):
        return [this_week + timedelta(7 * week)]
    if week == "coming":
        return [this_week if this_week > today else next_week]
    if week and this_week > today:
        raise Doubt(doubts.WHICH_DAY, first=this_week, second=next_week)
    return [next_week] if week or this_week < today else [this_week, next_week]


def _date(parts: Parts, today: date) -> date:
    year = today.year + parts["years_ahead"] if "years_ahead" in parts else parts.get("year")
    if parts.get("year", year) != year:
        raise Doubt(doubts.CONFLICT)
    if "month" in parts and "months_ahead" not in parts:
        years = range(today.year, today.year + 9) if year is None else [year]
        months = [date(each, parts["month"], 1) for each in years]
    elif "month" in parts or year is not None:
        raise Doubt(doubts.CONFLICT)
    else:
        ahead = [parts["months_ahead"]] if "months_ahead" in parts else range(3)
        months = [_add_months(today, count) for count in ahead]
    position, days = parts["nth"] if "nth" in parts else parts["day"], []
    for month in months:
        counted = [month.replace(day=day + 1) for day in range(monthrange(month.year, month.month)[1])]
        if "nth" in parts:
            counted = [day for day in counted if day.weekday() in parts["weekdays"]]
        days += counted[-1:] if position == LAST_DAY else counted[position - 1 : position]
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
    minutes = minutes_of(parts)
    if minutes >= 1440 and (days != 1 or "weekdays" in parts):
        raise Doubt(doubts.WHICH_MIDNIGHT)
    at = f"{minutes % 60} {minutes // 60 % 24}"
    if months == 1 and "nth" in parts:
        return by_cron(f"{at} {_nth_of_month(parts)}", now)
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
    return _every_days(days, local(first.due, zone_of_time(now)).date(), minutes, now)


def _every_days(days: int, first: date, minutes: int, now: datetime) -> Schedule:
    due = _wall(first, minutes).replace(tzinfo=now.tzinfo).astimezone(UTC)
    return Schedule(to_ms(due), f"{minutes % 60} {minutes // 60} * * *", every_days=days)


def _nth_of_month(parts: Parts) -> str:
    _allow_only(parts, "every", "nth", "weekdays")
    nth, weekdays = parts["nth"], parts["weekdays"]
    if weekdays == WORKDAYS and nth == LAST_DAY:
        return "LW * *"
    if len(weekdays) > 1 or nth > 4:
        raise Doubt(doubts.CONFLICT)
    return f"* * {(weekdays[0] + 1) % 7}{'L' if nth == LAST_DAY else f'#{nth}'}"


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
