"""What every kind of model server is reduced to, and the wrappers that meter an attempt and drop stale reasoning."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Protocol

from bot.core.model import Attempt, Completion, ModelChoice, ModelError, Request
from bot.kit.stream import Emit, ReasoningDelta, StreamEvent, TextDelta
from bot.llm.catalog import Service
from bot.llm.errors import Rejection, is_stale_reasoning
from bot.llm.history import own_reasoning

_MAX_REMEMBERED = 20_000


class Provider(Protocol):
    async def complete(self, model: str, request: Request, emit: Emit) -> Completion:
        """Make one attempt, which raises `ModelError` if it fails."""

    async def close(self) -> None: ...


def open_provider(service: Service) -> Provider:
    """Make the client for the protocol that the service speaks."""
    from bot.llm.anthropic import AnthropicProvider
    from bot.llm.openai import OpenAIProvider

    client = AnthropicProvider(service) if service.preset.protocol == "anthropic" else OpenAIProvider(service)
    return WithoutStaleReasoning(client, service)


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
            if not is_stale_reasoning(error) or not (signed := self._signed(model, request)):
                raise
        completion = await self._provider.complete(model, _without(request, signed), emit)
        self._refused |= dict.fromkeys(signed.values())
        while len(self._refused) > _MAX_REMEMBERED:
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


@dataclass(frozen=True, slots=True)
class Caller:
    """On whose behalf a model is called."""

    conversation: int = 0
    attended: bool = True
    """A person is waiting for the answer."""
    admit: Callable[[Request], AbstractAsyncContextManager[None]] = lambda request: nullcontext()
    """Held during each attempt. Whatever it raises ends the call."""
    count: Callable[[Attempt], None] = lambda attempt: None


async def metered(provider: Provider, choice: ModelChoice, request: Request, emit: Emit, caller: Caller) -> Completion:
    """Make one attempt, and count it unless the provider never began work on it."""
    streamed: list[str] = []

    def watch(event: StreamEvent) -> None:
        if isinstance(event, TextDelta | ReasoningDelta):
            streamed.append(event.text)
        emit(event)

    try:
        completion = await provider.complete(choice.model, request, watch)
    except asyncio.CancelledError:
        caller.count(Attempt(choice, request, streamed="".join(streamed)))
        raise
    except ModelError as error:
        error.billed = bool(streamed) or _was_begun(error)
        if error.billed:
            caller.count(Attempt(choice, request, streamed="".join(streamed)))
        raise
    caller.count(Attempt(completion.model, request, completion))
    return completion


def _was_begun(error: ModelError) -> bool:
    """Whether the model had begun an answer, although no words of it arrived. It may have been a tool call."""
    from aiohttp import ClientPayloadError

    if isinstance(error, Rejection):
        return False
    if error.hung or not (cause := error.__cause__):
        return True
    return any(isinstance(link, ClientPayloadError) for link in (cause, cause.__cause__))
