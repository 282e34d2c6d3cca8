"""An isolated assembly: an agent that a feature puts together for itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from pydantic import InstanceOf

from bot.agent.gate import matches
from bot.core.config import GateRule, Level
from bot.core.config_agent import AgentConfig
from bot.core.host import Context, Host
from bot.core.tool import Tool


class Assembly(AgentConfig):
    own_tools: tuple[InstanceOf[Tool], ...] = ()


class _WithOwnGate:
    """The host, but for its Gate rules."""

    def __init__(self, host: Host, rules: tuple[GateRule, ...]) -> None:
        self._host, self.config = host, host.config.model_copy(update={"gate": rules})

    def __getattr__(self, name: str) -> object:
        return getattr(self._host, name)


async def run_isolated(
    ctx: Context,
    plugin_id: str,
    request: str,
    *,
    system: str,
    tools: Sequence[Tool] = (),
    gate: dict[str, Level] | None = None,
) -> str:
    """One turn on the conversation's model, with none of the bot's prompts, history, tools or Gate rules.

    `gate` maps names or patterns to levels. Its events are stored in the namespace `plugin:<plugin_id>/`.
    """
    agent = Assembly.model_validate(
        {
            "own_tools": tools,
            "tools": [tool.name for tool in tools],
            "memory": {"path": f"plugin:{plugin_id}/"},
            "max_tool_iterations": 10,
            "max_tokens": 16_000,
        }
    )
    given = [GateRule(tool=pattern, level=level) for pattern, level in (gate or {}).items()]
    # The feature chose these tools itself, so a pattern counts as naming each, and may lower its level.
    rules = tuple(
        GateRule(tool=tool.name, level=rule.level) for rule in given for tool in tools if matches(rule, tool.name)
    )
    host = cast(Host, _WithOwnGate(ctx.host, rules))
    return await host.run_agent(replace(ctx, host=host), agent, request, system)
