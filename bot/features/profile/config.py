"""This feature's settings."""

from bot.kit.settings import (
    Duration,
    Section,
)


class ProfileConfig(Section, at="profile"):
    enabled: bool = True
    extract: bool = True
    quiet: Duration = 60
