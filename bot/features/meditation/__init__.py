"""Meditation: a silent turn, once a conversation has gone quiet, whose lessons outlast the other cards."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from bot import (
    Config,
    ConfigError,
    Context,
    Erasure,
    Event,
    Finding,
    Hook,
    Host,
    ModelCall,
    Refused,
    Request,
    ToolUse,
    Tx,
)
from bot.builtin.search import Search, ShapesSearch
from bot.features.meditation import store
from bot.features.meditation.config import MeditationConfig
from bot.features.meditation.heartbeat import NOTHING, Heartbeat
from bot.features.meditation.store import SOURCE, TurnEnded
from bot.features.tasks import Tasks
from bot.kit.tokens import usage_of


@dataclass(slots=True)
class _Spent:
    steps: int = 0
    tokens: int = 0


class Meditation(ShapesSearch):
    """Starts meditations, and keeps each within its limits and to the tools that it may use."""

    config_sections = (MeditationConfig,)
    migrations = store.MIGRATIONS
    requires = (Search, Tasks)

    def __init__(self, config: Config) -> None:
        super().__init__("meditation", hooks=[Hook("pre_tool_use", self._guard)])
        self._config = MeditationConfig.of(config.entry_agent)
        self._spent: dict[int, _Spent] = {}

    async def start(self, host: Host) -> None:
        self._heartbeat = Heartbeat(host)
        if self._config.enabled:
            host.prompts.read(self._config.prompt_file)  # a missing file should stop the start

    async def serve(self, host: Host) -> None:
        if self._config.enabled:
            await self._heartbeat.serve()

    async def stop(self, host: Host) -> None:
        await self._heartbeat.ended_turns.flush()

    async def before_model(self, ctx: Context, request: Request) -> None:
        if _is_meditating(ctx):
            spent = self._spent.setdefault(ctx.conversation.id, _Spent())
            if spent.steps >= self._config.max_steps or spent.tokens >= self._config.max_tokens:
                raise Refused("The meditation reached its limit.", quiet=True)
            spent.steps += 1

    async def after_model(self, ctx: Context, call: ModelCall) -> None:
        if _is_meditating(ctx) and call.completion and (spent := self._spent.get(ctx.conversation.id)):
            used = usage_of(call.request, call.completion)
            spent.tokens += used.prompt_tokens + used.completion_tokens

    async def after_turn(self, ctx: Context) -> None:
        conversation_id = ctx.conversation.id
        if _is_meditating(ctx):
            self._spent.pop(conversation_id, None)
            await ctx.host.store.write(_drop_if_fruitless, conversation_id, ctx.turn)
        elif self._config.enabled:
            by_person = ctx.inputs[0].source == "user"
            self._heartbeat.ended_turns.add(TurnEnded(conversation_id, ctx.host.clock.now_ms(), by_person))

    def is_routine(self, event: Event) -> bool:
        """Whether it is the standing prompt, or an answer with no lesson in it."""
        if event.starred:
            return re.findall(r"\w+", event.content.upper()) == [NOTHING]
        return event.source == SOURCE

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        if erasure.everything:
            store.clear(tx, erasure.conversation.id)

    def check(self, config: Config) -> Iterable[Finding]:
        if self._config.enabled:
            try:
                config.prompts().read(self._config.prompt_file)
            except ConfigError as error:
                yield Finding("prompts", "FAIL", str(error))

    async def _guard(self, ctx: Context, use: ToolUse) -> str | None:
        if not _is_meditating(ctx) or any(fnmatchcase(use.name, allowed) for allowed in self._config.allow_tools):
            return None
        tool = ctx.host.tools(ctx).get(use.name)
        return None if tool and tool.read_only else "a meditation may not use this tool. Put the lesson in your answer."


def _is_meditating(ctx: Context) -> bool:
    return bool(ctx.inputs) and ctx.inputs[0].source == SOURCE


def _drop_if_fruitless(tx: Tx, conversation_id: int, turn: int | None) -> None:
    """Hide a meditation that found nothing, so that it takes no room and never becomes a card."""
    history = tx.history(conversation_id)
    own = [entry for entry in history.context() if entry.turn == turn]
    if own and own[-1].message.text.strip(" .。!*`\"'").upper() == NOTHING:
        history.hide(entry.key for entry in own)
