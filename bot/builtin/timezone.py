"""/timezone, which reads a zone as people type it and tells the features that depend on it."""

import asyncio
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from bot import Config, Context, Feature, Language, Refused, Tx, Words, command
from bot.kit.text import clip
from bot.kit.times import local, moment, zone_name
from bot.store import people

CURRENT = Words("Your time zone is {zone}, where it is {time}.", "你的时区是 {zone}，现在是 {time}。")
HOW = Words(
    "To change it, name a big city, a zone or an offset: /timezone Berlin, /timezone Asia/Shanghai, /timezone UTC+8.",
    "如需更改，请写城市、时区名或时差：/timezone 北京、/timezone Europe/Berlin、/timezone UTC+8。",
)
UNKNOWN = Words("I do not know the time zone “{name}”.", "我不认识“{name}”这个时区。")
GUESS = Words("Did you mean {zones}?", "你是指 {zones} 吗？")
FIXED = Words(
    "An offset does not follow daylight saving. If your clocks change, name a city instead.",
    "固定时差不会随夏令时调整。如果当地有夏令时，请改写城市名。",
)

# What people type that is no part of a zone's name. A word under two zones makes the bot ask which.
_ALSO_CALLED = {
    "Asia/Shanghai": "beijing asia/beijing peking china shenzhen guangzhou hangzhou chengdu wuhan nanjing cst "
    "中国 北京 上海 广州 深圳 杭州 成都 重庆 武汉 南京 西安 天津 苏州 长沙 东八区 东8区",
    "Asia/Hong_Kong": "hk hkt 香港",
    "Asia/Macau": "澳门 澳門",
    "Asia/Taipei": "taiwan 台北 台湾 台灣",
    "Asia/Tokyo": "japan osaka jst 东京 東京 日本 大阪",
    "Asia/Seoul": "korea kst 首尔 韩国",
    "Asia/Singapore": "sgt 新加坡",
    "Asia/Bangkok": "thailand 曼谷",
    "Asia/Ho_Chi_Minh": "vietnam hanoi",
    "Asia/Kuala_Lumpur": "malaysia 吉隆坡",
    "Asia/Kolkata": "india delhi new_delhi mumbai bangalore bengaluru chennai ist 印度",
    "Asia/Jerusalem": "ist",
    "Asia/Dubai": "uae abu_dhabi 迪拜",
    "Europe/London": "uk england manchester edinburgh bst 伦敦 英国",
    "Europe/Berlin": "germany munich hamburg frankfurt cet cest 柏林 德国",
    "Europe/Paris": "france 巴黎 法国",
    "Europe/Madrid": "spain barcelona",
    "Europe/Rome": "italy milan 罗马",
    "Europe/Moscow": "msk 莫斯科",
    "America/New_York": "nyc new_york_city boston miami atlanta washington_dc eastern et est edt 纽约 美东 波士顿",
    "America/Chicago": "dallas houston austin central ct cst cdt 芝加哥",
    "America/Denver": "mountain mt mst mdt",
    "America/Phoenix": "mst",
    "America/Los_Angeles": "la sf san_francisco seattle california pacific pt pst pdt 洛杉矶 旧金山 西雅图 美西",
    "America/Toronto": "多伦多",
    "America/Vancouver": "温哥华",
    "Australia/Sydney": "悉尼",
    "Australia/Melbourne": "墨尔本",
    "Pacific/Auckland": "new_zealand wellington 奥克兰",
    "UTC": "utc gmt z",
}
# The zone database has whole-hour offsets only. These places keep the others all year.
_PART_HOURS = {
    "+3:30": "Asia/Tehran",
    "+4:30": "Asia/Kabul",
    "+5:30": "Asia/Kolkata",
    "+5:45": "Asia/Kathmandu",
    "+6:30": "Asia/Yangon",
    "+9:30": "Australia/Darwin",
}


