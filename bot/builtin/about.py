"""Says what the bot is and how it is doing: to people by command, and to the model in its prompt."""

import logging
from collections.abc import Iterable

from bot.core.chat import Role
from bot.core.command import ROLE_NAMES, Command, command
from bot.core.config import Config
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.storage import Tx
from bot.core.words import Words
from bot.kit.tokens import entry_tokens, estimate
from bot.store import archives, inbox, outbox, projection

log = logging.getLogger(__name__)

WELCOME = Words(
    "Hello! Just write to me, and I will remember what we talk about. /help lists my commands.",
    "你好！直接给我发消息就行，我会记住我们聊过的内容。/help 可以查看所有命令。",
)
YOU_OWN = Words(
    "You are this bot's owner. /allow lets others in.", "你是这个机器人的主人。用 /allow 可以允许其他人使用。"
)
WHO = Words("You: {sender}\nRole: {role}\nThis chat: {chat}", "你：{sender}\n角色：{role}\n当前会话：{chat}")
MODEL = Words("Model: {model}", "模型：{model}")
CONTEXT = Words(
    "History in context: about {used:,} of {budget:,} tokens", "上下文中的历史：约 {used:,} / {budget:,} token"
)
IDLE = Words("Idle", "空闲")
BUSY = Words("Working on a turn, with {waiting} waiting", "正在处理，另有 {waiting} 条在排队")
UNDELIVERED = {
    "parked": Words(
        "⚠️ Messages held until their chat can be reached: {count} ({why})", "⚠️ 等待会话恢复的消息：{count} 条（{why}）"
    ),
    "failed": Words("⚠️ Messages that could not be delivered: {count} ({why})", "⚠️ 无法送达的消息：{count} 条（{why}）"),
}
PROBLEMS = Words(
    "⚠️ There is a problem with the model or the platform. An owner's /status, in private, has the details.",
    "⚠️ 模型或平台出现了问题。主人在私聊中发送 /status 可以查看详情。",
)
FEATURE_BROKE = Words("⚠️ {name} could not report its state.", "⚠️ {name} 无法报告状态。")


@command("start", Words("Say hello", "开始使用"))
async def start(ctx: Context, _: str) -> str:
    return ctx.say(WELCOME) + (f"\n\n{ctx.say(YOU_OWN)}" if ctx.role is Role.OWNER else "")


@command("help", Words("List the commands", "查看所有命令"))
async def help_(ctx: Context, _: str) -> str:
    usable = [known for known in ctx.host.commands if known.role <= ctx.role or known.role is Role.ADMIN]
    return "\n".join(f"{f'/{known.name} {known.usage}'.strip()} — {ctx.say(known.description)}" for known in usable)


@command("whoami", Words("Show your address and role", "查看你的地址和角色"))
async def whoami(ctx: Context, _: str) -> str:
    role = max(ctx.role, Role.ADMIN) if ctx.conversation.group and await ctx.host.is_admin(ctx) else ctx.role
    return ctx.say(WHO, sender=ctx.sender.address, role=ctx.say(ROLE_NAMES[role]), chat=ctx.conversation.address)


@command("status", Words("Show the model, the queue and anything wrong", "查看模型、队列和当前问题"))
async def status(ctx: Context, _: str) -> str:
    sees_all = ctx.role is Role.OWNER and not ctx.conversation.group
    busy = ctx.host.controller.running(ctx.conversation.id) is not None
    lines = await ctx.host.store.read(_conversation_lines, ctx, busy, sees_all)
    for feature in ctx.host.features:
        try:
            lines += await feature.status(ctx)
        except Exception:
            log.exception("The feature %s could not report its state.", feature.name)
            lines.append(ctx.say(FEATURE_BROKE, name=feature.name))
    if problems := ctx.host.problems():
        lines += [f"⚠️ {problem}" for problem in problems] if sees_all else [ctx.say(PROBLEMS)]
    return "\n".join(lines)


def _conversation_lines(tx: Tx, ctx: Context, busy: bool, sees_all: bool) -> list[str]:
    conversation_id = ctx.conversation.id
    used = estimate(archives.block(tx, conversation_id)) + sum(map(entry_tokens, projection.load(tx, conversation_id)))
    undelivered = outbox.undelivered(tx, None if sees_all else conversation_id)
    return [
        ctx.say(MODEL, model=ctx.model),
        ctx.say(CONTEXT, used=used, budget=ctx.budget),
        ctx.say(BUSY, waiting=inbox.count_waiting(tx, conversation_id)) if busy else ctx.say(IDLE),
        *(ctx.say(UNDELIVERED[state], count=count, why=why) for state, count, why in undelivered),
    ]


class About(Feature):
    def __init__(self, config: Config) -> None:
        super().__init__("about", commands=[start, help_, status, whoami])
        self._commands = ""

    async def prompt(self, ctx: Context) -> str:
        """Tell the model where it is and which commands exist. All chats of a kind get the same, and share a cache."""
        host, conversation = ctx.host, ctx.conversation
        adapter = host.adapter(conversation.adapter)
        kind, platform = "a group chat" if conversation.group else "a private chat", adapter and adapter.platform
        place = host.prompts.get("whereabouts.md", kind=kind, platform=platform or conversation.adapter)
        if adapter and (name := await adapter.bot_name()):
            place += f" {host.prompts.get('own-name.md', name=name)}"
        self._commands = self._commands or host.prompts.get("commands.md", commands=_for_the_model(host.commands))
        return f"{place} {self._commands}"


def _for_the_model(commands: Iterable[Command]) -> str:
    only = {Role.OWNER: " (owners)", Role.ADMIN: " (admins)"}
    return "; ".join(f"/{each.name} {each.description.en}{only.get(each.role, '')}" for each in commands)
