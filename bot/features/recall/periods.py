"""Reads the periods that a query names, such as "in July", "last summer", "5月2日" or "上个月"."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

Period = tuple[int, int]
"""Its first and last millisecond."""

MAX_YEARS = 10
MAX_DATES = 4
_MONTHS = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?|oct(?:ober)?|"
    "nov(?:ember)?|dec(?:ember)?"
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12, "春": 3, "夏": 6, "秋": 9, "冬": 12}
_SOUTHERN = re.compile("Australia|Auckland|Argentina|Santiago|Sao_Paulo|Montevideo|Johannesburg")
_THIRDS = {"early": 0, "mid": 1, "late": 2, "上旬": 0, "初": 0, "中旬": 1, "下旬": 2, "底": 2, "末": 2}
_YEARS_BACK = {"this year": 0, "今年": 0, "last year": 1, "去年": 1, "前年": 2}
_COUNTS = {"a": 1, "an": 1, "couple": 2, "两": 2, "few": 3, "几": 3} | {
    word: number
    for number, word in enumerate("one two three four five six seven eight nine ten".split(), 1)  # noqa: SIM905
}
_UNITS = {"天": "day", "周": "week", "星期": "week", "月": "month", "年": "year"}

_MONTH = rf"(?P<month>{_MONTHS})\b\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d(?!\d)|last year|this year)"
_YEAR_ZH = r"(?P<year>(?:19|20)\d\d(?=\s*年)|[今去前]年)(?:\s*年)?\s*的?"
_THIRD = r"(?:(?P<third>early|mid|late)[\s-]+)"
_SEASON = "(?P<season>spring|summer|autumn|fall|winter)"
_NUMBER = r"\d{1,2}|[一二三四五六七八九十]{1,3}"
_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"(?<!\d){_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
        rf"(?:{_YEAR_ZH})?(?P<month>{_NUMBER})\s*月份?(?:\s*(?P<day>{_NUMBER})\s*[日号]|(?P<third>[上中下]旬|[初底末]))?",
        rf"\b{_DAY}\s+(?:of\s+)?{_MONTH}(?:,?\s*{_YEAR})?",
        rf"\b{_MONTH}\s+{_DAY}(?:,?\s*{_YEAR})?",
        rf"\b{_THIRD}?{_MONTH},?\s+(?:of\s+)?{_YEAR}",
        rf"\b{_SEASON},?\s+(?:of\s+)?{_YEAR}",
        rf"{_YEAR_ZH}(?P<season>[春夏秋冬])[天季]",
        # Alone, "may", "march", "fall" and "2000" are as often something else.
        rf"\b(?P<last>last)\s+{_MONTH}",
        rf"\b(?P<last>last|this|past)\s+{_SEASON}\b",
        rf"\b{_THIRD}{_MONTH}",
        rf"\b(?:in|during|of|this)\s+{_MONTH}",
        rf"\b(?:in|during|over)\s+(?:the\s+)?{_SEASON}\b",
        r"\b(?:in|during|of)\s+(?P<year>(?:19|20)\d\d)(?!\d)",
        r"(?P<year>(?:19|20)\d\d)\s*年",
    )
]
_AGO = re.compile(
    rf"(?:\b(\d{{1,3}}|{'|'.join(_COUNTS)})\s+(?:of\s+)?(day|week|month|year)s?\s+(?:ago|back)\b"
    rf"|({_NUMBER}|[两几])\s*个?(天|周|星期|月|年)[以之]?前)"
)
_WEEKDAY = re.compile(rf"\b(?:last|on)\s+({'|'.join(_WEEKDAYS)})\b|上个?(?:周|星期|礼拜)([一二三四五六日天])")
_RELATIVE = [
    (re.compile(pattern), unit, back)
    for pattern, unit, back in (
        (r"\bday before yesterday\b|前天", "day", 2),
        (r"(?<!before )\b(?:yesterday|yday|last night)\b|昨天|昨晚", "day", 1),
        (r"\btoday\b|\bthis morning\b|今天", "day", 0),
        (r"\blast weekend\b|上个?周末", "weekend", 1),
        (r"\bweek before last\b|上上个?(?:周|星期|礼拜)", "week", 2),
        (r"\blast week\b|(?<!上)上个?(?:周|星期|礼拜)(?![末一二三四五六日天])", "week", 1),
        (r"\bthis week\b|这周|本周", "week", 0),
        (r"上上个?月", "month", 2),
        (r"\blast month\b|(?<!上)上个?月", "month", 1),
        (r"\bthis month\b|这个月|本月", "month", 0),
        (r"前年", "year", 2),
        (r"\blast year\b|去年", "year", 1),
    )
]


def named_periods(folded: str, now: datetime, first_year: int) -> tuple[list[Period], str]:
    """The periods that the text names, and the text without its dates. A date with no year means every year's."""
    periods = []
    for pattern in _DATES:
        for date in list(pattern.finditer(folded))[:MAX_DATES]:
            periods += _dated({name: value for name, value in date.groupdict().items() if value}, now, first_year)
            folded = folded.replace(date[0], " ")
    # These stay in the text as well: "last week" may be what the message itself said.
    periods += [_calendar(now, unit, back) for pattern, unit, back in _RELATIVE if pattern.search(folded)]
    if match := _AGO.search(folded):
        count, unit = match[1] or match[3], match[2] or _UNITS[match[4]]
        back = _COUNTS.get(count) or _number(count)
        slack = 1 if count in ("few", "几", "couple") else 0
        periods.append((_calendar(now, unit, back + 2 * slack)[0], _calendar(now, unit, back - slack)[1]))
    if match := _WEEKDAY.search(folded):
        if match[1]:
            back = (now.weekday() - _WEEKDAYS.index(match[1]) - 1) % 7 + 1
        else:
            back = now.weekday() + 7 - min("一二三四五六日天".index(match[2]), 6)
        periods.append(_calendar(now, "day", back))
    return periods, folded


