"""Answers requests with a model in a child process, which it starts, and starts again, as needed."""

import asyncio
import logging
import re
import sys
from dataclasses import astuple, replace
from itertools import takewhile

from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.model import Completion, Json, Message, ModelChoice, ModelError, Request, Usage
from bot.core.prompts import Prompts
from bot.core.stream import Emit, TextDelta, discard
from bot.llm.embedded.plain import is_conversation, plain_history, plain_text, tool_output
from bot.llm.embedded.router import Router
from bot.llm.embedded.server import Server
from bot.llm.embedded.weights import DEFAULT_MODEL, is_default, model_file
from bot.llm.openai import OpenAIProvider
from bot.llm.presets import PRESETS
from bot.llm.service import Service

log = logging.getLogger(__name__)

_NAME = "embedded"
_DEMO_NOTICE = (
    f"Using the embedded model, {DEFAULT_MODEL}, which is demo quality. For a better one, set an API key such as "
    "OPENAI_API_KEY, ANTHROPIC_API_KEY or DEEPSEEK_API_KEY, or set `provider` and `model` in cardloop.yaml."
)
# Left alone, a tiny model rambles, and repeats itself until its context is full.
_LONGEST_ANSWER = 512
_TINY_SAMPLING = {"repeat_penalty": 1.1}
_TINY_TEMPERATURE = 0.2


class EmbeddedProvider:
    context_limit = 8192

    def __init__(self, clock: Clock, prompts: Prompts | None = None) -> None:
        defaults = Config()
        self._clock, self._prompts = clock, prompts or Prompts(defaults.folder, defaults.prompt_dir)
        self._lock = asyncio.Lock()  # one model in memory, and one request at a time
        self._running: tuple[str, Server, OpenAIProvider] | None = None
        self._announced = False

    async def prepare(self, model: str) -> None:
        """Fetch and load the model, unless it is running. Raises `ConfigError`."""
        async with self._lock:
            await self._client(model)

    async def complete(self, model: str, request: Request, emit: Emit) -> Completion:
        if results := list(takewhile(lambda message: message.role == "tool", reversed(request.messages))):
            # A small model misreads what it summarises, so the person gets the tool's own words.
            text = "\n\n".join(_verbatim(result) for result in reversed(results))
            emit(TextDelta(text))
            return Completion(ModelChoice(_NAME, model), text)
        async with self._lock:
            try:
                client = await self._client(model)
            except ConfigError as error:
                raise ModelError("unsupported_model", str(error)) from error
            routed = await self._route(client, model, request)
            if routed and routed.calls:
                return routed
            answer = await client.complete(model, self._adapted(model, request), emit, _sampling(model))
        return replace(answer, usage=_total(routed.usage, answer.usage)) if routed else answer

    async def close(self) -> None:
        if self._running:
            (_, server, client), self._running = self._running, None
            await server.stop()
            await client.close()

    async def _client(self, model: str) -> OpenAIProvider:
        if self._running:
            loaded, server, client = self._running
            if loaded == model and server.alive:
                return client
        file = await model_file(model)
        await self.close()
        started = self._clock.now_ms()
        server = await Server.start(file, self.context_limit)
        client = OpenAIProvider(Service(_NAME, server.url, server.key, preset=PRESETS["llama.cpp"]))
        self._running = (model, server, client)
        log.debug("Loaded %s in %d ms", file, self._clock.now_ms() - started)
        if is_default(model) and not self._announced:
            self._announced = True
            print(_DEMO_NOTICE, file=sys.stderr)
        return client

    async def _route(self, client: OpenAIProvider, model: str, request: Request) -> Completion | None:
        router = Router(request.tools, self._prompts)
        if not (router.tools and request.messages):
            return None
        constraint = {"response_format": {"type": "json_schema", "json_schema": {"schema": router.schema}}}
        routed = await client.complete(
            model, router.request(plain_text(request.messages[-1].text)), discard, constraint
        )
        call = router.call(routed.text)
        return Completion(routed.model, "", (call,) if call else (), usage=routed.usage)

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
    output = tool_output(result)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", output)))
    return f"{fence}\n{output}\n{fence}"


def _total(*usages: Usage | None) -> Usage:
    return Usage(*map(sum, zip(*(astuple(usage) for usage in usages if usage), strict=True)))
