"""/link and /unlink, which let one person's private chats on two platforms share a time zone and a profile."""

import re
import secrets
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from zoneinfo import ZoneInfo

from bot import Config, Context, Conversation, Feature, Language, Outgoing, Refused, Tx, Words, command
from bot.builtin.backups import Restorable
from bot.builtin.timezone import announce_zone
from bot.kit.times import zone_name
from bot.store import conversations, people

__all__ = ["FollowsLinks", "Linking"]

CODE_MS = 600_000
GUESSES_MS = 3_600_000
MAX_GUESSES = 5

PRIVATE_ONLY = Words(
    "Only private chats can be linked. Send me /link there, and never show its code to others.",
    "只有私聊可以关联。请在私聊中发送 /link，并且不要把关联码给别人看。",
)
CODE = Words(
    "Within 10 minutes, send me this from your private chat on the other platform:\n\n/link {code}\n\n"
    "Show it to nobody: whoever sends it can read what I remember about you.",
    "请在 10 分钟内，从你在另一个平台的私聊中发送：\n\n/link {code}\n\n"
    "不要给别人看：发送它的人能看到我记住的关于你的信息。",
)
LINKED = Words(
    "This chat is now linked with {other}. They share your profile and time zone ({zone}), and a message that one "
    "cannot take goes to the other. Histories and roles stay apart. If that is not you, send /unlink now.",
    "本会话已与 {other} 关联。两边共用你的个人资料和时区（{zone}），一边无法送达的消息会转到另一边；"
    "聊天记录和角色互不相通。如果那不是你本人，请立即发送 /unlink。",
)
ALREADY = Words("This chat is linked with {other}. /unlink undoes that.", "本会话已与 {other} 关联。/unlink 可以解除。")
WRONG = Words(
    "That code is wrong, used or expired. Send /link in your other chat for a new one.",
    "关联码有误、已使用或已过期。请在另一个会话中发送 /link 获取新码。",
)
TOO_MANY = Words("Too many wrong codes. Try again in an hour.", "输错次数过多，请一小时后再试。")
SAME_PLATFORM = Words("Send that code from your chat on another platform.", "请从另一个平台的会话中发送这个关联码。")
NOT_LINKED = Words("This chat is not linked. /link links it.", "本会话没有关联。用 /link 可以关联。")
UNLINKED = Words(
    "This chat is no longer linked with {other}. Each keeps the time zone, and what I learned about you in it. "
    "Both keep the entries whose source I no longer know; /memory shows what is here.",
    "本会话已解除与 {other} 的关联。两边各自保留时区，以及我在该会话中了解到的关于你的信息；来源不明的条目两边都保留。"
    "用 /memory 可以查看。",
)


class FollowsLinks(Feature, ABC):
    """The kind of feature that keeps data under `Person.id`, which changes when two chats are linked or parted.

    Each method gives a context manager, and the change is made inside it.
    """

    @abstractmethod
    def linking(self, tx: Tx, first: Conversation, second: Conversation) -> AbstractContextManager[None]:
        """`second` takes on the id of `first`."""

    @abstractmethod
    def parting(self, tx: Tx, first: Conversation, second: Conversation) -> AbstractContextManager[None]:
        """Each goes back to an id of its own."""


@command("link", Words("Link your chat on another platform", "关联你在另一个平台的会话"), usage="[CODE]")
async def link(ctx: Context, code: str) -> str | Outgoing:
    code = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", code[:100]))
    if ctx.conversation.group:
        await ctx.host.store.write(_void_code, code)  # any member could have used it
        raise Refused(ctx.say(PRIVATE_ONLY))
    return await ctx.host.store.write(_link, ctx, code)


@command("unlink", Words("Undo /link", "解除关联"))
async def unlink(ctx: Context, _: str) -> str:
    if ctx.conversation.group:
        raise Refused(ctx.say(PRIVATE_ONLY))
    return await ctx.host.store.write(_unlink, ctx)


