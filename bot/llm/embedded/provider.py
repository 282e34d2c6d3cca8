"""Answers requests with a model in a child process, which it starts, and starts again, as needed."""

import asyncio
import logging
import re
import sys
from collections.abc import Sequence
from dataclasses import astuple, replace
from itertools import takewhile

from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.model import (
    EMBEDDED,
    Completion,
    Json,
    Message,
    ModelChoice,
    ModelError,
    Request,
    ToolCall,
    ToolSpec,
    Usage,
)
from bot.kit.stream import Emit, TextDelta, discard
from bot.llm.embedded.plain import is_conversation, plain_history, plain_text
from bot.llm.embedded.router import Router
from bot.llm.embedded.server import Server
from bot.llm.embedded.weights import DEFAULT_MODEL, is_default, model_file

log = logging.getLogger(__name__)

_DEMO_NOTICE = (
    f"Using the embedded model, {DEFAULT_MODEL}, which is demo quality. For a better one, set an API key such as "
    "OPENAI_API_KEY, ANTHROPIC_API_KEY or DEEPSEEK_API_KEY, or set `provider` and `model` in cardloop.yaml."
)
# Left alone, a tiny model rambles, and repeats itself until its context is full.
_LONGEST_ANSWER = 512
_TINY_SAMPLING = {"repeat_penalty": 1.1}
_TINY_TEMPERATURE = 0.2
_CHANGED_BY_MARKDOWN = re.compile(r"[\n*`~<\[|\\]|  |\b_|^\W|^$")


class EmbeddedProvider:
    context_limit = 8192

    def __init__(self, clock: Clock, config: Config | None = None) -> None:
        config = config or Config()
        self._clock, self._folder, self._prompts = clock, config.folder, config.prompts()
        self._lock = asyncio.Lock()  # one model in memory, and one request at a time
        self._server: Server | None = None
        self._announced = False

    async def prepare(self, model: str) -> None:
        """Fetch and load the model, unless it is running. Raises `ConfigError`."""
        async with self._lock:
            await self._serve(model)

    async def warm(self, model: str, tools: Sequence[ToolSpec]) -> None:
        """Have the server read the router's examples, which takes seconds, and keep them in its cache."""
        async with self._lock:
            await self._route(await self._serve(model), Request("", [Message("user", "hi")], tools))

    async def complete(self, model: str, request: Request, emit: Emit) -> Completion:
        if results := list(takewhile(lambda message: message.role == "tool", reversed(request.messages))):
            # A small model misreads what it summarises, so the person gets the tool's own words.
            text = "\n\n".join(_verbatim(result) for result in reversed(results))
            emit(TextDelta(text))
            return Completion(ModelChoice(EMBEDDED, model), text)
        async with self._lock:
            try:
                server = await self._serve(model)
            except ConfigError as error:
                raise ModelError("unsupported_model", str(error)) from error
            routed = await self._route(server, request)
            if routed and (routed.calls or routed.text):
                if routed.text:
                    emit(TextDelta(routed.text))
                return routed
            answer = await server.complete(self._adapted(model, request), emit, _sampling(model))
        return replace(answer, usage=_total(routed.usage, answer.usage)) if routed else answer

    async def close(self) -> None:
        if self._server:
            await self._server.stop()

    async def _serve(self, model: str) -> Server:
        if self._server and self._server.alive and self._server.model == model:
            return self._server
        file = await model_file(model, self._folder)
        await self.close()
        started = self._clock.now_ms()
        self._server = await Server.start(model, file, self.context_limit)
        log.debug("Loaded %s in %d ms", file, self._clock.now_ms() - started)
        if is_default(model) and not self._announced:
            self._announced = True
            print(_DEMO_NOTICE, file=sys.stderr)
        return self._server

    async def _route(self, server: Server, request: Request) -> Completion | None:
        if not request.messages:
            return None
        router = Router(request.tools, self._prompts, plain_text(request.messages[-1]))
        if not router.tools:
            return None
        constraint = {"response_format": {"type": "json_schema", "json_schema": {"schema": router.schema}}}
        routed = await server.complete(router.request(), discard, constraint)
        if isinstance(outcome := router.outcome(routed.text), ToolCall):
            return Completion(routed.model, "", (outcome,), usage=routed.usage)
        return Completion(routed.model, outcome or "", usage=routed.usage)

    def _adapted(self, model: str, request: Request) -> Request:
        if not is_conversation(request.messages):
            return replace(request, tools=())
        request = replace(request, tools=(), messages=plain_history(request.messages))
        if not is_default(model):
            return request
        return replace(
            request,
            system=self._prompts.get("embedded-system.md"),
            temperature=_TINY_TEMPERATURE if request.temperature is None else request.temperature,
            max_output_tokens=min(request.max_output_tokens or _LONGEST_ANSWER, _LONGEST_ANSWER),
        )


def _sampling(model: str) -> Json:
    return _TINY_SAMPLING if is_default(model) else {}


def _verbatim(result: Message) -> str:
    output = result.text.strip("\n")
    if not _CHANGED_BY_MARKDOWN.search(output):
        return output
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", output)))
    return f"{fence}\n{output}\n{fence}"


def _total(*usages: Usage | None) -> Usage:
    return Usage(*map(sum, zip(*(astuple(usage) for usage in usages if usage), strict=True)))
