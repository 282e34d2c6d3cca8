"""English time phrases, and the numeric ones that every language shares. Patterns see lower-case text."""

import re

from bot.features.reminders.when.doubts import NO_SUCH_TIME, WHICH_ORDER, Doubt
from bot.features.reminders.when.parts import (
    LAST_DAY,
    WEEKEND,
    WORKDAYS,
    Parts,
    Period,
    Rule,
    Span,
    Unit,
    clock,
    days_between,
)

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ONES = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_NUMBERS: dict[str, float] = {word: value for value, word in enumerate(_ONES, 1)} | {
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
    "forty": 40,
    "forty five": 45,
    "forty-five": 45,
    "ninety": 90,
    "half an": 0.5,
    "half a": 0.5,
    "a quarter of an": 0.25,
    "an": 1,
    "a": 1,
    "other": 2,
}
_UNITS: dict[Unit, str] = {
    "year": "years?|yrs?|y",
    "month": "months?|mos?",
    "week": "weeks?|wks?|w",
    "day": "days?|d",
    "hour": "hours?|hrs?|h",
    "minute": "minutes?|mins?|m",
    "second": "seconds?|secs?|s",
}
_PERIODS: dict[str, Period] = {"morning": "morning", "afternoon": "afternoon", "evening": "evening", "night": "evening"}
_ADVERBS: dict[str, Unit] = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "yearly": "year"}

END = r"(?![a-z0-9'’])"
TOMORROW = r"(?:tomm?orr?ow?|tmrw?|tmw)"
WEEKDAY = r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tues?|weds?|thu(?:rs?)?|fri|sat|sun)"
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAYS = rf"{WEEKDAY}s?(?:(?:\s*[,/&-]\s*|,? and | to | through | ){WEEKDAY}s?{END})*"
_PERIOD = "(morning|afternoon|evening|night)"
_UNIT = f"(?:{'|'.join(_UNITS.values())})"
_AMOUNT = rf"(\d{{1,9}}(?:\.\d{{1,3}})?|(?:{'|'.join(_NUMBERS)})(?= ))( and a half)?\s*({_UNIT})(?![a-z'’-])"
_AMOUNT += f"( and a half{END}(?! {_UNIT}{END}))?"
_SPAN = rf"{_AMOUNT}(?:(?:,? and |,? ?){_AMOUNT})*"
_HOUR = rf"(\d{{1,2}}|{'|'.join(_ONES)})"
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?(?![\d:]|\.\d|\s*[ap]\.?m\b)"
_YEAR = r"(?:,? (20\d\d)(?![\d:]))?"
_AT = r"(?:at |@ ?)"


def _unit(word: str) -> Unit:
    return next(unit for unit, spellings in _UNITS.items() if re.fullmatch(spellings, word))


def _span(text: str) -> Span:
    return [
        ((_NUMBERS.get(amount) or float(amount)) + (0.5 if half_before or half_after else 0), _unit(unit))
        for amount, half_before, unit, half_after in re.findall(_AMOUNT, text)
    ]


def _weekdays(text: str) -> list[int]:
    days: list[int] = []
    for through, name in re.findall(rf"(-|to |through )?\s*({WEEKDAY})", text):
        day = DAYS.index(name[:3])
        days += days_between(days[-1], day) if through else [day]
    return sorted(set(days))


def _on_weekdays(match: re.Match[str]) -> Parts:
    parts: Parts = {"weekdays": _weekdays(match[2])}
    if match[1] == "next":
        parts["week"] = "next"
    if "days" in match[2]:
        parts["every"] = [(1, "week")]
    return parts


def _date(year: str | None, month: int, day: str) -> Parts:
    parts: Parts = {"month": month, "day": int(day)}
    if year:
        parts["year"] = int(year)
    return parts


def _numeric_date(match: re.Match[str]) -> Parts:
    first, second = int(match[1]), int(match[2])
    if not (first and second) or min(first, second) > 12:
        raise Doubt(NO_SUCH_TIME)
    if first != second and max(first, second) <= 12:
        names = f"{_MONTHS[first - 1].title()} {second}", f"{_MONTHS[second - 1].title()} {first}"
        raise Doubt(WHICH_ORDER, words=match[0], first=names[0], second=names[1])
    return _date(match[3], min(first, second), str(max(first, second)))


def _clock(hour: str, minute: str | None = None, half: str | None = None) -> Parts:
    parts = clock(str(_NUMBERS.get(hour, hour)), minute)
    if half:
        parts["half"] = half
    return parts


