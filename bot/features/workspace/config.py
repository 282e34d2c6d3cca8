"""Where workspaces are, whom they are shared with, and how much they may hold."""

from typing import Self

from pydantic import NonNegativeInt, PositiveInt

from bot import Config
from bot.kit.settings import LocalPath, Section


class ToolProperties(Section, at="agents.*.tools.properties"):
    workspace: LocalPath | None = None
    run_as_user: str | None = None
    run_as_group: str | None = None

    @classmethod
    def of_exec(cls, config: Config) -> Self:
        """The properties of the entry agent's `exec` tool, which hold for the whole bot."""
        return next((cls.of(tool) for tool in config.entry_agent.tools or () if tool.name == "exec"), cls())


class WorkspaceConfig(Section, at="agents.*.workspace"):
    enabled: bool = True
    quota_mb: PositiveInt = 1000
    guest_quota_mb: NonNegativeInt = 25
