"""Reads what a query asks for: words, a speaker, and periods such as "in July", "yesterday" or "5月2日"."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from bot import Tx
from bot.builtin.search import Index, Scope
from bot.kit.terms import all_terms, fold, telling_terms

MAX_QUERY = 2000
MAX_TERMS = 64

Period = tuple[int, int]
"""Its first and last millisecond."""

MAX_YEARS = 10
MAX_DATES = 4
_MONTHS = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?|oct(?:ober)?|"
    "nov(?:ember)?|dec(?:ember)?"
)
_MONTH = rf"(?P<month>{_MONTHS})\b\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_NUMBER = r"\d{1,2}|[一二三四五六七八九十]{1,3}"
_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"(?<!\d){_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
        rf"(?:{_YEAR}\s*年\s*)?(?P<month>{_NUMBER})\s*月份?(?:\s*(?P<day>{_NUMBER})\s*[日号])?",
        rf"\b{_DAY}\s+(?:of\s+)?{_MONTH}(?:,?\s*{_YEAR})?",
        rf"\b{_MONTH}\s+{_DAY}(?:,?\s*{_YEAR})?",
        rf"\b{_MONTH},?\s+(?:of\s+)?{_YEAR}",
        # Alone, "may", "march" and "2000" are as often something else.
        rf"\b(?:in|during|of|last|this|early|late|mid)[\s-]+{_MONTH}",
        rf"\b(?:in|during|of)\s+{_YEAR}",
        rf"{_YEAR}\s*年",
    )
]
_RELATIVE = [
    (re.compile(pattern), unit, back)
    for pattern, unit, back in (
        (r"\bday before yesterday\b|前天", "day", 2),
        (r"\byesterday\b|\blast night\b|昨天|昨晚", "day", 1),
        (r"\btoday\b|\bthis morning\b|今天", "day", 0),
        (r"\blast week\b|上周|上个?星期", "week", 1),
        (r"\bthis week\b|这周|本周", "week", 0),
        (r"\blast month\b|上个?月", "month", 1),
        (r"\bthis month\b|这个月|本月", "month", 0),
        (r"\blast year\b|去年", "year", 1),
    )
]


@dataclass(frozen=True, slots=True)
class Query:
    """A query, taken apart."""

    terms: list[str]
    speaker_names: frozenset[str]
    """Of the one person whom it names, if it names just one. "Ana" may have been imported as "Ana Lima"."""
    periods: list[Period]
    as_spoken: str
    """The query as that person would put it, which is nearer in meaning to what they wrote."""


def understand(tx: Tx, scope: Scope, text: str, now: datetime) -> Query:
    [(first,)] = tx.execute("SELECT min(time) FROM events WHERE conversation_id = ?", (scope.conversation_id,))
    first_year = datetime.fromtimestamp(max(first or 0, 0) / 1000, now.tzinfo).year
    folded = fold(text)
    periods, words = named_periods(folded, now, first_year)
    named = {name: found for name in Index(tx, scope).speakers() if (found := _mention(name, words))}
    one_person = sorted(named, key=len, reverse=True) if len({fold(name).split()[0] for name in named}) == 1 else []
    for name in one_person:
        folded = named[name].sub(lambda match: "my" if match[1] else "i", folded)
    without_names = words
    for pattern in named.values():
        without_names = pattern.sub(" ", without_names)
    # A query that is nothing but a name, a date or small words means those very words.
    terms = telling_terms(without_names) or telling_terms(words) or all_terms(text)
    return Query(terms[:MAX_TERMS], frozenset(one_person), periods, folded)


def _mention(name: str, words: str) -> re.Pattern[str] | None:
    """A pattern for the whole name or its first word, if `words` has either."""
    whole = fold(name).split()
    if not whole or whole[0] not in words or len(whole[0]) < 2 or not telling_terms(whole[0]):
        return None
    either = f"{re.escape(' '.join(whole))}|{re.escape(whole[0])}"
    pattern = re.compile(f"(?<![a-z0-9])(?:{either})(?![a-z0-9])(['’]s)?")
    return pattern if pattern.search(words) else None


def named_periods(folded: str, now: datetime, first_year: int) -> tuple[list[Period], str]:
    """The periods that the text names, and the text without its dates. A date with no year means every year's."""
    periods = []
    for pattern in _DATES:
        for match in list(pattern.finditer(folded))[:MAX_DATES]:
            parts = {name: _number(value) for name, value in match.groupdict().items() if value}
            unit = "day" if "day" in parts else "month" if "month" in parts else "year"
            every_year = range(now.year, first_year - 1, -1)[:MAX_YEARS]
            for year in [parts["year"]] if "year" in parts else every_year:
                with suppress(ValueError):  # no such day
                    start = datetime(year, parts.get("month", 1), parts.get("day", 1), tzinfo=now.tzinfo)
                    periods.append(_period(start, unit, 0))
        folded = pattern.sub(" ", folded)
    # These stay in the text as well: "last week" may be what the message itself said.
    periods += [_period(now, unit, back) for pattern, unit, back in _RELATIVE if pattern.search(folded)]
    return periods, folded


def _period(moment: datetime, unit: str, back: int) -> Period:
    """The day, week, month or year that lies `back` of them before the one that `moment` is in."""
    start = _start(moment, unit)
    for _ in range(back):
        start = _start(start - timedelta(days=1), unit)
    end = _start(start + timedelta(days={"day": 1, "week": 7, "month": 31, "year": 366}[unit]), unit)
    return int(start.timestamp() * 1000), int(end.timestamp() * 1000) - 1


def _start(moment: datetime, unit: str) -> datetime:
    days_in = {"day": 0, "week": moment.weekday(), "month": moment.day - 1, "year": moment.timetuple().tm_yday - 1}
    return moment.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=days_in[unit])


def _number(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if text.isascii():
        return next(number for number, name in enumerate(_MONTHS.split("|"), 1) if re.fullmatch(name, text))
    tens, ten, ones = text.rpartition("十")
    digits = " 一二三四五六七八九"
    return (10 * digits.find(tens or "一") if ten else 0) + digits.find(ones)
