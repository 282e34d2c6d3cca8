"""Skills: instructions in Markdown, listed in the prompt and read on demand."""

from bot.features.skills.feature import Skills

__all__ = ["Skills"]
