"""Skills: instructions in Markdown, listed in the prompt and read on demand."""

from bot.core.config import Config
from bot.features.skills.feature import Skills

__all__ = ["Skills", "create"]


def create(config: Config) -> Skills:
    return Skills(config)
