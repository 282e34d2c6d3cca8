"""A zone that is named in a time phrase, as in "5pm Berlin time" and 北京时间."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from bot import Refused
from bot.builtin.timezone import find_zone
from bot.features.reminders.when.english import END
from bot.features.reminders.when.parts import Parts, Rule

_SEASONAL = r"[ecmp][sd]t|ces?t|bst"
# These are places in the zone database, but "wake time" is not about one.
_PLAIN_WORDS = {
    "wake",
    "easter",
    "christmas",
    "reunion",
    "midway",
    "center",
    "general",
    "north",
    "south",
    "east",
    "west",
}


def named(name: str) -> ZoneInfo:
    return ZoneInfo(find_zone(name, "en"))


def is_out_of_season(name: str, moment: datetime) -> bool:
    """Whether it is such as EST in July, which may mean New York's clock or the hour before."""
    return bool(re.fullmatch(_SEASONAL, name)) and name.upper() != moment.tzname()


def _zone(match: re.Match[str]) -> Parts:
    try:
        named(match[1])
    except Refused:
        return {}
    return {} if match[1] in _PLAIN_WORDS else {"zone": match[1]}


RULES: list[Rule] = [
    (rf"\(?((?:utc|gmt)(?: ?[+-]\d\d?(?::?\d\d)?)?|{_SEASONAL}|jst|kst|hkt|sgt|msk)(?: time)?{END}(?![+-])\)?", _zone),
    (r"(et|pt|ct|mt|eastern|pacific)(?=$|,| to | on | tomorrow)", _zone),  # but "9am CT scan"
    (rf"\(?((?:new |los |hong |san |sao )?[a-z/_]{{2,30}})(?: standard)? time{END}\)?", _zone),
    (r"([\u4e00-\u9fff]{2,3})时间", _zone),
]
