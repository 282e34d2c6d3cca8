"""/link and /unlink, for one person's private chats on two platforms."""

import re
import secrets
import unicodedata

from bot.core.chat import Outgoing
from bot.core.command import command
from bot.core.config import Config
from bot.core.errors import Refused
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.storage import Db
from bot.core.words import Language, Words
from bot.features.link import sharing
from bot.features.reminders.wording import zone_name
from bot.features.reminders.zones import MOVED
from bot.store import conversations, links, outbox, people

CODE_MS = 600_000
GUESSES_MS = 3_600_000
MOST_GUESSES = 5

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


@command("link", Words("Link your chat on another platform", "关联你在另一个平台的会话"), usage="[CODE]")
async def link(ctx: Context, code: str) -> str | Outgoing:
    code = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", code[:100]))
    if ctx.conversation.group:
        await ctx.host.store.write(links.void_code, code)  # any member could have used it
        raise Refused(ctx.say(PRIVATE_ONLY))
    return await ctx.host.store.write(_link, ctx, code)


@command("unlink", Words("Undo /link", "解除关联"))
async def unlink(ctx: Context, _: str) -> str:
    if ctx.conversation.group:
        raise Refused(ctx.say(PRIVATE_ONLY))
    return await ctx.host.store.write(_unlink, ctx)


def _link(db: Db, ctx: Context, code: str) -> str | Outgoing:
    here, now = ctx.conversation, db.clock.now_ms()
    if other := links.other(db, here.address):
        return ctx.say(ALREADY, other=other)
    if not code:
        links.put_code(db, here.address, code := f"{secrets.randbelow(10**12):012}", now + CODE_MS)
        return ctx.say(CODE, code=f"{code[:4]}-{code[4:8]}-{code[8:]}")
    if links.count_guesses(db, here.address, since=now - GUESSES_MS) >= MOST_GUESSES:
        raise Refused(ctx.say(TOO_MANY))
    if not (issuer := links.issuer(db, code)):
        links.add_guess(db, here.address, forget_before=now - GUESSES_MS)
        return Outgoing(text=ctx.say(WRONG), failed=True)  # raising would undo the count
    if (there := conversations.ensure(db, issuer)).adapter == here.adapter:
        raise Refused(ctx.say(SAME_PLATFORM))
    moved = sharing.join(db, there, here, ctx.host.config.zone)
    zone = zone_name(people.zone(db, here.address, ctx.host.config.zone))

    def linked(language: Language, other: str) -> str:
        return LINKED(language, other=other, zone=zone) + (f"\n{MOVED(language)}" if moved else "")

    outbox.add(db, there.id, Outgoing(text=linked(there.settings.language, here.address)))
    return linked(ctx.language, issuer)


def _unlink(db: Db, ctx: Context) -> str:
    if not (other := links.other(db, ctx.conversation.address)):
        return ctx.say(NOT_LINKED)
    sharing.part(db, ctx.conversation, there := conversations.ensure(db, other))
    outbox.add(db, there.id, Outgoing(text=UNLINKED(there.settings.language, other=ctx.conversation.address)))
    return ctx.say(UNLINKED, other=other)


def create(config: Config) -> Feature:
    return Feature("link", commands=[link, unlink])
