"""The feature's name, which owns its stored values, and its settings."""

from bot.kit.settings import Selection

NAME = "skills"


class SkillsPolicy(Selection, at="agents.*.skills"):
    """Which skills an agent may use."""
