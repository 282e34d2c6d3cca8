"""Runs chat commands, in order within a conversation and never behind its turn."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress

from bot.core.chat import Outgoing, Role
from bot.core.command import ROLE_NAMES, Command
from bot.core.errors import CardloopError, ConfigError, Refused, StoreError
from bot.core.host import Context, Host
from bot.core.storage import Tx
from bot.core.words import Words
from bot.kit.background import is_cancelled
from bot.kit.text import nearest, parse_command
from bot.runtime.loop import MAX_ATTEMPTS
from bot.runtime.workers import Later, Workers
from bot.store import conversations, inbox, outbox, people
from bot.store.access import Access

log = logging.getLogger(__name__)

UNKNOWN = Words("There is no /{name}. /help lists the commands.", "没有 /{name} 这个命令。/help 可以查看所有命令。")
MISSPELT = Words("There is no /{name}. Did you mean /{guess}?", "没有 /{name} 这个命令。你是想用 /{guess} 吗？")
NOT_YOURS = Words("/{name} needs the role of {role}.", "/{name} 需要{role}权限。")
BROKE = Words("/{name} failed. The bot's log has the details.", "/{name} 执行失败，详情见机器人的日志。")
SET_ASIDE = Words(
    "⚠️ I was cut off {attempts} times during /{name} and have set it aside. It may be only partly done.",
    "⚠️ 执行 /{name} 时我连续 {attempts} 次被中断，已先搁置。它可能只完成了一部分。",
)


def index_commands(commands: Iterable[Command]) -> dict[str, Command]:
    """By name and by alias."""
    index: dict[str, Command] = {}
    for command in commands:
        for name in (command.name, *command.aliases):
            if index.setdefault(name, command) is not command:
                raise ConfigError(f"Two commands are named /{name}. Rename one of them.")
    return index


class Commands:
    def __init__(self, host: Host, access: Access, index: dict[str, Command]) -> None:
        self._host, self._access, self._index = host, access, index
        self.workers = Workers(self._run_next, host.clock)
        host.store.subscribe(inbox.COMMANDS, self.workers.wake)

    async def _run_next(self, conversation_id: int) -> Later:
        if not (found := await self._host.store.read(self._next, conversation_id)):
            return None
        row_id, ctx = found
        reply = await self._attempt(row_id, ctx) if ctx else None
        if ctx and reply and ctx.inputs[0].answer == "none" and not reply.failed:  # nobody typed it
            reply = None
        await self._host.store.persist(_finish, conversation_id, row_id, reply)
        return 0

    def _next(self, tx: Tx, conversation_id: int) -> tuple[int, Context | None] | None:
        """The oldest command, with no context if its sender has been shut out since."""
        if not (found := inbox.next_command(tx, conversation_id)):
            return None
        (row_id, typed), conversation = found, conversations.get(tx, conversation_id)
        roles = self._access.role(tx, typed.sender, conversation.group), self._access.personal_role(tx, typed.sender)
        if (role := next((role for role in roles if role is not None), None)) is None:
            return row_id, None
        zone = people.zone_in(tx, conversation, typed.sender.address, self._host.config.zone)
        role = min(role, typed.role)
        return row_id, Context(self._host, conversation, typed.sender, role, zone, (typed,), id=f"command-{row_id}")

    async def _attempt(self, row_id: int, ctx: Context) -> Outgoing:
        """Run the command, unless it has killed the process too often. That is why attempts are counted first."""
        store = self._host.store
        if await store.persist(inbox.count_attempt, row_id) > MAX_ATTEMPTS:
            name, _ = parse_command(ctx.inputs[0].text) or ("", "")
            log.error("/%s was set aside: the process died %d times while it ran.", name, MAX_ATTEMPTS)
            text = ctx.say(SET_ASIDE, name=name, attempts=MAX_ATTEMPTS)
            return Outgoing(text=text, reply_to=ctx.inputs[0].message_id, failed=True)
        try:
            return await self._reply(ctx)
        except asyncio.CancelledError:
            with suppress(StoreError):  # The bot is stopping, which is not held against the command.
                await store.write(inbox.count_attempt, row_id, -1)
            raise

    async def _reply(self, ctx: Context) -> Outgoing:
        name, arguments = parse_command(ctx.inputs[0].text) or ("", "")
        try:
            reply = await self._dispatch(ctx, name, arguments)
        except CardloopError as refusal:
            reply = Outgoing(text=str(refusal), failed=True)
        except (Exception, asyncio.CancelledError):  # the latter also leaks from awaiting something cancelled
            if is_cancelled():
                raise
            log.exception("/%s failed.", name)
            reply = Outgoing(text=ctx.say(BROKE, name=name), failed=True)
        reply = reply if isinstance(reply, Outgoing) else Outgoing(text=reply or "✓")
        return reply.model_copy(update={"reply_to": ctx.inputs[0].message_id, "origin": reply.origin or ctx.origin})

    async def _dispatch(self, ctx: Context, name: str, arguments: str) -> str | Outgoing:
        if not (command := self._index.get(name)):
            usable = [known for known, command in self._index.items() if ctx.role >= command.role]
            guess = nearest(name, usable, cutoff=0.65)
            raise Refused(ctx.say(MISSPELT if guess else UNKNOWN, name=name, guess=guess))
        if command.role is Role.ADMIN:
            await ctx.require_admin()
        elif ctx.role < command.role:
            raise Refused(ctx.say(NOT_YOURS, name=name, role=ctx.say(ROLE_NAMES[command.role])))
        return await command.run(ctx, arguments)


def _finish(tx: Tx, conversation_id: int, row_id: int, reply: Outgoing | None) -> None:
    inbox.remove(tx, [row_id])
    if reply:
        outbox.add(tx, conversation_id, reply)
    if inbox.count_waiting(tx, conversation_id):  # those that came after the command have waited for it
        inbox.announce_inputs(tx, conversation_id)