RULES: list[Rule] = [
    (rf"(?:every|each) (?:week|work|working |business )days?{END}", lambda _: {"every": [], "weekdays": WORKDAYS}),
    (rf"(?:on )?(?:week|work)days{END}", lambda _: {"every": [], "weekdays": WORKDAYS}),
    (rf"(?:(?:every|each) weekend|(?:on )?weekends){END}", lambda _: {"every": [], "weekdays": WEEKEND}),
    (rf"(?:every|each) {_PERIOD}{END}", lambda m: {"every": [(1, "day")], "period": _PERIODS[m[1]]}),
    (rf"every other (?={WEEKDAY}{END})", lambda _: {"every": [(2, "week")]}),
    (rf"every ?({_SPAN})", lambda m: {"every": _span(m[1])}),
    (rf"(?:every ?|each )(year|month|week|day|hour|minute|second){END}", lambda m: {"every": [(1, _unit(m[1]))]}),
    (rf"({'|'.join(_ADVERBS)}){END}", lambda m: {"every": [(1, _ADVERBS[m[1]])]}),
    (rf"(?:every|each) (?={WEEKDAY}s?{END})", lambda _: {"every": [(1, "week")]}),
    (rf"(?:every|each) (?={MONTH} \d)", lambda _: {"every": [(1, "year")]}),
    (rf"of (?:every|each) month{END}", lambda _: {"every": [(1, "month")]}),
    (rf"(?:in |after |\+)?({_SPAN})(?: from now| later)?", lambda m: {"after": _span(m[1])}),
    (rf"today{END}", lambda _: {"days_ahead": 0}),
    (rf"toni(?:ght|te){END}", lambda _: {"days_ahead": 0, "period": "evening"}),
    (rf"this {_PERIOD}{END}", lambda m: {"days_ahead": 0, "period": _PERIODS[m[1]]}),
    (rf"(?:the )?day after tomorrow{END}", lambda _: {"days_ahead": 2}),
    (rf"{TOMORROW}{END}", lambda _: {"days_ahead": 1}),
    (rf"yesterday{END}", lambda _: {"days_ahead": -1}),
    (rf"(this|next) week{END}", lambda m: {"week": int(m[1] == "next")}),
    (rf"(?:of )?(this|next) month{END}", lambda m: {"months_ahead": int(m[1] == "next")}),
    (rf"(?:on )?(?:(this|next) )?({_WEEKDAYS}){END}\.?", _on_weekdays),
    (r"(?:on )?(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:t(?=\d)|(?![\d:]))", lambda m: _date(m[1], int(m[2]), m[3])),
    (r"(?:on )?(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?!\d)", _numeric_date),
    (r"(?:on )?(\d\d?)[/-](\d\d?)()(?![a-z\d/:点-]| [ap]m)", _numeric_date),
    (rf"(?:on )?({MONTH})\.? (?:the )?{_DAY}{_YEAR}{END}", lambda m: _date(m[3], _MONTHS.index(m[1][:3]) + 1, m[2])),
    (
        rf"(?:on )?(?:the )?{_DAY} (?:of )?({MONTH}){_YEAR}{END}",
        lambda m: _date(m[3], _MONTHS.index(m[2][:3]) + 1, m[1]),
    ),
    (rf"(?:on )?(?:the )?last day(?: of the month)?{END}", lambda _: {"day": LAST_DAY}),
    (rf"(?:on )?(?:the )?(\d\d?)(?:st|nd|rd|th){END}", lambda m: {"day": int(m[1])}),
    (rf"{_AT}?{_HOUR}(?:[:.](\d\d))?\s*([ap])(?:\.m\.?|m){END}", lambda m: _clock(m[1], m[2], m[3])),
    (rf"{_AT}?(?:12 )?(?:noon|midday){END}", lambda _: {"clock": (12, 0), "half": "p"}),
    (rf"{_AT}?(?:12 )?midnight{END}", lambda _: {"clock": (24, 0)}),
    (rf"{_AT}?(\d\d?):(\d\d)(?::00)?(?![a-z\d]|:\d)", lambda m: _clock(m[1], m[2])),
    (rf"{_AT}?half past {_HOUR}(?:\s*([ap])m)?{END}", lambda m: _clock(m[1], "30", m[2])),
    (rf"{_AT}?{_HOUR} o['’]?clock{END}", lambda m: _clock(m[1])),
    (rf"{_AT}{_HOUR}(?![a-z\d]|[:./-]\d)", lambda m: _clock(m[1])),
    (rf"{_HOUR}(?= (?:in the {_PERIOD}|at night|tonight){END})", lambda m: _clock(m[1])),
    (rf"(?:in the |at ){_PERIOD}{END}", lambda m: {"period": _PERIODS[m[1]]}),
    # Alone, the word is a period only where the text cannot have begun: "5pm evening walk" keeps its walk.
    (rf"(?:(?<=day )|(?<=tomorrow )){_PERIOD}{END}", lambda m: {"period": _PERIODS[m[1]]}),
    (rf"{_PERIOD}(?= (?:at )?\d)", lambda m: {"period": _PERIODS[m[1]]}),
]
