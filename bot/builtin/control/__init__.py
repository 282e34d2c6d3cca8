"""/stop, /new, /retry, /approve and /deny, which steer a turn while it runs."""

from collections.abc import Sequence

from bot import Config, Context, Feature, Outgoing, Revocation, Role, Tx, Words, command
from bot.builtin.control.follow_ups import stop_chains
from bot.builtin.control.retry import retry
from bot.kit.text import clip
from bot.store import archives, inbox, outbox, permissions, projection

STOPPED = Words("Stopped.", "已停止。")
REST_DROPPED = Words("Stopped. I will not send the rest.", "已停止，其余内容不再发送。")
NOTHING_TO_STOP = Words("Nothing is running.", "当前没有正在进行的任务。")
FRESH = Words("Started afresh. What was said before is still stored.", "已开始新的对话。之前的内容仍然保存着。")
APPROVED = Words("✅ Approved:\n{call}", "✅ 已批准：\n{call}")
DENIED = Words("🚫 Denied:\n{call}", "🚫 已拒绝：\n{call}")
APPROVED_ALWAYS = Words(
    "✅ Approved, and such calls from now on. /deny always, in the chat that asked, takes that back.\n{call}",
    "✅ 已批准，今后此类操作也一并允许。在发起请求的聊天中发送 /deny always 可以撤回。\n{call}",
)
TAKEN_BACK = Words("I will ask again before I {what}.", "今后{what}之前，我会重新询问。")
NONE_GIVEN = Words(
    "Nothing that you can take back is always allowed in this chat.", "本聊天中没有你可以撤回的“始终允许”。"
)


@command("stop", Words("Stop the current answer", "停止当前回答"))
async def stop(ctx: Context, _: str) -> str:
    host, conversation_id = ctx.host, ctx.conversation.id
    withdrawn, dropped = await host.store.persist(_withdraw, conversation_id, ctx.sender.address)
    if (running := host.controller.running(conversation_id)) and running.sender.address != ctx.sender.address:
        if withdrawn or dropped:  # they meant their own request, not the one that it was waiting behind
            return ctx.say(REST_DROPPED if dropped else STOPPED)
        await ctx.require_admin()
        dropped = await host.store.persist(_end_work, conversation_id, running.sender.address)
    stopped = await host.controller.stop(conversation_id) or withdrawn
    if not (stopped or dropped) and ctx.conversation.group and await host.is_admin(ctx):
        dropped = await host.store.persist(_end_work, conversation_id, None)
    return ctx.say(REST_DROPPED if dropped else STOPPED if stopped else NOTHING_TO_STOP)


def _withdraw(tx: Tx, conversation_id: int, person: str) -> tuple[int, int]:
    """Give up the person's waiting messages and unsent answers, and say how many there were of each."""
    return inbox.withdraw(tx, conversation_id, person), _end_work(tx, conversation_id, person)


def _end_work(tx: Tx, conversation_id: int, person: str | None) -> int:
    """End one person's chains of turns, or with None everyone's. Says how many unsent answers were dropped."""
    stop_chains(tx, conversation_id, person)
    return outbox.withdraw_answers(tx, conversation_id, person)


@command(
    "new",
    Words("Start a fresh context; memory is kept", "开始新的对话（记忆保留）"),
    role=Role.ADMIN,
    aliases=("reset",),
)
async def new(ctx: Context, _: str) -> str:
    host, conversation_id = ctx.host, ctx.conversation.id
    await host.store.write(inbox.withdraw, conversation_id, ctx.sender.address)
    async with host.controller.exclusive(conversation_id):
        await host.store.write(_clear_context, conversation_id)
    return ctx.say(FRESH)


def _clear_context(tx: Tx, conversation_id: int) -> None:
    projection.clear(tx, conversation_id)
    archives.clear(tx, conversation_id)
    stop_chains(tx, conversation_id, None)


@command("approve", Words("Allow the waiting tool call", "批准等待中的操作"), usage="[ID] [always]")
async def approve(ctx: Context, arguments: str) -> Outgoing:
    words = arguments.lower().split()
    approval_id = " ".join(word for word in words if word != "always")
    return await _decide(ctx, approval_id, agreed=True, always="always" in words)


@command("deny", Words("Refuse the waiting tool call", "拒绝等待中的操作"), usage="[ID|always [CHAT]]")
async def deny(ctx: Context, approval_id: str) -> Outgoing:
    word, _, address = approval_id.partition(" ")
    if word.lower() == "always":
        person = None if await ctx.host.is_admin(ctx) else ctx.sender.address
        removed = await ctx.host.store.persist(_take_back, ctx, address.strip(), person)
        lines = dict.fromkeys(ctx.say(TAKEN_BACK, what=ctx.say(each.label)) for each in removed)
        return Outgoing(text="\n".join(lines) or ctx.say(NONE_GIVEN))
    return await _decide(ctx, approval_id, agreed=False)


def _take_back(tx: Tx, ctx: Context, address: str, person: str | None) -> list[permissions.Given]:
    """Take back what was allowed in this chat or, for an owner, in the one at `address`."""
    chat = ctx.conversation if not address else tx.find_conversation(address) if ctx.role is Role.OWNER else None
    return permissions.take_back(tx, chat.id, person) if chat else []


def _take_back_revoked(tx: Tx, revoked: Revocation) -> None:
    for chat in tx.conversations():
        if revoked.covers(chat, chat.address):
            permissions.take_back(tx, chat.id, None)
        for person in {each.person for each in permissions.given(tx, chat.id)} & revoked.addresses:
            permissions.take_back(tx, chat.id, person)


async def _decide(ctx: Context, approval_id: str, agreed: bool, always: bool = False) -> Outgoing:
    call = await ctx.host.controller.decide(ctx, approval_id.lower() or None, agreed, always)
    question = ctx.inputs[0].message_id if ctx.inputs[0].pressed else None
    words = APPROVED_ALWAYS if always else APPROVED if agreed else DENIED
    return Outgoing(text=ctx.say(words, call=clip(call, 1000)), edits=question)


class Control(Feature):
    """/stop, /new, /retry, /approve and /deny."""

    def __init__(self, config: Config) -> None:
        super().__init__("control", commands=[stop, new, retry, approve, deny])

    async def note(self, ctx: Context) -> str:
        return ctx.host.prompts.get("afresh.md") if any(item.aside for item in ctx.inputs) else ""

    async def revoke(self, ctx: Context, revoked: Revocation) -> Sequence[str]:
        """End what was allowed "always" for those who are shut out, so that letting them in again starts afresh."""
        await ctx.host.store.persist(_take_back_revoked, revoked)
        return ()
