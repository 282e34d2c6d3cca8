"""What every kind of model server is reduced to."""

from typing import Protocol

from bot.core.model import Completion, Request
from bot.core.stream import Emit


class Provider(Protocol):
    async def complete(self, model: str, request: Request, emit: Emit) -> Completion:
        """One attempt, which raises `ModelError` if it fails."""

    async def close(self) -> None: ...
