"""This feature's settings."""

from bot.kit.settings import LocalPath, Section


class TrajectoriesConfig(Section):
    trajectory_dump: bool = False
    trajectory_dir: LocalPath | None = None
