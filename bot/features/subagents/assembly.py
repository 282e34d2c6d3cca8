"""An isolated assembly: an agent that a feature puts together for itself."""

from collections.abc import Sequence

from bot import AgentConfig, Context, GateRule, Isolation, Level, Tool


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
    agent = AgentConfig.model_validate(
        {
            "tools": [tool.name for tool in tools],
            "memory": {"path": f"plugin:{plugin_id}/"},
            "max_tool_iterations": 10,
            "max_tokens": 16_000,
        }
    )
    given = [GateRule(tool=pattern, level=level) for pattern, level in (gate or {}).items()]
    # The feature chose these tools itself, so a pattern counts as naming each, and may lower its level.
    rules = tuple(
        GateRule(tool=tool.name, level=rule.level) for rule in given for tool in tools if rule.matches(tool.name)
    )
    return await ctx.host.run_agent(ctx, agent, request, system, isolation=Isolation(tools, rules))
