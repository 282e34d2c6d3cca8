"""Joins sub-agents to the bot. It comes before the features whose tools it wraps, so that its versions win."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from importlib.util import find_spec

from bot.core.chat import Conversation
from bot.core.config_agent import ToolReference
from bot.core.errors import ConfigError, Refused
from bot.core.extras import install_command
from bot.core.feature import Erasure, Feature, Hook, ToolUse
from bot.core.host import Context, Host
from bot.core.model import Request
from bot.core.secrets import require_secret
from bot.core.tool import Tool
from bot.features.subagents import foreground, tools
from bot.features.subagents.assembly import Assembly
from bot.features.subagents.background import KIND, Background
from bot.features.tasks import Tasks
from bot.store import tasks

DEMOTED = "The person who started this agent no longer has the rights that it was started with."


class SubAgents(Feature):
    def __init__(self) -> None:
        super().__init__("subagents", hooks=[Hook("pre_tool_use", _guard)])
        self._background = Background()
        self._tools: dict[ToolReference, Tool] = {}
        self.on_erasure: list[Callable[[Conversation], Awaitable[None]]] = []
        """For whoever serves an agent, and so holds a conversation's words outside the store."""

    async def start(self, host: Host) -> None:
        Tasks.of(host).manager.register(KIND, self._background)
        for agent in host.config.agents.values():
            for name in agent.system_prompt.files:
                host.prompts.get(name)  # a missing file should stop the start
            for reference in agent.tools or ():
                if reference.kind == "agent":
                    self._tools[reference] = _tool_for(host, reference)
        current = await host.store.read(tasks.current, host.clock.now_ms())
        self._orphans = [task for task in current if foreground.is_childs(task)]

    async def serve(self, host: Host) -> None:
        await asyncio.sleep(0)  # by when the manager has taken its tasks up again
        while self._orphans:
            task = self._orphans.pop()
            await foreground.end(host, task.conversation_id, task.id)

    async def stop(self, host: Host) -> None:
        await self._background.close()

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        if not erasure.expired:
            for erase in self.on_erasure:
                await erase(erasure.conversation)

    def offer(self, ctx: Context) -> Sequence[Tool]:
        if isinstance(ctx.child, Assembly):
            return ctx.child.own_tools
        own = [self._tools[each] for each in ctx.agent.tools or () if each.kind == "agent"]
        return [*own, *foreground.tools(ctx)] if ctx.child else own

    async def before_model(self, ctx: Context, request: Request) -> None:
        if ctx.child and await _is_demoted(ctx):
            raise Refused(DEMOTED)


async def _guard(ctx: Context, use: ToolUse) -> str | None:
    return DEMOTED if ctx.child and await _is_demoted(ctx) else None


async def _is_demoted(ctx: Context) -> bool:
    now = await ctx.host.context(ctx.conversation.id, ctx.sender)
    return now is None or now.role < ctx.role


def _tool_for(host: Host, reference: ToolReference) -> Tool:
    name, built_in = reference.name, {tool.name: tool for feature in host.features for tool in feature.tools}
    if name == "recall" and not reference.remote:
        return tools.orchestrating(built_in[name], host.prompts.get("agent-recall-description.md"))
    if name in built_in:
        raise ConfigError(f"The sub-agent {name!r} has the name of a tool. Rename it.")
    if reference.remote:
        if not find_spec("a2a"):
            raise ConfigError(f"The remote agent {name!r} needs the `a2a` extra. Run: {install_command('a2a')}")
        if reference.remote.token_env:
            require_secret(reference.remote.token_env, f"the token of the remote agent {name!r}")
    file = reference.description_file or f"agent-{name}-description.md"
    try:
        return tools.agent_tool(reference, reference.description or host.prompts.get(file))
    except ValueError as error:
        raise ConfigError(f"A sub-agent's tool bears its name, and {error}") from None
