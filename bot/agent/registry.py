"""The tools that exist, and those that a turn is offered."""

from collections.abc import Iterable, Sequence

from bot.core.config import ToolReference
from bot.core.errors import ConfigError
from bot.core.host import Context
from bot.core.tool import Tool


class Registry:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools: dict[str, Tool] = {}
        self._disabled: set[str] = set()
        for tool in sorted(tools, key=lambda tool: tool.name):  # a stable order keeps providers' caches warm
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise ConfigError(f"Two tools are named {tool.name!r}. Rename one of them.")

    def enable(self, name: str, enabled: bool = True) -> None:
        if name not in self._tools:
            raise ConfigError(f"There is no tool named {name!r}. The tools are: {', '.join(self._tools) or 'none'}.")
        (self._disabled.discard if enabled else self._disabled.add)(name)

    def restrict(self, references: Sequence[ToolReference]) -> None:
        """Leave only these enabled."""
        self._disabled = set(self._tools)
        for reference in references:
            self.enable(reference.name)

    def offered(self, ctx: Context) -> dict[str, Tool]:
        return {
            name: tool for name, tool in self._tools.items() if name not in self._disabled and ctx.role >= tool.role
        }
