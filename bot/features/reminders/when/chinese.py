"""Chinese time phrases. Patterns see simplified characters and half-width digits."""

import re

from bot.features.reminders.when.doubts import UNREAD, Doubt
from bot.features.reminders.when.parts import LAST_DAY, WEEKEND, WORKDAYS, Parts, Period, Rule, Span, Unit, days_between

_DIGITS = {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"两": 2, "〇": 0}
_UNITS: dict[str, Unit] = {
    "年": "year",
    "月": "month",
    "周": "week",
    "星期": "week",
    "礼拜": "week",
    "天": "day",
    "小时": "hour",
    "钟头": "hour",
    "分钟": "minute",
    "分": "minute",
    "秒钟": "second",
    "秒": "second",
}
_PERIODS: dict[str, Period] = {
    "凌晨": "dawn",
    "清晨": "morning",
    "早上": "morning",
    "早晨": "morning",
    "上午": "morning",
    "一早": "morning",
    "早": "morning",
    "中午": "noon",
    "下午": "afternoon",
    "午后": "afternoon",
    "傍晚": "afternoon",
    "黄昏": "afternoon",
    "正午": "noon",
    "晚间": "evening",
    "夜间": "evening",
    "夜晚": "evening",
    "深夜": "evening",
    "午夜": "evening",
    "晚上": "evening",
    "夜里": "evening",
    "半夜": "evening",
    "晚": "evening",
    "夜": "evening",
}
_DAYS_AHEAD = {"昨": -1, "今": 0, "明": 1, "后": 2, "大后": 3, "大大后": 4}
_YEARS_AHEAD = {"今": 0, "明": 1, "后": 2}
_AHEAD = {"上": -1, "这": 0, "本": 0, "下": 1, "下下": 2, "下下下": 3}

_NUMBER = r"(?:\d{1,9}|[零〇一二两三四五六七八九十百]{1,5})"
_SMALL = r"(?:\d{1,2}|[二三]?十[一二三四五六七八九]?|[零一二两三四五六七八九])"
_UNIT = f"(?:{'|'.join(_UNITS)})"
# 3月 is March and 2027年 a year: as lengths of time, months take 个 and years have few digits.
_AMOUNT = rf"(?!{_NUMBER}\s*月|\d{{4}}\s*年)(\d{{1,9}}\.\d{{1,3}}|{_NUMBER}|半)\s*(?:个(半)?)?\s*({_UNIT}|刻钟)(半)?"
_SPAN = rf"{_AMOUNT}(?:[零又]?{_AMOUNT})*"
_WEEK = "(?:周|星期|礼拜)"
_WEEKDAY = "[一二三四五六日天1-7]"
_MORE = (
    rf"(?:[、,和到至~-]\s*{_WEEK}?|{_WEEK})?(?:[一二三四五六日天]|(?<=[、,和到至~周期拜-])[1-7](?![\d:]))(?![点时起])"
)
_WEEKDAYS = rf"{_WEEK}({_WEEKDAY}(?:{_MORE})*)"
_ONES = "[一二三四五六七八九]"
# Without 分, a lone numeral is more likely to begin the text: 3点一起吃饭.
_COUNTED = rf"[一三13]刻钟?|{_NUMBER}\s*分(?![钟享析])"
_MINUTES = rf"(半|{_COUNTED}|(?<! )(?:\d\d|零{_ONES}|[二三四五]?十{_ONES}?))"
_ROUGHLY = r"(?:(?:大约|大概|约|差不多)在?\s*)?"
_OR_SO = r"(?:\s*(?:左右|前后|准时|整(?![理改合顿体个容形])|正(?![式在常好确文版装])|许(?![愿可])))?"
_WHICH = "(上|这|本|下{1,3})一?个?"


def _number(text: str) -> float:
    if text[0].isascii():
        return float(text)
    if text == "半":
        return 0.5
    digit = "[一二两三四五六七八九]"
    if not re.fullmatch(f"零?{digit}|[零〇]|{digit}?十{digit}?|{digit}百(?:零{digit}|{digit}十{digit}?)?", text):
        raise Doubt(UNREAD)  # 两三 is "two or three"
    total = last = 0
    for character in text:
        if character in _DIGITS:
            last = _DIGITS[character]
        else:
            total, last = total + (last or 1) * (10 if character == "十" else 100), 0
    return total + last


def _span(text: str) -> Span:
    span: Span = []
    for number, half_before, unit, half_after in re.findall(_AMOUNT, text):
        amount = _number(number) + (0.5 if half_before or half_after else 0)
        span.append((amount * 15, "minute") if unit == "刻钟" else (amount, _UNITS[unit]))
    return span


def _weekdays(text: str) -> list[int]:
    days: list[int] = []
    for through, name in re.findall(rf"([到至~-])?\s*{_WEEK}?({_WEEKDAY})", text):
        day = 6 if name in "日天" else int(_number(name)) - 1
        days += days_between(days[-1], day) if through else [day]
    return sorted(set(days))


