"""The tools that exist, and those that a turn is offered."""

from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from bot.agent.toolbox import arranged
from bot.core.chat import Role
from bot.core.config import Config, ToolReference
from bot.core.errors import ConfigError
from bot.core.feature import Features
from bot.core.host import Context
from bot.core.tool import Tool


class _Basis(NamedTuple):
    """All that decides which tools a role is offered. Most turns have the same as the one before."""

    offers: list[tuple[Tool, ...]]
    listed: tuple[ToolReference, ...] | None
    disabled: frozenset[str]


class Registry:
    def __init__(self, features: Features) -> None:
        self._features = features
        self.disabled: set[str] = set()
        self._last: dict[Role, tuple[_Basis, dict[str, Tool]]] = {}

    def check(self, config: Config) -> None:
        """Raise `ConfigError` if two tools share a name, or an agent lists one that does not exist.

        Run once the features have started. A pattern may match nothing yet: some tools come and go.
        """
        check_descriptions(config)
        names = sorted(tool.name for feature in self._features for tool in feature.tools)
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ConfigError(f"Two tools are named {twice!r}. Rename one of them.")
        for agent_name, agent in config.agents.items():
            for listed in agent.tools or ():
                if listed.kind == "tool" and "*" not in listed.name and listed.name not in names:
                    raise ConfigError(
                        f"agents.{agent_name}.tools: there is no tool named {listed.name!r}. "
                        f"The tools are: {', '.join(names)}."
                    )

    def offered(self, ctx: Context) -> dict[str, Tool]:
        """The tools that this turn may use, by name.

        In a stable order, which keeps providers' caches warm. Of two with one name, the earlier feature's wins.
        """
        offers = [ctx.isolation.tools] if ctx.isolation else [feature.offer(ctx) for feature in self._features]
        basis = _Basis([tuple(offer) for offer in offers], ctx.agent.tools, frozenset(self.disabled))
        if not (last := self._last.get(ctx.role)) or last[0] != basis:
            last = self._last[ctx.role] = basis, self._arranged(ctx, basis.offers)
        return dict(last[1])

    def _arranged(self, ctx: Context, offers: list[tuple[Tool, ...]]) -> dict[str, Tool]:
        seen: dict[str, Tool] = {}
        by_feature = [
            [tool for tool in offer if tool.name not in seen and seen.setdefault(tool.name, tool)] for offer in offers
        ]
        allowed = [[described(tool, ctx) for tool in tools if self._is_allowed(ctx, tool)] for tools in by_feature]
        return arranged(ctx, allowed)

    async def needed(self, ctx: Context) -> list[str]:
        """The on-demand tools that features say the model has a use for just now."""
        return [name for feature in self._features.defining("needed_tools") for name in await feature.needed_tools(ctx)]

    def _is_allowed(self, ctx: Context, tool: Tool) -> bool:
        listed = ctx.agent.tools
        is_listed = listed is None or any(fnmatchcase(tool.name, reference.name) for reference in listed)
        return is_listed and ctx.role >= tool.role and tool.name not in self.disabled


def described(tool: Tool, ctx: Context) -> Tool:
    """The tool as the running agent's list describes it. An entry with its very name wins over a pattern."""
    entries = [entry for entry in ctx.agent.tools or () if fnmatchcase(tool.name, entry.name)]
    if any(entry.kind == "agent" for entry in entries):  # a sub-agent's tool is made with its description
        return tool
    for entry in sorted(entries, key=lambda entry: entry.name != tool.name):
        if text := entry.description or (entry.description_file and ctx.host.prompts.get(entry.description_file)):
            return replace(tool, spec=replace(tool.spec, description=text))
    return tool


def description_files(config: Config) -> list[str]:
    """The files that descriptions are read from, those of sub-agents included."""
    entries = [entry for agent in config.agents.values() for entry in agent.tools or ()]
    return [entry.description_file for entry in entries if entry.description_file and not entry.description]


def check_descriptions(config: Config) -> None:
    """Raise `ConfigError` if such a file cannot be read, which should stop the start and not the first turn."""
    prompts = config.prompts()
    for name in description_files(config):
        prompts.read(name)
