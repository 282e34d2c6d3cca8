"""Blanks out what changes on a page without being news: its clock, "3 minutes ago" and its counters.

A missed change costs more than a needless turn, so a time or a number stays unless something shows it to be noise.
"""

import re
from datetime import UTC, datetime, timedelta

BLANK = "\0"
CLOCK_SLACK_MINUTES = 1

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    rf"{_WEEKDAY}(?<!\d)(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|(?:\d{{4}}年)?\d\d?月\d\d?日"
    rf"|{_DAY} {_MONTH}(?:,? \d{{4}})?|\b{_MONTH} {_DAY}(?:,? \d{{4}})?)(?![\d:])(?: ?(?:星期|周)[一二三四五六日天])?"
)
_AFTER_TIME = r"(?: ?[ap]\.?m\b\.?)?(?:z\b|[+-]\d\d:?\d\d)?"
_TIME = rf"(?<![\d:])\d\d?:(?P<minute>\d\d)(?::\d\d(?:\.\d{{1,9}})?)?{_AFTER_TIME}"
_SPAN = r"(?:seconds?|secs?|minutes?|mins?|hours?|hrs?|days?|weeks?|months?|years?|mo|[smhdwy])"
_NUMBER = r"(?<![\d.,$£€¥￥])\d[\d,.]{0,15}(?:[km万]\+?)?"
_COUNTED = (
    "(?:page ?)?views?|visits?|visitors?|hits|likes?|comments?|followers?|readers|reads|upvotes?"
    "|(?:users?|people|members?|guests?) online|online (?:users|now)"
    "|(?:people|others) (?:are )?(?:viewing|watching|looking)"
)
_COUNTED_IN_CHINESE = "浏览|阅读|访问|访客|点击|点赞|评论|在线人数|人在线"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_ALWAYS = _any_of(
    rf"(?:\b(?:about|over|almost|less than) )?(?:(?:(?<!\d)\d{{1,4}}|\ban?|\bone|\ba few) ?{_SPAN},? ){{1,3}}ago\b",
    r"\bjust now\b|\bmoments? ago\b|刚刚|(?:(?<!\d)\d{1,4}|[半几一两]) ?个?(?:秒钟?|分钟|小时|天|周|月|年)前",
    r"\bvor (?:\d{1,4}|eine[mr]) (?:sekunde|minute|stunde|tag)e?n?\b",
    r"\b(?:il y a|hace) \d{1,4} (?:seconde|segundo|minut[eo]|heure|hora|jour|día)s?\b",
    rf"\b(?:ends|expires|closes|refresh(?:es|ing)?) in (?:\d{{1,4}} ?{_SPAN}\b,? ?){{1,4}}",
    r"\b(?:generated|rendered|loaded|served) in [\d.]{1,12} ?(?:ms|s|secs?|seconds)\b",
    rf"{_NUMBER} (?:{_COUNTED})\b",
    rf"\b(?:{_COUNTED})(?: today| now| count| number| no\.)?(?:: ?| ?#| (?=[\d,]{{1,15}}$)){_NUMBER}",
    rf"(?:{_COUNTED_IN_CHINESE})(?:量|数|次数|人数)?[:：(（ ]{{0,2}}{_NUMBER}",
    rf"{_NUMBER} ?[次人条]?(?:{_COUNTED_IN_CHINESE})",
    r"\b(?:request|trace|ray)[ _-]?id\W{1,4}[\w-]{4,64}",
)
_STAMP = _any_of(
    r"(?:(?:\b|_)(?:updated|generated|refreshed|rendered|checked|fetched|modified|served|as of|timestamp|today is"
    r"|(?:current|local|server)[ _](?:time|date)|time (?:is )?now|the time is|it is now|now(?=\"?:))"
    r"|更新(?:时间|于)|(?:当前|现在|北京|生成)时间|今天是)"
    r"(?:[\s:：,\"_]|at|on|is|today|yesterday){0,8}"
    rf"(?:(?:{_DATE}|{_TIME}|\d{{10,13}})(?:[\s,t]|at){{0,4}}){{1,2}}"
)
_TO_THE_SECOND = _any_of(rf"(?:{_DATE}(?:[\s,t]|at){{1,4}})?(?<![\d:])\d\d?:\d\d:\d\d(?:\.\d{{1,9}})?{_AFTER_TIME}")
_OF_AN_EVENT = _any_of(
    r"depart|arriv|start|begin|\bopen|\bclos|\bdue\b|deadline|deliver|schedul|kick-?off|\beta\b|appointment|slot",
    "出发|到达|开始|截止|起飞|发车|预约",
)
_TIMES, _DATES = _any_of(_TIME), _any_of(_DATE)


def without_noise(line: str) -> str:
    """The line with its stamps, ages and counters blanked out."""
    line = _STAMP.sub(BLANK, _ALWAYS.sub(BLANK, line))
    return line if _OF_AN_EVENT.search(line) else _TO_THE_SECOND.sub(BLANK, line)


def without_present(line: str, read_at: int) -> str:
    """The line without the times and dates that were, in some time zone, the present when it was read."""
    now = datetime.fromtimestamp(read_at / 1000, UTC)
    days = {(now + timedelta(hours=hours)).day for hours in (-12, 0, 14)}

    def time(found: re.Match[str]) -> str:
        behind = (now.minute - int(found["minute"])) % 30  # zones differ by hours and half hours
        return BLANK if min(behind, 30 - behind) <= CLOCK_SLACK_MINUTES else found[0]

    def date(found: re.Match[str]) -> str:
        return BLANK if days & set(map(int, re.findall(r"\d+", found[0]))) else found[0]

    if _OF_AN_EVENT.search(line):
        return line
    timeless = _TIMES.sub(time, line)
    undated = _DATES.sub(date, timeless)
    # Today's date among other words may well be news, as in "Next collection: 2 March".
    return undated if timeless != line or not re.search(r"\w", undated) else timeless
