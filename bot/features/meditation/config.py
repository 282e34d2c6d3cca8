"""How often an agent meditates, and what a meditation may spend and use."""

from typing import Annotated

from pydantic import PositiveInt

from bot.kit.settings import Duration, OneOrMany, Section


class MeditationConfig(Section, at="agents.*.meditation"):
    enabled: bool = True
    interval: Duration = 1800
    min_gap: Duration = 7200
    prompt_file: str = "meditation.md"
    max_steps: PositiveInt = 4
    max_tokens: PositiveInt = 60_000
    """Spent over all its steps, unlike an agent's `max_tokens`."""
    allow_tools: Annotated[tuple[str, ...], OneOrMany] = ("draft_skill",)
    """Tools that it may use although they write."""
