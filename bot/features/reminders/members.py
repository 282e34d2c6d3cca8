"""Finds the member whom a reminder is for, among the people who have written in the chat."""

import re

from bot import Context, EventType, Sender, Tx, Words
from bot.features.reminders.when.doubts import Doubt
from bot.features.reminders.when.english import MONTH, TOMORROW, WEEKDAY
from bot.kit.text import clip

MAX_SEARCHED = 50_000

UNKNOWN = Words(
    "I cannot find “{name}” among the people who have written in this chat. Check the name, or ask them to write "
    "to me here first.",
    "在这里发过言的人中，我找不到“{name}”。请检查名字，或先请对方在这里给我发条消息。",
)
SEVERAL = Words("“{name}” could be {people}. Name one of those.", "“{name}”可能是 {people}。请指明是哪一位。")
ONLY_IN_GROUPS = Words(
    "In a private chat I can remind only you. To remind “{name}”, ask me in a group that you share.",
    "在私聊中我只能提醒你本人。要提醒“{name}”，请在你们都在的群里告诉我。",
)

_NO_ONE_ELSE = {
    "",
    "me",
    "myself",
    "i",
    "self",
    "you",
    "user",
    "us",
    "all",
    "everyone",
    "everybody",
    "我",
    "我们",
    "大家",
}
_WRITERS = """SELECT sender, speaker, coalesce(json_extract(details, '$.username'), ''), max(key)
              FROM (SELECT * FROM events WHERE conversation_id = ? ORDER BY time DESC LIMIT ?)
              WHERE type = ? AND sender != '' AND json_extract(details, '$.source') IS NULL GROUP BY sender"""
# A bare name is the person to remind only before words such as these: "Bob to send it", but "Bob's birthday".
_BARE_NAME = r"(?i)([^\W\d]+) (?=(?:to|that|about|at|on|in|every|next|this|today|tonight|tomorrow) |\d|[今明每下周])"


def find(tx: Tx, ctx: Context, name: str) -> Sender | None:
    """The member of that name, or None if the sender means nobody else. Raises `Doubt` unless just one fits."""
    wanted, shown = name.strip().removeprefix("@").casefold(), clip(name, 60)
    if wanted in _NO_ONE_ELSE:
        return None
    if not (found := _called(tx, ctx, wanted)):
        raise Doubt(UNKNOWN if ctx.conversation.group else ONLY_IN_GROUPS, name=shown)
    if len(found) > 1:
        names = (f"@{each.username or each.address} ({each.name})" for each in found[:10])
        raise Doubt(SEVERAL, name=shown, people=" / ".join(names))
    return None if found[0].address == ctx.sender.address else found[0]


def at_start(tx: Tx, ctx: Context, typed: str) -> tuple[Sender | None, str]:
    """The member whom the arguments of /remind begin with, if any, and the rest of them."""
    if mention := re.match(r"@((?![0-9])[A-Za-z0-9_.:@-]*[A-Za-z0-9_]|[^\s\d,，:：][^\s,，:：]*)[\s,，:：]*", typed):
        return find(tx, ctx, f"@{mention[1]}"), typed[mention.end() :]
    bare = re.match(_BARE_NAME, typed) if ctx.conversation.group else None
    if (
        bare
        and bare[1].casefold() not in _NO_ONE_ELSE
        and not _is_a_time(bare[1])
        and _called(tx, ctx, bare[1].casefold())
    ):
        return find(tx, ctx, bare[1]), typed[bare.end() :]
    return None, typed


def _is_a_time(word: str) -> bool:
    """Whether it may begin a date, although a member may be called May or June."""
    return re.fullmatch(f"{MONTH}|{WEEKDAY}|{TOMORROW}|today|tonight|at|in|on|every", word.casefold()) is not None


def _called(tx: Tx, ctx: Context, wanted: str) -> list[Sender]:
    """Those whose username or address it is, or else whose whole name, or else part of their name."""
    rows = (
        tx.execute(_WRITERS, (ctx.conversation.id, MAX_SEARCHED, EventType.INPUT.value))
        if ctx.conversation.group
        else ()
    )
    others = [Sender(address=row[0], name=row[1], username=row[2]) for row in rows if row[0] != ctx.sender.address]
    people = [ctx.sender, *others]
    return (
        [each for each in people if wanted in (each.username.casefold(), each.address.casefold())]
        or [each for each in people if wanted == each.name.casefold()]
        or [each for each in people if wanted in each.name.casefold().split()]
    )
