"""What a time phrase says, before the calendar is consulted. Each language's rules fill in the same parts."""

import re
from collections.abc import Callable
from typing import Literal, TypedDict

Period = Literal["dawn", "morning", "noon", "afternoon", "evening"]
Unit = Literal["year", "month", "week", "day", "hour", "minute", "second"]
Span = list[tuple[float, Unit]]


class Parts(TypedDict, total=False):
    after: Span
    every: Span
    days_ahead: int
    weekdays: list[int]
    """Monday is 0."""
    week: int | Literal["next", "coming"]
    """How many calendar weeks ahead. The English "next Friday" does not say, and "coming" is the first after today."""
    nth: int
    """Which of the month's `weekdays`, from 1. LAST_DAY is the last."""
    workdays_ahead: int
    shift: Span
    """How long after the day that is named, as in "a week from Friday". It is negative for before."""
    years_ahead: int
    months_ahead: int
    year: int
    month: int
    day: int
    """LAST_DAY is the month's last."""
    clock: tuple[int, int]
    """Minutes to the hour are negative."""
    padded: bool
    """The hour has a leading zero, so it is on the 24-hour clock."""
    half: str
    """The first letter of am or pm."""
    period: Period
    zone: str
    """A zone that the phrase names, as typed."""


TIME_OF_DAY = {"clock", "padded", "half", "period", "zone"}
LAST_DAY = -1
WORKDAYS, WEEKEND = [0, 1, 2, 3, 4], [5, 6]

Rule = tuple[str, Callable[[re.Match[str]], Parts]]
"""A pattern, and what a match of it says. If that is nothing, the next rule is tried."""


def clock(hour: str, minute: str | None) -> Parts:
    return {"clock": (int(hour), int(minute or 0)), "padded": hour.startswith("0")}


def days_between(first: int, last: int) -> list[int]:
    return [(first + step) % 7 for step in range((last - first) % 7 + 1)]
