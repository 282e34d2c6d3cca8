"""Hands a model's reasoning back to it, and does without the reasoning that it refuses."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from bot.core.model import Completion, Message, Reasoning, Request
from bot.kit.stream import Emit
from bot.llm.errors import Rejection
from bot.llm.provider import Provider
from bot.llm.service import Service

_STALE = re.compile(
    r"bound to a different conversation|invalid .?signature|cannot be modified"  # Anthropic, also through OpenRouter
    r"|(corrupted|invalid) thought.signature|thought.signature is (not valid|invalid)"  # Gemini
    r"|invalid_encrypted_content|encrypted content.{0,200} could not be"  # OpenAI
    r"|provided without its required|item with id .{0,200} not found"
)
_NO_REASONING = Reasoning("", "")
_MOST_REMEMBERED = 20_000


def own_reasoning(message: Message, service: Service, model: str) -> Reasoning:
    """The message's reasoning if this very model wrote it, and an empty one if not."""
    reasoning = message.reasoning
    return reasoning if reasoning and (reasoning.provider, reasoning.model) == (service.name, model) else _NO_REASONING


def split_as_written(text: str, lengths: Sequence[int]) -> list[str]:
    """Cut an answer into the blocks in which it came. If it has been edited since, the last block gets all of it."""
    if sum(lengths) != len(text):
        lengths = [len(text) if position == len(lengths) else 0 for position in range(1, len(lengths) + 1)]
    pieces = []
    for length in lengths:
        pieces.append(text[:length])
        text = text[length:]
    return pieces


def is_stale(error: Rejection) -> bool:
    """Whether the server refused reasoning that was sent back to it."""
    return error.reason in ("http_400", "http_404", "http_422") and bool(_STALE.search(error.detail))


class WithoutStaleReasoning:
    """Repeats a request without the signed reasoning that was refused, and leaves that out of later ones.

    A signature stops being valid when the prompt before it changes, or when a relay moves to another account.
    """

    def __init__(self, provider: Provider, service: Service) -> None:
        self._provider, self._service = provider, service
        self._refused: dict[bytes, None] = {}  # oldest first

    async def complete(self, model: str, request: Request, emit: Emit) -> Completion:
        if self._refused:
            signed = self._signed(model, request)
            request = _without(request, {at: digest for at, digest in signed.items() if digest in self._refused})
        try:
            return await self._provider.complete(model, request, emit)
        except Rejection as error:
            if not is_stale(error) or not (signed := self._signed(model, request)):
                raise
        completion = await self._provider.complete(model, _without(request, signed), emit)
        self._refused |= dict.fromkeys(signed.values())
        while len(self._refused) > _MOST_REMEMBERED:
            del self._refused[next(iter(self._refused))]
        return completion

    async def close(self) -> None:
        await self._provider.close()

    def _signed(self, model: str, request: Request) -> dict[int, bytes]:
        """A digest of each piece of reasoning that would be sent back, by its message's position."""
        return {
            position: hashlib.blake2s(json.dumps(opaque).encode(), digest_size=16).digest()
            for position, message in enumerate(request.messages)
            if (opaque := own_reasoning(message, self._service, model).opaque)
        }


def _without(request: Request, stale: dict[int, bytes]) -> Request:
    messages = [replace(each, reasoning=None) if at in stale else each for at, each in enumerate(request.messages)]
    return replace(request, messages=messages)
