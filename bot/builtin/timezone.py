"""/timezone and its tool, which read a zone as people type it and tell the features that depend on it."""

import asyncio
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from bot import (
    Config,
    Context,
    Conversation,
    EventType,
    Feature,
    Language,
    Refused,
    Result,
    ToolError,
    Tx,
    Words,
    command,
    tool,
)
from bot.context import render
from bot.kit.text import clip
from bot.kit.times import local, moment, zone_name
from bot.store import events, people, projection

CURRENT = Words("Your time zone is {zone}, where it is {time}.", "你的时区是 {zone}，现在是 {time}。")
HOW = Words(
    "To change it, name a big city, a zone or an offset: /timezone Berlin, /timezone Asia/Shanghai, /timezone UTC+8.",
    "如需更改，请写城市、时区名或时差：/timezone 北京、/timezone Europe/Berlin、/timezone UTC+8。",
)
GROUP = Words(
    "This group's time zone is {zone}, where it is {time}. It holds for members who have not chosen their own.",
    "本群的时区是 {zone}，现在是 {time}。没有自己设置时区的成员都按它计算。",
)
HOW_FOR_GROUP = Words("Its admins can change it: /timezone group Berlin.", "本群管理员可以更改：/timezone group 北京。")
NO_GROUP = Words(
    "This chat is not a group. Set your own zone: /timezone Berlin.",
    "这里不是群聊。请设置你自己的时区：/timezone 北京。",
)
ONLY_ADMINS = Words(
    "Only this group's admins can change its time zone. You can set your own: /timezone Berlin.",
    "只有本群管理员可以更改群的时区。你可以设置自己的时区：/timezone 北京。",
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


@command("timezone", Words("Show or set your time zone", "查看或设置你的时区"), usage="[group] [ZONE]", aliases=("tz",))
async def timezone(ctx: Context, typed: str) -> str:
    if for_group := re.fullmatch(r"(?is)(?:group\b|本?群)\s*(.*)", typed):
        return await _for_group(ctx, for_group[1])
    if typed:
        return await _for_person(ctx, await _read(ctx, typed))
    own = f"{_current(ctx, CURRENT, ctx.zone)}\n{ctx.say(HOW)}"
    return f"{own}\n\n{await _for_group(ctx, '')}" if ctx.conversation.group else own


@tool(level="always", resumable=True, on_demand=True)
async def set_timezone(
    ctx: Context,
    zone: Annotated[str, "A big city or an IANA zone"],
    group: Annotated[bool, "For this whole group"] = False,
) -> Result:
    """Set the person's time zone, when they say where they are."""
    _require_a_person(ctx)
    is_for_group = group and ctx.conversation.group
    said = await (_for_group(ctx, zone) if is_for_group else _for_person(ctx, await _read(ctx, zone)))
    return Result(said, said)


async def adopt_zone(ctx: Context, typed: str) -> tuple[Context, str]:
    """Make a zone that a tool was given the sender's. Returns the context in their present zone, and what to tell them.

    With no zone it only brings the context up to date, since an earlier call of the turn may have set one.
    """
    ctx = replace(ctx, zone=await ctx.host.store.read(zone_of, ctx.conversation, ctx.sender.address))
    if not typed.strip() or not (name := await _read(ctx, typed)):
        return ctx, ""
    # A model may copy the offset that it sees in the history, which must not replace a place.
    is_offset = name == "UTC" or name.startswith("Etc/")
    if is_offset and ctx.now().astimezone(ZoneInfo(name)).utcoffset() == ctx.now().utcoffset():
        return ctx, ""
    _require_a_person(ctx)
    return replace(ctx, zone=ZoneInfo(name)), await _for_person(ctx, name)


def zone_of(tx: Tx, conversation: Conversation, address: str) -> ZoneInfo:
    """A person's zone in a chat: their own, or else the group's, or else the configured one."""
    return people.zone_in(tx, conversation, address, tx.person(address).zone)


def is_zone_chosen(tx: Tx, conversation: Conversation, address: str) -> bool:
    return bool(people.chosen_zone(tx, address) or people.group_zone(tx, conversation))


def _require_a_person(ctx: Context) -> None:
    if ctx.is_unattended:
        raise ToolError("Only a person's own message can change a time zone. Ask them first.")


async def _read(ctx: Context, typed: str) -> str | None:
    # Listing the zones reads hundreds of files.
    return None if typed.lower() == "default" else await asyncio.to_thread(find_zone, typed, ctx.language)


async def _for_person(ctx: Context, name: str | None) -> str:
    return _changed(ctx, CURRENT, *await ctx.host.store.write(_change, ctx, name))


async def _for_group(ctx: Context, typed: str) -> str:
    if not (group := ctx.conversation.group):
        raise Refused(ctx.say(NO_GROUP))
    if not typed:
        zone = await ctx.host.store.read(zone_of, ctx.conversation, "")
        return f"{_current(ctx, GROUP, zone)}\n{ctx.say(HOW_FOR_GROUP)}"
    if not await ctx.host.is_admin(ctx):
        raise Refused(ctx.say(ONLY_ADMINS))
    return _changed(ctx, GROUP, *await ctx.host.store.write(_change_group, ctx, group, await _read(ctx, typed)))


def _current(ctx: Context, words: Words, zone: ZoneInfo) -> str:
    return ctx.say(words, zone=zone_name(zone), time=moment(ctx.host.clock.now_ms(), zone, ctx.language))


def _changed(ctx: Context, words: Words, zone: ZoneInfo, moved: list[Words]) -> str:
    notes = [FIXED, *moved] if str(zone).startswith("Etc/GMT") else moved
    return "\n".join([_current(ctx, words, zone), *map(ctx.say, notes)])


class FollowsZones(Feature, ABC):
    """The kind of feature that keeps something at a person's time of day."""

    @abstractmethod
    def zone_changed(self, tx: Tx, address: str, old: ZoneInfo, new: ZoneInfo) -> Words | None:
        """Runs in the transaction that changes the person's zone. It may return a line for the reply."""

    def group_zone_changed(self, tx: Tx, group: str, old: ZoneInfo, address: str | None = None) -> Words | None:
        """Runs once `zone_of` has changed in a group: for all who have no zone of their own, or for one person."""
        return None


def announce_zone(tx: Tx, features: Sequence[Feature], address: str, old: ZoneInfo, new: ZoneInfo) -> list[Words]:
    """Tell the features that follow zones, and return what they have to say."""
    followers = _followers(features) if str(new) != str(old) else []
    return [line for follower in followers if (line := follower.zone_changed(tx, address, old, new))]


def _followers(features: Sequence[Feature]) -> list[FollowsZones]:
    return [each for each in features if isinstance(each, FollowsZones)]


def _announce_in_group(tx: Tx, ctx: Context, group: str, old: ZoneInfo, address: str | None = None) -> list[Words]:
    return [
        line for each in _followers(ctx.host.features) if (line := each.group_zone_changed(tx, group, old, address))
    ]


def _change(tx: Tx, ctx: Context, name: str | None) -> tuple[ZoneInfo, list[Words]]:
    address = ctx.sender.address
    old = tx.person(address).zone
    groups = {each.group: each for each in people.groups_with_zones(tx)}
    old_in = {group: zone_of(tx, conversation, address) for group, conversation in groups.items()}
    people.set_zone(tx, address, name)
    said = announce_zone(tx, ctx.host.features, address, old, tx.person(address).zone)
    for group, conversation in groups.items():
        if group and str(zone_of(tx, conversation, address)) != str(old_in[group]):
            said += _announce_in_group(tx, ctx, group, old_in[group], address)
    return zone_of(tx, ctx.conversation, address), list(dict.fromkeys(said))


def _change_group(tx: Tx, ctx: Context, group: str, name: str | None) -> tuple[ZoneInfo, list[Words]]:
    old = zone_of(tx, ctx.conversation, "")
    people.set_group_zone(tx, group, name)
    if str(new := zone_of(tx, ctx.conversation, "")) == str(old):
        return new, []
    for conversation in tx.conversations():
        if conversation.group == group:
            _show_history_in(tx, conversation.id, new)
    return new, _announce_in_group(tx, ctx, group, old)


def _show_history_in(tx: Tx, conversation_id: int, zone: ZoneInfo) -> None:
    """Write the headings of a group's messages afresh, so that the old ones and the new share a zone."""
    entries = [each for each in projection.load(tx, conversation_id) if each.heading and each.type is EventType.INPUT]
    stored = events.get(tx, conversation_id, [entry.key for entry in entries])
    for entry in entries:
        if event := stored.get(entry.key):
            heading = render.input_entry(event, zone, in_group=True).heading
            projection.put(tx, conversation_id, replace(entry, heading=heading))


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


_SAYS_WHERE = re.compile(
    r"time ?zone|\b(?:utc|gmt)\b"
    r"|\b(?:I'?m|I am|we'?re|we are|live|moved?|landed|arrived)(?: now)? (?:in|to) (?-i:[A-Z])"
    r"|时区|我(?:现在)?(?:住?在|到了|搬)",
    re.IGNORECASE,
)


class TimeZones(Feature):
    """Keeps each person's time zone, and each group's."""

    def __init__(self, config: Config) -> None:
        super().__init__("timezone", tools=[set_timezone], commands=[timezone])

    async def needed_tools(self, ctx: Context) -> Collection[str]:
        return [set_timezone.name] if any(_SAYS_WHERE.search(item.text[:2000]) for item in ctx.inputs) else []
