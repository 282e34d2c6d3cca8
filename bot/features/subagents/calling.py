"""Calls a sub-agent, here or remote, and shows it the events that its caller chooses."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module

from bot import AgentConfig, Context, GateRule, Host, Isolation, Json, Level, Message, Tool, ToolError
from bot.features.subagents.config import AgentCall, SubAgentConfig
from bot.kit.history import original, readable
from bot.kit.links import given_by
from bot.kit.secrets import redact
from bot.kit.text import clip, format_key, parse_key

DEFAULT_EVENTS, MAX_EVENTS = 5, 20
MAX_CHARACTERS = 8000


@dataclass(frozen=True, slots=True)
class Round:
    """A sub-agent's answer to one message."""

    text: str
    state: Json
    """What a follow-up needs."""
    outside: bool = False
    addresses: tuple[str, ...] = ()


async def call(ctx: Context, reference: AgentCall, message: str, keys: list[str], state: Json) -> Round:
    """Send the agent one message, with the events that `keys` name. `state` is from its last round, if any."""
    shown = await _external_context(ctx, keys)
    if reference.remote:
        # The SDK takes half a second to import, which other conversations should not wait for.
        remote = await asyncio.to_thread(import_module, "bot.features.subagents.remote")
        text, state = await remote.ask(ctx.host.clock, reference.remote, message, shown, state)
        labelled = ctx.host.prompts.get("agent-remote.md", name=reference.name, reply=text)
        return Round(labelled, state, outside=True, addresses=given_by(text, [message, shown]))
    agent, rounds = ctx.host.config.agents[reference.name], state.get("rounds", [])
    history = [Message("user", as_context(ctx.host, shown))] if shown else []
    for request, result in rounds:
        history += [Message("user", request), Message("assistant", result)]
    text = await run(ctx, agent, message, history)
    kept = SubAgentConfig.of(agent).resume_context_rounds
    return Round(text, {"rounds": [*rounds, [message, text]][-kept:] if kept else []})


def as_context(host: Host, shown: object) -> str:
    """The message that shows a sub-agent its caller's events."""
    return host.prompts.get("agent-context.md", events=json.dumps({"external_context": shown}, ensure_ascii=False))


async def run(ctx: Context, agent: AgentConfig, message: str, history: Sequence[Message] = ()) -> str:
    """Run one turn of a local agent. It gets only the features' `child_prompt`, and so not the person's profile."""
    host, as_child = ctx.host, replace(ctx, child=agent)
    sections = [host.prompts.get(name) for name in (*agent.system_prompt.files, "agent-child.md")]
    sections += [await feature.child_prompt(as_child) for feature in host.features]
    return await host.run_agent(ctx, agent, message, redact("\n\n".join(filter(None, sections))), history)


async def choose_events(ctx: Context, given: list[str] | None) -> list[str]:
    """The keys of the events to show a sub-agent: those given, or else the last few."""
    if given is None:
        if ctx.child:  # the context is the entry agent's
            return []
        entries = await ctx.host.store.read(lambda tx: tx.history(ctx.conversation.id).context())
        keys = [format_key(entry.key) for entry in entries]
        return [key for key in keys if not ctx.id.startswith(f"{key}-")][-DEFAULT_EVENTS:]  # without this very call
    if len(given) > MAX_EVENTS:
        raise ToolError(f"Give at most {MAX_EVENTS} event_keys.")
    found = await readable(ctx, given)
    if missing := [clip(key, 40) for key in given if parse_key(key) not in found]:
        raise ToolError(f"No event here has the key {', '.join(missing)}. Copy keys from headings or from recall.")
    return list(map(format_key, sorted(found)))


async def _external_context(ctx: Context, keys: list[str]) -> list[Json]:
    """The events as a sub-agent is shown them. Only their keys are stored, as sources of the turn."""
    found = await readable(ctx, keys) if keys else {}
    if (turn := ctx.turn) and (earlier := [key for key in found if key < turn]):
        await ctx.host.store.write(lambda tx: tx.history(ctx.conversation.id).add_sources(turn, earlier))
    return [
        {
            "event_key": format_key(key),
            "event_type": event.type.value,
            "event_summary": clip(original(event), MAX_CHARACTERS // len(found)),
        }
        for key, event in sorted(found.items())
    ]


async def run_isolated(
    ctx: Context,
    plugin_id: str,
    request: str,
    *,
    system: str,
    tools: Sequence[Tool] = (),
    gate: dict[str, Level] | None = None,
) -> str:
    """Run one turn on the conversation's model, with none of the bot's prompts, history, tools or Gate rules.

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
