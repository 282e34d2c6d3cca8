"""This feature's settings."""

from typing import Annotated

from pydantic import BeforeValidator

from bot.kit.settings import (
    Name,
    Section,
)


class RecallConfig(Section, at="recall"):
    embeddings: Annotated[str, BeforeValidator(lambda value: "off" if value is False else value)] = "auto"
    provider: Name | None = None
    """Who serves the `embeddings` model. With none, it runs on this machine."""
