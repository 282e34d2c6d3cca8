"""Owners' commands for letting people and groups in, and shutting them out."""

from bot.core.chat import Outgoing, Role, parse_address
from bot.core.command import command
from bot.core.config import Config
from bot.core.errors import Refused
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.storage import Db
from bot.core.words import Words, clip
from bot.store import conversations, grants, outbox, turns

ALLOWED = Words("{address} may now use the bot.", "{address} 现在可以使用机器人了。")
REVOKED = Words("{address} may no longer use the bot.", "{address} 已不能再使用机器人。")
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
    return ctx.say(ALLOWED, address=await ctx.host.store.write(_grant, ctx, whom, "allowed"))


@command("revoke", Words("Shut a person or group out", "禁止某人或某个群使用"), usage="ADDRESS", role=Role.OWNER)
async def revoke(ctx: Context, whom: str) -> str:
    if not whom and not ctx.conversation.group:
        allowed = ", ".join(await ctx.host.store.read(_allowed, ctx))
        return ctx.say(WHOM_TO_REVOKE, allowed=clip(allowed, 3000) or ctx.say(NOBODY))
    address = await ctx.host.store.write(_grant, ctx, whom, "revoked")
    for conversation_id in await ctx.host.store.read(
        lambda db: turns.involving(db, conversations.aliases(db, address))
    ):
        await ctx.host.controller.stop(conversation_id)
    return ctx.say(REVOKED, address=address)


def _allowed(db: Db, ctx: Context) -> list[str]:
    listed = [address for address in ctx.host.config.access.allow if not grants.statuses(db, [address])]
    return [*listed, *grants.allowed(db)]


def _grant(db: Db, ctx: Context, whom: str, status: grants.Status) -> str:
    address = _address(db, ctx, whom)
    before = grants.statuses(db, [address])
    if address in ctx.host.config.access.owners or "owner" in before:
        raise Refused(ctx.say(IS_OWNER, address=address))
    grants.put(db, conversations.aliases(db, address), status)
    if status == "allowed" and status not in before and (chat := conversations.find(db, address)) and not chat.group:
        outbox.add(db, chat.id, Outgoing(text=LET_IN(chat.settings.language)))
    return address


def _address(db: Db, ctx: Context, whom: str) -> str:
    if not whom:
        if not ctx.conversation.group:
            raise Refused(ctx.say(WHOM))
        return ctx.conversation.group
    try:
        address = parse_address(whom.replace("：", ":"))
    except ValueError:
        if not (paired := grants.paired_address(db, whom.upper())):
            raise Refused(ctx.say(NO_SUCH_CODE, code=clip(whom, 40))) from None
        return paired
    if (name := address.partition(":")[0]) not in (known := ctx.host.config.adapters) and known:
        raise Refused(ctx.say(NO_SUCH_ADAPTER, name=clip(name, 40), known=", ".join(known)))
    topic = conversations.find(db, address)
    return topic.group if topic and topic.group else address  # a topic has its group's access


def create(config: Config) -> Feature:
    return Feature("admission", commands=[allow, revoke])
