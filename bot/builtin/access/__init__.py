"""Owners' commands for letting people and groups in, and shutting them out."""

import logging
from typing import TYPE_CHECKING

from bot import Config, Context, Feature, Outgoing, Refused, Revocation, Role, Tx, Words, command
from bot.builtin.backups import Backups
from bot.kit.text import clip, parse_address
from bot.store import conversations, grants, inbox, turns

if TYPE_CHECKING:
    from fastapi import APIRouter

log = logging.getLogger(__name__)

ALLOWED = Words("{address} may now use the bot.", "{address} 现在可以使用机器人了。")
GROUP_ALLOWED = Words("This group may now use the bot.", "本群现在可以使用机器人了。")
REVOKED = Words("{address} may no longer use the bot.", "{address} 已不能再使用机器人。")
STOPPED = Words("Answers stopped: {count}", "已停止的回答：{count} 个")
REQUESTS_DROPPED = Words("Of those, waiting for approval: {count}", "其中等待批准的：{count} 个")
WITHDRAWN = Words("Waiting messages that will get no answer: {count}", "不再回答的排队消息：{count} 条")
NOT_ENDED = Words(
    "⚠️ The feature {feature} failed to end their work. See the bot's log, and send this command again.",
    "⚠️ 功能 {feature} 未能结束对方的任务。请查看机器人的日志，然后再发送一次此命令。",
)
LET_IN = Words("You have been let in. Go ahead and write to me.", "你已获准使用，直接给我发消息吧。")
IS_OWNER = Words(
    "{address} is an owner, which this command does not change.", "{address} 是主人，此命令不会改变这一点。"
)
WHOM = Words(
    "Say whom: a pairing code, or an address such as telegram:12345. In a group, the bare command means that group.",
    "请指明对象：配对码，或 telegram:12345 这样的地址。在群里不带参数则表示本群。",
)
WHOM_TO_REVOKE = Words(
    "Give an address: /revoke telegram:12345. In a group, the bare command means that group.\n\nLet in: {allowed}",
    "请写上地址：/revoke telegram:12345。在群里不带参数则表示本群。\n\n已获准：{allowed}",
)
NOBODY = Words("nobody", "无")
NO_SUCH_ADAPTER = Words(
    "There is no adapter named {name}. Start the address with one of: {known}",
    "没有名为 {name} 的适配器。地址应以下列之一开头：{known}",
)
NO_SUCH_CODE = Words(
    "“{code}” is not a live pairing code. They can get a new one by writing again, or give an address: telegram:12345.",
    "“{code}”不是有效的配对码。对方再发一条消息即可获得新码，也可以直接写地址：telegram:12345。",
)


@command("allow", Words("Let a person or group in", "允许某人或某个群使用"), usage="CODE|ADDRESS", role=Role.OWNER)
async def allow(ctx: Context, whom: str) -> str:
    address = await ctx.host.store.write(_grant, ctx, whom, "allowed")
    await ctx.host.feature(Backups).update_copies()
    return ctx.say(GROUP_ALLOWED if address == ctx.conversation.group else ALLOWED, address=address)


@command("revoke", Words("Shut a person or group out", "禁止某人或某个群使用"), usage="ADDRESS", role=Role.OWNER)
async def revoke(ctx: Context, whom: str) -> str:
    if not whom and not ctx.conversation.group:
        allowed = ", ".join(await ctx.host.store.read(_allowed, ctx))
        return ctx.say(WHOM_TO_REVOKE, allowed=clip(allowed, 3000) or ctx.say(NOBODY))
    address = await ctx.host.store.write(_grant, ctx, whom, "revoked")
    revoked = Revocation(frozenset(await ctx.host.store.read(conversations.aliases, address)))
    ended = await _end_turns(ctx, revoked)  # first, since a turn can start more work
    for feature in ctx.host.features:
        try:
            ended += await feature.revoke(ctx, revoked)
        except Exception:  # the others' work must end all the same
            log.exception("The feature %s failed to end the work of %s.", feature.name, address)
            ended.append(ctx.say(NOT_ENDED, feature=feature.name))
    await ctx.host.feature(Backups).update_copies()
    return "\n".join([ctx.say(REVOKED, address=address), *ended])


async def _end_turns(ctx: Context, revoked: Revocation) -> list[str]:
    """Stop their turns and drop their waiting messages, and return lines that say how many."""
    store, controller = ctx.host.store, ctx.host.controller
    withdrawn, stopped, asking = await store.persist(inbox.withdraw_everywhere, revoked.addresses), 0, 0
    for conversation_id in await store.read(turns.involving, set(revoked.addresses)):
        running = controller.running(conversation_id)
        if not running or revoked.covers(running.conversation, running.sender.address):  # or it has just ended
            asking += controller.awaits_approval(conversation_id)
            stopped += await controller.stop(conversation_id)
    counts = (STOPPED, stopped), (REQUESTS_DROPPED, asking), (WITHDRAWN, withdrawn)
    return [ctx.say(words, count=count) for words, count in counts if count]


def _allowed(tx: Tx, ctx: Context) -> list[str]:
    listed = [address for address in ctx.host.config.access.allow if not grants.statuses(tx, [address])]
    return [*listed, *grants.allowed(tx)]


def _grant(tx: Tx, ctx: Context, whom: str, status: grants.Status) -> str:
    address = _address(tx, ctx, whom)
    before = grants.statuses(tx, [address])
    if address in ctx.host.config.access.owners or "owner" in before:
        raise Refused(ctx.say(IS_OWNER, address=address))
    grants.put(tx, tx.aliases(address), status)
    if status == "allowed" and status not in before and (chat := tx.find_conversation(address)) and not chat.group:
        tx.send(chat.id, Outgoing(text=LET_IN(chat.settings.language)))
    return address


def _address(tx: Tx, ctx: Context, whom: str) -> str:
    """The address that the command means: the one given, a pairing code's, or else this group's."""
    if not whom:
        if not ctx.conversation.group:
            raise Refused(ctx.say(WHOM))
        return ctx.conversation.group
    try:
        address = parse_address(whom.replace("：", ":"))
    except ValueError:
        if not (paired := grants.paired_address(tx, whom.upper())):
            raise Refused(ctx.say(NO_SUCH_CODE, code=clip(whom, 40))) from None
        return paired
    if (name := address.partition(":")[0]) not in (known := ctx.host.config.adapters) and known:
        raise Refused(ctx.say(NO_SUCH_ADAPTER, name=clip(name, 40), known=", ".join(known)))
    topic = tx.find_conversation(address)
    return topic.group if topic and topic.group else address  # a topic has its group's access


class Admission(Feature):
    """/allow and /revoke."""

    requires = (Backups,)

    def __init__(self, config: Config) -> None:
        super().__init__("admission", commands=[allow, revoke])

    def routes(self) -> "APIRouter":
        from bot.builtin.access.routes import router

        return router
