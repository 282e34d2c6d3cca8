"""Serves agents over A2A. The SDK is imported only if one is to be served."""

import re
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from bot import Config, ConfigError, Context, Erasure, ExportFile, Finding, Host, Refused, Responder
from bot.features.a2a import rounds
from bot.features.a2a.config import ServingConfig, served_agents
from bot.features.subagents import SubAgentConfig, SubAgents
from bot.kit.extras import install_command

if TYPE_CHECKING:
    from fastapi import APIRouter

    from bot.features.a2a.executor import RecentTasks


class A2AServer(Responder):
    """Serves the agents that have an `a2a` key, and answers the turns of those that are not the entry agent."""

    config_sections = (ServingConfig,)
    migrations = (rounds.take_over,)
    requires = (SubAgents,)

    def __init__(self, config: Config) -> None:
        super().__init__("a2a")
        self._config = config
        self._task_stores: list[RecentTasks] = []

    def takes_turn(self, ctx: Context) -> bool:
        return _agent_name(ctx) is not None

    async def answer(self, ctx: Context) -> str:
        if not (agent := self._config.agents.get(name := _agent_name(ctx) or "")):
            raise Refused(f"There is no longer an agent named {name}. Send the message to another.", quiet=True)
        history = await ctx.host.store.write(rounds.begin, ctx, SubAgentConfig.of(agent).resume_context_rounds)
        message = "\n\n".join(item.text for item in ctx.inputs)
        return await ctx.host.feature(SubAgents).run(ctx, agent, message, history)

    async def after_turn(self, ctx: Context) -> None:
        agent = self._config.agents.get(_agent_name(ctx) or "")
        limit = SubAgentConfig.of(agent).resume_context_rounds if agent else 0
        await ctx.host.store.write(rounds.collect, ctx.conversation.id, limit)

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        """Drop the conversation's recent tasks, which hold its words in memory."""
        if self._task_stores and not erasure.expired:
            addresses = await host.store.read(lambda tx: tx.aliases(erasure.conversation.address))
            for tasks in self._task_stores:
                await tasks.erase(addresses)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """Give nothing: its state is only the keys of events that the history has."""
        return ()

    def check(self, config: Config) -> Iterable[Finding]:
        if served_agents(config) and (why := _missing_sdk()):
            yield Finding("extras", "FAIL", why)

    def routes(self) -> "APIRouter | None":
        if not (served := served_agents(self._config)):
            return None
        if why := _missing_sdk():
            raise ConfigError(why)
        if unfit := next((name for name in served if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)), None):
            raise ConfigError(f"The served agent {unfit!r} is named in a URL. Use 1 to 64 letters, digits, _ or -.")
        from bot.features.a2a.executor import Executor
        from bot.features.a2a.routes import router_for

        executors = [Executor(name, settings, name == self._config.entry) for name, settings in served.items()]
        self._task_stores += [executor.tasks for executor in executors]
        return router_for(executors)


def _agent_name(ctx: Context) -> str | None:
    """The served sub-agent that the turn's input was sent to."""
    return next((str(item.metadata[rounds.AGENT]) for item in ctx.inputs if rounds.is_served(item)), None)


def _missing_sdk() -> str | None:
    return None if find_spec("a2a") else f"Serving an agent needs the `a2a` extra. Run: {install_command('a2a')}"
