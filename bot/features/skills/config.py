"""This feature's settings."""

from bot.kit.settings import Selection


class SkillsPolicy(Selection, at="agents.*.skills"):
    """Which skills an agent may use."""
