"""Converts times, and words them for people."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.core.words import Language, Words

WEEKDAYS = Words("Mon Tue Wed Thu Fri Sat Sun", "周一 周二 周三 周四 周五 周六 周日")


def to_ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def local(ms: int, zone: ZoneInfo) -> datetime:
    return datetime.fromtimestamp(ms / 1000, zone)


def moment(ms: int, zone: ZoneInfo, language: Language) -> str:
    """A time as a person reads it, such as "Mon 2027-03-01 12:10"."""
    time = local(ms, zone)
    return f"{WEEKDAYS(language).split()[time.weekday()]} {time:%Y-%m-%d %H:%M}"


def zone_name(zone: ZoneInfo) -> str:
    """The zone as a person reads it. Etc/GMT-8 is UTC+8, which nobody would guess."""
    fixed = re.fullmatch(r"Etc/GMT([+-]\d+)", str(zone))
    return f"UTC{-int(fixed[1]):+}" if fixed else str(zone)
