"""The settings for photos and voice notes."""

from typing import Annotated

from pydantic import BeforeValidator

from bot.kit.settings import Name, OneOrMany, Section


class MediaConfig(Section, at="media"):
    text_only_models: Annotated[tuple[str, ...], OneOrMany] = ()
    transcription: Annotated[str, BeforeValidator(lambda value: "off" if value is False else value)] = "auto"
    provider: Name | None = None
    """Who serves the `transcription` model. With none, it runs on this machine."""
