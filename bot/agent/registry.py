"""The tools that exist, and those that a turn is offered."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.tool import Tool


class Registry:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self.disabled: set[str] = set()

    def check(self, config: Config) -> None:
        """Run once the features have started. A pattern may match nothing yet: some tools come and go."""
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
        """In a stable order, which keeps providers' caches warm. Of two with one name, the earlier feature's wins."""
        tools: dict[str, Tool] = {}
        for feature in self._features:
            for tool in feature.offer(ctx):
                tools.setdefault(tool.name, tool)
        return {name: tool for name, tool in sorted(tools.items()) if self._is_allowed(ctx, tool)}

    def _is_allowed(self, ctx: Context, tool: Tool) -> bool:
        listed = ctx.agent.tools
        is_listed = listed is None or any(fnmatchcase(tool.name, reference.name) for reference in listed)
        return is_listed and ctx.role >= tool.role and tool.name not in self.disabled