def _link(tx: Tx, ctx: Context, code: str) -> str | Outgoing:
    chat, now = ctx.conversation, tx.clock.now_ms()
    if other := people.linked(tx, chat.address):
        return ctx.say(ALREADY, other=other)
    if not code:
        _put_code(tx, chat.address, code := f"{secrets.randbelow(10**12):012}", now + CODE_MS)
        return ctx.say(CODE, code=f"{code[:4]}-{code[4:8]}-{code[8:]}")
    if _count_guesses(tx, chat.address, since=now - GUESSES_MS) >= MAX_GUESSES:
        raise Refused(ctx.say(TOO_MANY))
    if not (issuer := _issuer(tx, code)):
        _add_guess(tx, chat.address, forget_before=now - GUESSES_MS)
        return Outgoing(text=ctx.say(WRONG), failed=True)  # raising would undo the count
    if (other_chat := conversations.ensure(tx, issuer)).adapter == chat.adapter:
        raise Refused(ctx.say(SAME_PLATFORM))
    moved = _join(tx, ctx.host.features, other_chat, chat)
    zone = zone_name(tx.person(chat.address).zone)

    def linked(language: Language, other: str) -> str:
        return "\n".join([LINKED(language, other=other, zone=zone), *(line(language) for line in moved)])

    tx.send(other_chat.id, Outgoing(text=linked(other_chat.settings.language, chat.address)))
    return linked(ctx.language, issuer)


def _unlink(tx: Tx, ctx: Context) -> str:
    if not (other := people.linked(tx, ctx.conversation.address)):
        return ctx.say(NOT_LINKED)
    _part(tx, ctx.host.features, ctx.conversation, other_chat := conversations.ensure(tx, other))
    tx.send(other_chat.id, Outgoing(text=UNLINKED(other_chat.settings.language, other=ctx.conversation.address)))
    return ctx.say(UNLINKED, other=other)


class Linking(Restorable):
    """/link and /unlink."""

    def __init__(self, config: Config) -> None:
        super().__init__("link", commands=[link, unlink])

    def after_restore(self, tx: Tx, replaced: Tx, features: Sequence[Feature]) -> None:
        """Part the chats that have been unlinked since the backup."""
        for chat in tx.conversations():
            if not (other := people.linked(tx, chat.address)) or people.linked(replaced, chat.address) == other:
                continue
            if replaced.find_conversation(chat.address) and replaced.find_conversation(other):
                _part(tx, features, chat, tx.open_conversation(other))


def _join(tx: Tx, features: Sequence[Feature], first: Conversation, second: Conversation) -> list[Words]:
    """Link two chats. `first` keeps its zone, if it chose one. Returns what features say of the shared zone."""
    zone = people.chosen_zone(tx, first.address) or people.chosen_zone(tx, second.address)
    shared = ZoneInfo(zone) if zone else tx.person(first.address).zone
    said = [
        line
        for chat in (first, second)
        for line in announce_zone(tx, features, chat.address, tx.person(chat.address).zone, shared)
    ]
    with ExitStack() as followers:
        for feature in features:
            if isinstance(feature, FollowsLinks):
                followers.enter_context(feature.linking(tx, first, second))
        people.link(tx, first.address, second.address)
        people.set_zone(tx, first.address, zone)
    return list(dict.fromkeys(said))


def _part(tx: Tx, features: Sequence[Feature], first: Conversation, second: Conversation) -> None:
    """Undo a link. Both chats keep the zone."""
    zone = people.chosen_zone(tx, first.address)
    with ExitStack() as followers:
        for feature in features:
            if isinstance(feature, FollowsLinks):
                followers.enter_context(feature.parting(tx, first, second))
        people.unlink(tx, first.address)
        for chat in first, second:
            people.set_zone(tx, chat.address, zone)


def _put_code(tx: Tx, address: str, code: str, expires: int) -> None:
    """Store a code, in place of the chat's earlier one."""
    tx.execute("DELETE FROM link_codes WHERE expires <= ? OR address = ?", (tx.clock.now_ms(), address))
    tx.execute("INSERT INTO link_codes VALUES (?, ?, ?)", (address, code, expires))


def _void_code(tx: Tx, code: str) -> None:
    tx.execute("DELETE FROM link_codes WHERE code = ?", (code,))


def _issuer(tx: Tx, code: str) -> str | None:
    query = "SELECT address FROM link_codes WHERE code = ? AND expires > ?"
    row = tx.execute(query, (code, tx.clock.now_ms())).fetchone()
    return row[0] if row else None


def _add_guess(tx: Tx, address: str, forget_before: int) -> None:
    tx.execute("DELETE FROM link_guesses WHERE time < ?", (forget_before,))
    tx.execute("INSERT INTO link_guesses VALUES (?, ?)", (address, tx.clock.now_ms()))


def _count_guesses(tx: Tx, address: str, since: int) -> int:
    query = "SELECT count(*) FROM link_guesses WHERE address = ? AND time >= ?"
    return int(tx.execute(query, (address, since)).fetchone()[0])
