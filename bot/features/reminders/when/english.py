"""English time phrases, and the numeric ones that every language shares. Patterns see lower-case text."""

import re

from bot.features.reminders.when.doubts import NO_SUCH_TIME, UNREAD, WHICH_ORDER, Doubt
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
_TEENS = ("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_FIRSTS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth", "eleventh")
_ORDINALS = (*_FIRSTS, "twelfth", *(f"{teen}th" for teen in _TEENS), "twentieth")
_VALUES = (
    {word: value for words in ((*_ONES, *_TEENS), _ORDINALS) for value, word in enumerate(words, 1)}
    | {word: 10 * value for value, word in enumerate(_TENS, 2)}
    | {"thirtieth": 30, "oh": 0, "o": 0, "quarter": 15, "half": 30}
)
_AMOUNTS = {
    "half an": 0.5,
    "half a": 0.5,
    "a half": 0.5,
    "half": 0.5,
    "a quarter of an": 0.25,
    "quarter of an": 0.25,
    "a quarter": 0.25,
    "three quarters of an": 0.75,
    "a couple of": 2,
    "a couple": 2,
    "couple of": 2,
    "an": 1,
    "a": 1,
    "other": 2,
}
_UNITS: dict[Unit, str] = {
    "year": "years?|yrs?|y",
    "month": "months?|mos?",
    "week": "weeks?|wks?|w|fortnights?",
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
_WEEKDAYS = rf"{WEEKDAY}s?(?:(?:\s*[,/&-]\s*|,? and | to | through | thru | ){WEEKDAY}s?{END})*"
_WORKDAY = "(?:week|work ?|working |business )day"
_PERIOD = "(morning|afternoon|evening|night)"
_UNIT = f"(?:{'|'.join(_UNITS.values())})"
_DIGIT = f"(?:{'|'.join(_ONES[:9])})"
NUMBER = rf"(?:(?:{'|'.join(_TENS)})(?:[ -]{_DIGIT})?|{'|'.join((*_TEENS, *_ONES))})"
ORDINAL = rf"(?:\d\d?(?:st|nd|rd|th)|(?:twenty|thirty)[ -]?(?:{'|'.join(_FIRSTS[:9])})|thirtieth|{'|'.join(_ORDINALS)})"
NOT_COUNTED = (
    r"(?! (?:floor|level|street|st|ave|avenue|road|bus|train|tram|line|platform|page|chapter|row|shelf|try|attempt"
    r"|time|thing|one|draft|dose|round|half|quarter|day|week|month|grade|item|step|hole|birthday|anniversary)\b)"
)
"""After an ordinal, rules out what makes it no date: "on the 2nd floor"."""
_AMOUNT = rf"(\d{{1,9}}(?:\.\d{{1,3}})?|(?:{NUMBER}|{'|'.join(_AMOUNTS)})(?= ))( and a half)?\s*({_UNIT})"
_AMOUNT += rf"(?:(?:['’]s?)? time{END}(?! to ))?(?![a-z'’-])( and a half{END}(?! {_UNIT}{END}))?"
_SPAN = rf"{_AMOUNT}(?:(?:,? and |,? ?){_AMOUNT})*"
_DAYS_SPAN = rf"(?:\d{{1,3}}|{NUMBER}|a|a couple of) (?:day|week|fortnight|month)s?"
_DAY = rf"({ORDINAL}|\d{{1,2}})(?![\d:]|\.\d|\s*[ap]\.?m\b)"
_YEAR = r"(?:,? (20\d\d)(?![\d:]))?"
_ROUGHLY = r"(?:(?:around|about|approx(?:imately|\.)?|roughly|exactly|precisely) |~ ?)"
_AT = rf"(?:(?:at |@ ?){_ROUGHLY}?|{_ROUGHLY})"
_FIRMLY_AT = rf"(?:(?:at |@ ?){_ROUGHLY}?|around )"
_HOUR = rf"(\d{{1,2}}|{'|'.join(_ONES)})"
_MINUTE = rf"((?:oh?[ -]){_DIGIT}|(?:{'|'.join(_TENS[:4])})(?:[ -]{_DIGIT})?|{'|'.join((*_TEENS, *_ONES[9:]))})"
_OCLOCK = r"(?: ?o['’ ]?clock)"
_HALF = r"\s*([ap])(?:\.m\.?|\. m\.|m)"
_SHARP = rf"(?:[ -]?ish| sharp| on the dot| exactly| or so)?{END}"
_AFTER_DAY = r"(?:(?<=day )|(?<=tomorrow )|(?<=night )|(?<=ning )|(?<=noon ))"
_BEFORE_DAY = rf"(?= (?:in the {_PERIOD}|this {_PERIOD}|at night|tonight|today|{TOMORROW}|(?:on )?{WEEKDAY}){END})"
_OFF_THE_HOUR = rf"{_AT}?(?:a )?(quarter|half|\d\d?|{NUMBER})( min(?:ute)?s?)?[ -](past|after|to|till?|before)[ -]"


def _number(text: str) -> int:
    """The value of digits or words, cardinal or ordinal."""
    if digits := re.match(r"\d+", text):
        return int(digits[0])
    return sum(_VALUES[word] for word in re.findall("twenty|thirty|[a-z]+", text))


def _unit(word: str) -> Unit:
    return next(unit for unit, spellings in _UNITS.items() if re.fullmatch(spellings, word))


def _span(text: str) -> Span:
    span: Span = []
    for words, half_before, unit, half_after in re.findall(_AMOUNT, text):
        amount = _AMOUNTS.get(words) or (float(words) if words[0].isdigit() else _number(words))
        amount += 0.5 if half_before or half_after else 0
        span.append((amount * (2 if unit.startswith("fortnight") else 1), _unit(unit)))
    return span


def _from_now(match: re.Match[str]) -> Parts:
    if re.match(r"\d{4} ?h", match[0]):
        raise Doubt(UNREAD)  # "1600 hours" is more likely a time of day
    return {"after": _span(match[1])}


def _shift(match: re.Match[str]) -> Parts:
    sign = -1 if match[2] == "before" else 1
    return {"shift": [(sign * amount, unit) for amount, unit in _span(match[1].replace("the ", "a "))]}


def _nth(match: re.Match[str]) -> Parts:
    weekdays = WORKDAYS if re.fullmatch(_WORKDAY, match[3]) else _weekdays(match[3])
    parts: Parts = {"nth": LAST_DAY if match[2] == "last" else _number(match[2]), "weekdays": weekdays}
    if match[1]:
        parts["every"] = [(1, "month")]
    return parts


def _month(name: str) -> int:
    return _MONTHS.index(name[:3]) + 1


def _in_month(match: re.Match[str]) -> Parts:
    return {"month": _month(match[1]), "year": int(match[2])} if match[2] else {"month": _month(match[1])}


def _weekdays(text: str) -> list[int]:
    days: list[int] = []
    for through, name in re.findall(rf"(-|to |through |thru )?\s*({WEEKDAY})", text):
        day = DAYS.index(name[:3])
        days += days_between(days[-1], day) if through else [day]
    return sorted(set(days))


def _on_weekdays(match: re.Match[str]) -> Parts:
    parts: Parts = {"weekdays": _weekdays(match[2])}
    if match[1] == "next":
        parts["week"] = "next"
    elif "coming" in (match[1] or ""):
        parts["week"] = "coming"
    if "days" in match[2]:
        parts["every"] = [(1, "week")]
    return parts


def _date(year: str | None, month: int, day: str) -> Parts:
    parts: Parts = {"month": month, "day": _number(day)}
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
    parts = clock(hour if hour.isdigit() else str(_number(hour)), str(_number(minute or "0")))
    if half:
        parts["half"] = half
    return parts


def _on_24_hours(hour: str, minute: str | None) -> Parts:
    return {"clock": (int(hour), int(minute or 0)), "padded": True}


def _dotted(match: re.Match[str]) -> Parts:
    could_be_date = match[0][0].isdigit() and 0 < int(match[2]) <= 12
    return {} if could_be_date else _clock(match[1], match[2])


def _off_the_hour(match: re.Match[str]) -> Parts:
    amount, unit, side, hour, half = match.groups()
    minutes, is_past = _number(amount), side in ("past", "after")
    could_be_range = not (is_past or unit or amount in ("five", "ten", "quarter") or minutes in (20, 25))
    if could_be_range or not 0 < minutes < 60 or (amount == "half" and not is_past):
        raise Doubt(UNREAD)
    if hour == "midnight":
        parts: Parts = {"clock": (0, 0), "period": "evening"}
    else:
        parts = _clock("12", None, "p") if hour in ("noon", "midday") else _clock(hour, None, half)
    parts["clock"] = parts["clock"][0], minutes if is_past else -minutes
    return parts


def _loosely(form: str) -> str:
    """A form that could be a mere number, and so is a time only after "at" or beside a day."""
    without_groups = re.sub(r"\((?!\?)", "(?:", form + _BEFORE_DAY)
    return rf"(?:{_FIRMLY_AT}|{_AFTER_DAY}|(?={without_groups})){form}"


_REPEATS: list[Rule] = [
    (
        rf"(?:(?:on )?(?:every|each) {_WORKDAY}s?|(?:on )?{_WORKDAY}s){END}",
        lambda _: {"every": [], "weekdays": WORKDAYS},
    ),
    (rf"(?:(?:every|each) weekend|(?:on |at )?weekends){END}", lambda _: {"every": [], "weekdays": WEEKEND}),
    (rf"(?:on )?week(day|end) (?={_PERIOD}s)", lambda m: {"weekdays": WORKDAYS if m[1] == "day" else WEEKEND}),
    (rf"(?:every|each) {_PERIOD}{END}", lambda m: {"every": [(1, "day")], "period": _PERIODS[m[1]]}),
    (rf"(?:in the |on )?{_PERIOD}s{END}", lambda m: {"every": [(1, "day")], "period": _PERIODS[m[1]]}),
    (rf"nightly{END}", lambda _: {"every": [(1, "day")], "period": "evening"}),
    (rf"every other (?={WEEKDAY}{END})|(?:fortnightly|every fortnight){END}", lambda _: {"every": [(2, "week")]}),
    (rf"(?:once )?every ?({_SPAN})", lambda m: {"every": _span(m[1])}),
    (
        rf"(?:every ?|each |every single |once an? )(year|month|week|day|hour|minute|second){END}",
        lambda m: {"every": [(1, _unit(m[1]))]},
    ),
    (rf"({'|'.join(_ADVERBS)}){END}", lambda m: {"every": [(1, _ADVERBS[m[1]])]}),
    (rf"(?:every|each) (?={WEEKDAY}s?{END})", lambda _: {"every": [(1, "week")]}),
    (rf"(?:every|each) (?={MONTH} \d|{_DAY} (?:of )?{MONTH}{END})|annually{END}", lambda _: {"every": [(1, "year")]}),
    (rf"(?:every|each) (?={ORDINAL} of the month)|of (?:every|each) month{END}", lambda _: {"every": [(1, "month")]}),
]
_DAYS: list[Rule] = [
    (rf"(?:on )?(?:the )?day after {TOMORROW}{END}|overmorrow", lambda _: {"days_ahead": 2}),
    (rf"(?:in )?({_DAYS_SPAN}|the day) (from|after|before) (?!now)", _shift),
    (rf"({_DAYS_SPAN})(?<!day)(?<!days) ()(?=today|{TOMORROW}|(?:on )?{WEEKDAY}{END})", _shift),
    (rf"{_AFTER_DAY}week(?= at |$)", lambda _: {"shift": [(1, "week")]}),
    (
        rf"(?:in |after )?(\d{{1,3}}|{NUMBER}) {_WORKDAY}s?(?: from (?:now|today))?{END}",
        lambda m: {"workdays_ahead": _number(m[1])},
    ),
    (rf"(?:on )?(?:the )?next {_WORKDAY}{END}", lambda _: {"workdays_ahead": 1}),
    (rf"(?:(?:in|after) {_ROUGHLY}?|\+)?({_SPAN})(?: from now| later| hence| or so)?", _from_now),
    (rf"(?:later )?today{END}", lambda _: {"days_ahead": 0}),
    (rf"(?:later )?toni(?:ght|te){END}", lambda _: {"days_ahead": 0, "period": "evening"}),
    (rf"(?:later )?this {_PERIOD}{END}", lambda m: {"days_ahead": 0, "period": _PERIODS[m[1]]}),
    (rf"{TOMORROW}{END}", lambda _: {"days_ahead": 1}),
    (rf"yesterday{END}", lambda _: {"days_ahead": -1}),
    (rf"(?:of |in )?(?:the )?week after next{END}", lambda _: {"week": 2}),
    (rf"(?:of |in )?(this|next) week(?:['’]s(?= {WEEKDAY}))?{END}", lambda m: {"week": int(m[1] == "next")}),
    (rf"(?:of |in )?(this|next) month{END}", lambda m: {"months_ahead": int(m[1] == "next")}),
    (rf"(?:of )?(this|next) year{END}", lambda m: {"years_ahead": int(m[1] == "next")}),
    (rf"(?:on )?(?:(this|next|(?:this |the )?(?:up)?coming) )?({_WEEKDAYS}){END}\.?", _on_weekdays),
]
_DATES: list[Rule] = [
    (r"(?:on )?(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:t(?=\d)|(?![\d:]))", lambda m: _date(m[1], int(m[2]), m[3])),
    (r"(?:on )?(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?!\d)", _numeric_date),
    (r"(?:on )?(\d\d?)[/-](\d\d?)()(?![a-z\d/:点-]| [ap]m)", _numeric_date),
    (rf"(?:on )?({MONTH})\.? ?(?:the )?{_DAY}{_YEAR}{END}", lambda m: _date(m[3], _month(m[1]), m[2])),
    (rf"(?:on )?(?:the )?{_DAY}[ -]?(?:of )?({MONTH}){_YEAR}{END}", lambda m: _date(m[3], _month(m[2]), m[1])),
    (rf"(?:of|in) ({MONTH}){_YEAR}{END}", _in_month),
    (rf"(?:on |at )?(?:the )?(?:end|last day) of (?:the )?year{END}", lambda _: {"month": 12, "day": 31}),
    (
        rf"(?:on |at )?(?:the )?(?:(?:last day|end) of (?:the )?month|month[ -]end|last day|end(?= of )){END}",
        lambda _: {"day": LAST_DAY},
    ),
    (rf"(?:on )?(?:the )?({ORDINAL})(?: day)?(?: of the month{END}|(?= of ))", lambda m: {"day": _number(m[1])}),
    (
        rf"(?:(?:on )?the |(?:on )?(?=\d))({ORDINAL}){END}{NOT_COUNTED}(?! {WEEKDAY}{END})",
        lambda m: {"day": _number(m[1])},
    ),
    (rf"on the (\d\d?){END}(?![:.]\d| ?[ap]m){NOT_COUNTED}", lambda m: {"day": int(m[1])}),
]
_TIMES: list[Rule] = [
    (rf"{_AT}?{_HOUR}(?:[:. ]?(\d\d)(?::00)?)?{_OCLOCK}?{_HALF}{_SHARP}", lambda m: _clock(m[1], m[2], m[3])),
    (rf"{_AT}?{_HOUR}[ -]{_MINUTE}{_HALF}{_SHARP}", lambda m: _clock(m[1], m[2], m[3])),
    (rf"{_AT}?(\d\d?)[:.](\d\d)([ap]){_SHARP}", lambda m: _clock(m[1], m[2], m[3])),
    (rf"(?:{_AT}|{_AFTER_DAY})(\d\d?)([ap]){_SHARP}", lambda m: _clock(m[1], None, m[2])),
    (rf"{_AT}?(?:(?:12|12:00|twelve){_OCLOCK}? )?(?:noon|mid-?day){_SHARP}", lambda _: {"clock": (12, 0), "half": "p"}),
    (rf"{_AT}?(?:(?:12|12:00|twelve){_OCLOCK}? )?midnight{_SHARP}", lambda _: {"clock": (24, 0)}),
    (rf"{_AT}?(\d\d?):(\d\d)(?::00)?(?:{_OCLOCK}|h| hrs)?{_SHARP}(?!:\d)", lambda m: _clock(m[1], m[2])),
    (rf"at (\d\d)(?:h(\d\d)?|(\d\d)(?: ?h(?:ou)?rs|h)?){_SHARP}", lambda m: _on_24_hours(m[1], m[2] or m[3])),
    (_loosely(r"(\d\d?)\.(\d\d)") + rf"{_SHARP}(?!\.\d)", _dotted),
    (_loosely(f"{_HOUR}[ -]{_MINUTE}") + rf"{_SHARP}(?![ -]{_UNIT}{END})", lambda m: _clock(m[1], m[2])),
    (rf"{_AT}?half {_HOUR}(?:{_HALF})?{_SHARP}", lambda m: _clock(m[1], "30", m[2])),
    (rf"{_AT}?{_HOUR}{_OCLOCK}(?:{_HALF})?{_SHARP}", lambda m: _clock(m[1], None, m[2])),
    (rf"{_FIRMLY_AT}{_HOUR}{_SHARP}(?![:./-]\d)", lambda m: _clock(m[1])),
    (
        rf"{_AT}?{_HOUR}(?: ?-?ish{END}|(?= (?:in the|this|at|{TOMORROW}) {_PERIOD}{END}| tonight))",
        lambda m: _clock(m[1]),
    ),
    (rf"(?:in the (?:early |late )?|at ){_PERIOD}{END}", lambda m: {"period": _PERIODS[m[1]]}),
    (rf"(?:on )?the {_PERIOD} of ", lambda m: {"period": _PERIODS[m[1]]}),
    # Alone, the word is a period only where the text cannot have begun: "5pm evening walk" keeps its walk.
    (rf"(?:(?<=day )|(?<=tomorrow )){_PERIOD}{END}", lambda m: {"period": _PERIODS[m[1]]}),
    (rf"{_PERIOD}(?= {_AT}?(?:\d|{NUMBER}|half|quarter))", lambda m: {"period": _PERIODS[m[1]]}),
]
RULES: list[Rule] = [
    # These two begin like a length of time or a repeat, and so come first.
    (
        rf"{_OFF_THE_HOUR}(noon|midday|midnight|\d\d?|{'|'.join(_ONES)}){_OCLOCK}?(?:{_HALF})?{_SHARP}(?![:.]\d)",
        _off_the_hour,
    ),
    (
        rf"(?:(every|each) |(?:on )?(?:the )?)({ORDINAL}|last) ({WEEKDAY}|{_WORKDAY})"
        rf"(?: (?:of|in) the month{END}|(?= (?:of|in) | (?:next|this|every) month))",
        _nth,
    ),
    *_REPEATS,
    *_DAYS,
    *_DATES,
    *_TIMES,
]