def _clock(match: re.Match[str]) -> Parts:
    return {"clock": (int(_number(match[1])), _minutes(match[2] or "0")), "padded": match[1].startswith("0")}


def _to_the_hour(hour: str, minutes: str) -> Parts:
    return {"clock": (int(_number(hour)), -_minutes(minutes))}


def _minutes(text: str) -> int:
    text = text.rstrip("分钟 ")
    return int(30 if text == "半" else 15 * _number(text[0]) if text.endswith("刻") else _number(text))


def _nth(match: re.Match[str]) -> Parts:
    weekdays = _weekdays(match[2]) if match[2] else WORKDAYS
    return {"nth": int(_number(match[1])) if match[1] else LAST_DAY, "weekdays": weekdays}


def _every_other(match: re.Match[str]) -> Parts:
    """每隔一天 skips a day, 每隔两小时 is every two hours, and people disagree about 每隔两天."""
    span = _span(match[1])
    if span[0][1] in ("hour", "minute", "second"):
        return {"every": span}
    if span[0][0] != 1:
        raise Doubt(UNREAD)
    return {"every": [(2, span[0][1])]}


RULES: list[Rule] = [
    (rf"(?:第({_SMALL})|最后一)个(?:{_WEEKDAYS}|工作日)", _nth),
    (rf"({_SMALL})\s*个工作日[之以]?后", lambda m: {"workdays_ahead": int(_number(m[1]))}),
    ("下一?个工作日", lambda _: {"workdays_ahead": 1}),
    ("每?个?工作日", lambda _: {"every": [], "weekdays": WORKDAYS}),
    ("每个?周末", lambda _: {"every": [], "weekdays": WEEKEND}),
    (f"每[个逢]?{_WEEKDAYS}", lambda m: {"every": [(1, "week")], "weekdays": _weekdays(m[1])}),
    ("每([早晚])[上晨]?", lambda m: {"every": [(1, "day")], "period": _PERIODS[m[1]]}),
    ("每日|天天", lambda _: {"every": [(1, "day")]}),
    (f"每个?({_UNIT})", lambda m: {"every": [(1, _UNITS[m[1]])]}),
    (rf"每隔\s*({_SPAN})", _every_other),
    (rf"每\s*({_SPAN})", lambda m: {"every": _span(m[1])}),
    (rf"{_ROUGHLY}再?过?\s*({_SPAN})(?:左右)?(?:[之以过]?后)?(?:左右)?", lambda m: {"after": _span(m[1])}),
    ("(昨|今|明|大{0,2}后)(?:[天日]|儿个?)", lambda m: {"days_ahead": _DAYS_AHEAD[m[1]]}),
    ("(昨|今|明)([早晚夜])[上晨]?", lambda m: {"days_ahead": _DAYS_AHEAD[m[1]], "period": _PERIODS[m[2]]}),
    (f"{_WHICH}(?:{_WEEK}[的 ]?)?{_WEEKDAYS}", lambda m: {"week": _AHEAD[m[1]], "weekdays": _weekdays(m[2])}),
    (f"{_WHICH}月份?", lambda m: {"months_ahead": _AHEAD[m[1]]}),
    (_WEEKDAYS, lambda m: {"weekdays": _weekdays(m[1])}),
    (r"(\d{4})\s*年", lambda m: {"year": int(m[1])}),
    ("([今明后])年", lambda m: {"years_ahead": _YEARS_AHEAD[m[1]]}),
    ("年[底末]|(?<=年)[底末]", lambda _: {"month": 12, "day": 31}),
    (rf"({_SMALL})\s*月份?", lambda m: {"month": int(_number(m[1]))}),
    (rf"({_SMALL})\s*[日号]", lambda m: {"day": int(_number(m[1]))}),
    (rf"(?<=月)({_SMALL})(?=[ ,的早上中下晚凌傍]|$)", lambda m: {"day": int(_number(m[1]))}),
    ("(?<=月)第一天", lambda _: {"day": 1}),
    ("最后一天|月[底末]|(?<=月)[底末]", lambda _: {"day": LAST_DAY}),
    (rf"({'|'.join(_PERIODS)})(?=[\s的]*{_ROUGHLY}(?:差|{_SMALL}\s*[点时:]))", lambda m: {"period": _PERIODS[m[1]]}),
    (rf"差({_COUNTED})钟?到?({_SMALL})点钟?", lambda m: _to_the_hour(m[2], m[1])),
    (rf"({_SMALL})点差({_COUNTED})", lambda m: _to_the_hour(m[1], m[2])),
    (rf"{_ROUGHLY}({_SMALL})\s*[点时](?:(?:\s*|过){_MINUTES})?钟?{_OR_SO}", _clock),
    (rf"{_ROUGHLY}(\d\d?):(\d\d)(?=\s*(?:左右|前后|准时|[整正分]))(?:分(?![钟享析]))?{_OR_SO}", _clock),
    (rf"(?<![点半分\d] )(?<![点半分\d])[中正]午{_OR_SO}", lambda _: {"clock": (12, 0), "half": "p"}),
    ("午夜", lambda _: {"clock": (24, 0)}),
]
