"""Reads and words the time between a watch's checks."""

import re

from bot import Language, ToolError, Words

MIN_MINUTES, MAX_DAYS = 1, 366

_UNITS = {
    1: "s|secs?|seconds?|秒钟?",
    60: "m|mins?|minutes?|分钟?",
    3600: "h|hrs?|hours?|hourly|个?小时",
    86_400: "d|days?|daily|天|日",
    604_800: "w|weeks?|weekly|周|个?星期",
}
_PART = re.compile(rf"(\d+(?:\.\d+)?|half an?|半|an?|one|)\s*({'|'.join(_UNITS.values())})(?![a-z])[\s,]*(?:and )?")
_WORDED = {86_400: Words("{n} d", "{n} 天"), 3600: Words("{n} h", "{n} 小时"), 60: Words("{n} min", "{n} 分钟")}
_SECONDS = Words("{n} s", "{n} 秒")


def parse(text: str) -> int:
    """The seconds in an interval such as "5m", "every 2 hours" or "每天". Raises `ToolError` unless it is allowed."""
    words = re.sub(r"^(?:every|each|once|每隔?)\s*", "", text.strip().lower())
    if words.isdecimal():
        words += "s"
    parts = list(_PART.finditer(words))
    if not parts or "".join(part[0] for part in parts) != words:
        raise ToolError('No watch was set: every is not a length of time. Write it like "10m", "2h" or "1d".')
    seconds = round(sum(_amount(part[1]) * _unit(part[2]) for part in parts))
    if not MIN_MINUTES * 60 <= seconds <= MAX_DAYS * 86_400:
        raise ToolError(f"No watch was set: every must be from {MIN_MINUTES}m to {MAX_DAYS}d. Choose such a gap.")
    return seconds


def describe(seconds: int, language: Language) -> str:
    unit = next((unit for unit in _WORDED if seconds % unit == 0), 1)
    return _WORDED.get(unit, _SECONDS)(language, n=seconds // unit)


def _amount(written: str) -> float:
    return float(written) if written[:1].isdecimal() else 0.5 if written.startswith(("half", "半")) else 1


def _unit(written: str) -> int:
    return next(seconds for seconds, names in _UNITS.items() if re.fullmatch(names, written))
