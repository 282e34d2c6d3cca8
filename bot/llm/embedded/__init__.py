"""A small model that runs on this machine, so that the first run needs no key."""

from bot.llm.embedded.provider import EmbeddedProvider
from bot.llm.embedded.server import DEFAULT_MODEL

__all__ = ["DEFAULT_MODEL", "EmbeddedProvider"]