def _dated(parts: dict[str, str], now: datetime, first_year: int) -> list[Period]:
    """The periods of a date's parts, newest first."""
    years = range(now.year, min(first_year, now.year) - 2, -1)[:MAX_YEARS]
    if year := parts.get("year"):
        years = range(one := now.year - _YEARS_BACK[year] if year in _YEARS_BACK else int(year), one + 1)
    spans = []
    for each in years:
        with suppress(ValueError):  # no such day
            spans.append(_span(parts, datetime(each, 1, 1, tzinfo=now.tzinfo)))
    if last := parts.get("last"):
        return [_period(*span) for span in spans if span[1 if last == "last" else 0] <= now][:1]
    return [_period(start, end) for start, end in spans if year or (end - timedelta(days=1)).year >= first_year]


def _span(parts: dict[str, str], year: datetime) -> tuple[datetime, datetime]:
    if "season" in parts:
        first = _SEASONS[parts["season"]] + (6 if _SOUTHERN.search(str(year.tzinfo)) else 0)
        return (start := year.replace(month=(first - 1) % 12 + 1)), start + relativedelta(months=3)
    if "month" not in parts:
        return year, year + relativedelta(years=1)
    month = year.replace(month=_number(parts["month"]))
    if "day" in parts:
        return (start := month.replace(day=_number(parts["day"]))), start + timedelta(days=1)
    if "third" in parts:
        start = month + timedelta(days=10 * (third := _THIRDS[parts["third"]]))
        return start, month + relativedelta(months=1) if third == 2 else start + timedelta(days=10)
    return month, month + relativedelta(months=1)


def _calendar(moment: datetime, unit: str, back: int) -> Period:
    """The day, weekend, week, month or year that lies `back` of them before the one that `moment` is in."""
    if unit == "weekend":
        monday = _calendar(moment, "week", back - 1)[0]
        return monday - 2 * 86_400_000, monday - 1
    days_in = {"day": 0, "week": moment.weekday(), "month": moment.day - 1, "year": moment.timetuple().tm_yday - 1}
    step = {"day": relativedelta(days=1), "week": relativedelta(weeks=1), "month": relativedelta(months=1)}.get(
        unit, relativedelta(years=1)
    )
    start = moment.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=days_in[unit]) - step * back
    return _period(start, start + step)


def _period(start: datetime, end: datetime) -> Period:
    return int(start.timestamp() * 1000), int(end.timestamp() * 1000) - 1


def _number(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if text.isascii():
        return next(number for number, name in enumerate(_MONTHS.split("|"), 1) if re.fullmatch(name, text))
    tens, ten, ones = text.rpartition("十")
    digits = " 一二三四五六七八九"
    return (10 * digits.find(tens or "一") if ten else 0) + digits.find(ones)
