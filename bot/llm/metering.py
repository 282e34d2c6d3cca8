"""Tells a call's caller what each attempt spent, however the attempt ends."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from bot.core.model import Attempt, Completion, ModelChoice, ModelError, Request
from bot.kit.stream import Emit, ReasoningDelta, StreamEvent, TextDelta
from bot.llm.errors import Rejection
from bot.llm.provider import Provider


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
