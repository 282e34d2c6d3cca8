"""What every kind of model server is reduced to."""

from typing import Protocol

from bot.core.model import Completion, Request
from bot.kit.stream import Emit
from bot.llm.service import Service


class Provider(Protocol):
    async def complete(self, model: str, request: Request, emit: Emit) -> Completion:
        """One attempt, which raises `ModelError` if it fails."""

    async def close(self) -> None: ...


def open_provider(service: Service) -> Provider:
    """Make the client for the protocol that the service speaks."""
    from bot.llm.anthropic import AnthropicProvider
    from bot.llm.either_api import EitherApi
    from bot.llm.replay import WithoutStaleReasoning

    client = AnthropicProvider(service) if service.preset.protocol == "anthropic" else EitherApi(service)
    return WithoutStaleReasoning(client, service)
