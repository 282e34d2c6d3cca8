"""The model providers."""

from bot.llm.models import Models

__all__ = ["Models"]
