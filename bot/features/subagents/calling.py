"""One round with a sub-agent, here or remote."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module

from bot import AgentConfig, Context, Host, Json, Message
from bot.features.subagents import handover
from bot.features.subagents.config import AgentCall, SubAgentConfig
from bot.kit.links import given_by
from bot.kit.secrets import redact


@dataclass(frozen=True, slots=True)
class Round:
    text: str
    state: Json
    """What a follow-up needs."""
    outside: bool = False
    addresses: tuple[str, ...] = ()


async def call(ctx: Context, reference: AgentCall, message: str, keys: list[str], state: Json) -> Round:
    shown = await handover.external_context(ctx, keys)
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
    return host.prompts.get("agent-context.md", events=json.dumps({"external_context": shown}, ensure_ascii=False))


async def run(ctx: Context, agent: AgentConfig, message: str, history: Sequence[Message] = ()) -> str:
    """Of the features' sections it gets only the skills' index: the person's profile is not its business."""
    host, as_child = ctx.host, replace(ctx, child=agent)
    sections = [host.prompts.get(name) for name in (*agent.system_prompt.files, "agent-child.md")]
    if agent.lists("run_skill"):
        sections += [await feature.prompt(as_child) for feature in host.features if feature.name == "skills"]
    return await host.run_agent(ctx, agent, message, redact("\n\n".join(filter(None, sections))), history)
