"""Which of a turn's tools the model is sent. Every one can be called, whether or not its schema is sent.

A short list costs less, and a small model chooses better from it. The model loads the rest with `more_tools`.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from bot.core.errors import ToolError
from bot.core.host import Context
from bot.core.model import Json, ToolSpec
from bot.core.tool import Result, Tool
from bot.kit.text import clip

LOADER = "more_tools"
MAX_AT_FIRST = 20
MAX_LOADED = 40  # with those sent at first, far below the 128 tools that OpenAI takes
MAX_FOUND = 8
LONGEST_LISTING = 1500
_LOADER_PARAMETERS = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "Their names, or a few words on what you need"}},
    "required": ["query"],
}


def arranged(ctx: Context, by_feature: Sequence[Sequence[Tool]]) -> dict[str, Tool]:
    """The tools by name, in a stable order, with the loader if anything is held back."""
    tools = {tool.name: tool for group in by_feature for tool in group}
    if ctx.agent.tools is not None and len(tools) <= MAX_AT_FIRST:  # the owner or a skill has chosen these few
        return {name: replace(tool, on_demand=False, advanced=()) for name, tool in sorted(tools.items())}
    # The features with the most tools give way first, and of equals the later.
    groups = sorted(([tool for tool in group if not tool.on_demand] for group in by_feature), key=len)
    while sum(map(len, groups)) > MAX_AT_FIRST:
        tools |= {tool.name: replace(tool, on_demand=True) for tool in groups.pop()}
    tools = dict(sorted(tools.items()))
    if any(tool.on_demand or tool.advanced for tool in tools.values()):
        tools.setdefault(LOADER, _loader(ctx, dict(tools)))
    return tools


def schemas(tools: Mapping[str, Tool], loaded: Sequence[str]) -> list[ToolSpec]:
    """What a request carries. `loaded` names, oldest first, the tools that have been asked for or needed."""
    whole = {*list(dict.fromkeys(name for name in reversed(loaded) if name in tools))[:MAX_LOADED]}
    usual = [tool.spec if name in whole else _brief(tool) for name, tool in tools.items() if not tool.on_demand]
    return [*usual, *(tool.spec for name, tool in tools.items() if tool.on_demand and name in whole)]


def _brief(tool: Tool) -> ToolSpec:
    if not tool.advanced:
        return tool.spec
    if not (brief := tool._brief):
        parameters = tool.spec.parameters
        properties = {name: shape for name, shape in parameters["properties"].items() if name not in tool.advanced}
        brief = replace(tool.spec, parameters=parameters | {"properties": properties})
        object.__setattr__(tool, "_brief", brief)  # every step of every turn sends it
    return brief


def _loader(ctx: Context, tools: Mapping[str, Tool]) -> Tool:
    held = ", ".join(name for name, tool in tools.items() if tool.on_demand)
    description = ctx.host.prompts.get("more-tools.md", names=clip(held, LONGEST_LISTING) or "none")
    return Tool(ToolSpec(LOADER, description, _LOADER_PARAMETERS), partial(_load, tools), read_only=True)


async def _load(tools: Mapping[str, Tool], ctx: Context, arguments: Json) -> Result:
    words = set(re.findall(r"[\w-]+", str(arguments.get("query", "")).casefold()))
    found = [name for name in tools if name.casefold() in words] or _matching(tools, words)
    if not found:
        raise ToolError("No tool matches. Give a tool's name as query, or other words.")
    lines = [f"- {name}: {clip(tools[name].spec.description, 120)}" for name in found[:MAX_LOADED]]
    return Result("\n".join(["Loaded, with every option. Call them now:", *lines]), tools=tuple(found[:MAX_LOADED]))


def _matching(tools: Mapping[str, Tool], words: Collection[str]) -> list[str]:
    def score(tool: Tool) -> int:
        name, about = tool.name.casefold(), f"{tool.spec.description} {' '.join(tool.advanced)}".casefold()
        return sum(2 * (word in name) + (word in about) for word in words if len(word) > 2 or not word.isascii())

    scores = {name: score(tool) for name, tool in tools.items() if tool.on_demand or tool.advanced}
    return sorted((name for name in scores if scores[name]), key=lambda name: -scores[name])[:MAX_FOUND]
