"""Agents as tools: declared in the configuration, bundled, or reached over A2A."""

from collections.abc import Iterable, Sequence
from importlib.util import find_spec

from bot import (
    AgentConfig,
    Config,
    ConfigError,
    Context,
    Feature,
    Finding,
    Hook,
    Host,
    Message,
    Refused,
    Request,
    Tool,
    ToolUse,
)
from bot.features.recall import Recall
from bot.features.subagents import calling, tools
from bot.features.subagents.calling import as_context, run_isolated
from bot.features.subagents.config import AgentCall, SubAgentConfig, WithSubAgents, calls_of
from bot.features.subagents.tools import KIND, AgentRunner
from bot.features.tasks import Tasks
from bot.kit.extras import install_command
from bot.kit.secrets import require_secret, unset_secret

__all__ = ["SubAgentConfig", "SubAgents", "as_context", "run_isolated"]

DEMOTED = "The person who started this agent no longer has the rights that it was started with."


class SubAgents(Feature):
    """Offers sub-agents as tools. It is listed before `Recall`, whose tool it wraps, so that its version wins."""

    config_sections = (WithSubAgents, SubAgentConfig, AgentCall)
    requires = (Recall, Tasks)

    def __init__(self, config: Config) -> None:
        super().__init__("subagents", hooks=[Hook("pre_tool_use", _guard)])
        self._runner = AgentRunner()
        self._tools: dict[AgentCall, Tool] = {}

    async def run(self, ctx: Context, agent: AgentConfig, message: str, history: Sequence[Message] = ()) -> str:
        """Run one turn of `agent` as a child of this context, and return its answer, which is not sent."""
        return await calling.run(ctx, agent, message, history)

    async def start(self, host: Host) -> None:
        host.feature(Tasks).manager.register(KIND, self._runner)
        for agent in host.config.agents.values():
            for name in agent.system_prompt.files:
                host.prompts.get(name)  # a missing file should stop the start
            for reference in calls_of(agent):
                self._tools[reference] = _tool_for(host, reference)

    async def stop(self, host: Host) -> None:
        await self._runner.close()

    def offer(self, ctx: Context) -> Sequence[Tool]:
        return [self._tools[each] for each in calls_of(ctx.agent)]

    async def before_model(self, ctx: Context, request: Request) -> None:
        if ctx.child and await _is_demoted(ctx):
            raise Refused(DEMOTED)

    def check(self, config: Config) -> Iterable[Finding]:
        for agent in config.agents.values():
            for call in calls_of(agent):
                if call.remote and (why := unset_secret(call.remote.token_env, config.folder)):
                    yield Finding("keys", "FAIL", why)

    def tool_names(self, config: Config) -> Iterable[str]:
        return {call.name for agent in config.agents.values() for call in calls_of(agent)} - {"recall"}  # it wraps that


async def _guard(ctx: Context, use: ToolUse) -> str | None:
    return DEMOTED if ctx.child and await _is_demoted(ctx) else None


async def _is_demoted(ctx: Context) -> bool:
    now = await ctx.host.context(ctx.conversation.id, ctx.sender)
    return now is None or now.role < ctx.role


def _tool_for(host: Host, reference: AgentCall) -> Tool:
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
