"""This feature's settings."""

from pydantic import NonNegativeInt, PositiveInt

from bot.kit.settings import (
    LocalPath,
    Section,
)


class ToolProperties(Section, at="agents.*.tools.properties"):
    workspace: LocalPath | None = None
    run_as_user: str | None = None
    run_as_group: str | None = None


class WorkspaceConfig(Section, at="agents.*.workspace"):
    enabled: bool = True
    quota_mb: PositiveInt = 1000
    guest_quota_mb: NonNegativeInt = 25