@command("timezone", Words("Show or set your time zone", "查看或设置你的时区"), usage="[ZONE]", aliases=("tz",))
async def timezone(ctx: Context, typed: str) -> str:
    if not typed:
        return f"{_current(ctx, ctx.zone)}\n{ctx.say(HOW)}"
    # Listing the zones reads hundreds of files.
    name = None if typed.lower() == "default" else await asyncio.to_thread(find_zone, typed, ctx.language)
    zone = ZoneInfo(name) if name else ctx.host.config.zone
    moved = await ctx.host.store.write(_change, ctx, name, zone)
    notes = [FIXED, *moved] if str(zone).startswith("Etc/GMT") else moved
    return "\n".join([_current(ctx, zone), *map(ctx.say, notes)])


def _current(ctx: Context, zone: ZoneInfo) -> str:
    time = moment(ctx.host.clock.now_ms(), zone, ctx.language)
    return ctx.say(CURRENT, zone=zone_name(zone), time=time)


class FollowsZones(Feature, ABC):
    """The kind of feature that keeps something at a person's time of day."""

    @abstractmethod
    def zone_changed(self, tx: Tx, address: str, old: ZoneInfo, new: ZoneInfo) -> Words | None:
        """Runs in the transaction that changes the person's zone. It may return a line for the reply."""


def announce_zone(tx: Tx, features: Sequence[Feature], address: str, old: ZoneInfo, new: ZoneInfo) -> list[Words]:
    """Tell the features that follow zones, and return what they have to say."""
    followers = [each for each in features if isinstance(each, FollowsZones)] if str(new) != str(old) else []
    return [line for follower in followers if (line := follower.zone_changed(tx, address, old, new))]


def _change(tx: Tx, ctx: Context, name: str | None, zone: ZoneInfo) -> list[Words]:
    people.set_zone(tx, ctx.sender.address, name)
    return announce_zone(tx, ctx.host.features, ctx.sender.address, ctx.zone, zone)


def find_zone(typed: str, language: Language) -> str:
    """The zone for a city, a zone's name or an offset. Raises `Refused`, with any likely zones, unless one fits."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", typed[:80])).lower().replace("−", "-")
    words = "_".join(plain.strip(" .。\"'“”").split()).replace("_/_", "/")
    wanted = re.sub(r"(?:(?:_standard|_daylight)?_time|(?:标准)?时间|時間|市)$", "", words)
    zones = _zones()
    found = (
        [zone for zone, names in _ALSO_CALLED.items() if wanted in names.split()]
        or _at_offset(wanted.replace("_", ""), zones)
        or [zone for zone in zones if zone.lower() == wanted]
        or [zone for zone in zones if zone.lower().endswith(f"/{wanted}") and not zone.startswith("Etc/")]
    )
    if len({_rules(zone) for zone in found}) == 1:
        return found[0]
    if not found:
        cities = {zone.rpartition("/")[2].lower(): zone for zone in zones}
        # Any looser, and among so many names every word resembles one.
        found = [cities[city] for city in get_close_matches(wanted.rpartition("/")[2], cities, n=1, cutoff=0.8)]
    guess = GUESS(language, zones=" / ".join(found)) if found else ""
    raise Refused(" ".join(filter(None, [UNKNOWN(language, name=clip(typed, 60)), guess, HOW(language)])))


@cache
def _zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def _at_offset(text: str, zones: list[str]) -> list[str]:
    if not (offset := re.fullmatch(r"(?:utc|gmt)?([+-])([0-9]{1,2}?):?(00|30|45)?", text)):
        return []
    sign, hours = offset[1], int(offset[2])
    if offset[3] in ("30", "45"):
        name = _PART_HOURS.get(f"{sign}{hours}:{offset[3]}")
    else:
        name = f"Etc/GMT{'-' if sign == '+' else '+'}{hours}" if hours else "UTC"  # these names have the sign reversed
    return [zone for zone in zones if zone == name]


def _rules(zone: str) -> tuple[object, ...]:
    """The zone's offsets. They are the same for two names of one place, such as Asia/Istanbul and Europe/Istanbul."""
    winter_and_summer = (1_800_000_000_000, 1_815_000_000_000)
    return tuple(local(time, ZoneInfo(zone)).utcoffset() for time in winter_and_summer)


class TimeZones(Feature):
    """Keeps each person's time zone."""

    def __init__(self, config: Config) -> None:
        super().__init__("timezone", commands=[timezone])
