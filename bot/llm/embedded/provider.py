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
from bot.kit.splitting import fenced
from bot.kit.stream import Emit, TextDelta, discard
from bot.llm.embedded.router import Router
from bot.llm.embedded.server import DEFAULT_MODEL, Server, is_default, model_file

log = logging.getLogger(__name__)

_DEMO_NOTICE = (
    f"Using the embedded model, {DEFAULT_MODEL}, which is demo quality. For a better one, set an API key such as "
    "OPENAI_API_KEY, ANTHROPIC_API_KEY or DEEPSEEK_API_KEY, or set `provider` and `model` in cardloop.yaml."
)
# Left alone, a tiny model rambles, and repeats itself until its context is full.
_MAX_ANSWER_TOKENS = 512
_TINY_SAMPLING = {"repeat_penalty": 1.1}
_TINY_TEMPERATURE = 0.2
_CHANGED_BY_MARKDOWN = re.compile(r"[\n*`~<\[|\\]|  |\b_|^\W|^$")

# In bytes, since no text has more tokens than bytes, whatever its language.
HISTORY_BYTES = 3000
MESSAGE_BYTES = 2400
_TEMPLATE_BYTES = 12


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
            max_output_tokens=min(request.max_output_tokens or _MAX_ANSWER_TOKENS, _MAX_ANSWER_TOKENS),
        )


def _sampling(model: str) -> Json:
    return _TINY_SAMPLING if is_default(model) else {}


def _verbatim(result: Message) -> str:
    output = result.text.strip("\n")
    return fenced(output) if _CHANGED_BY_MARKDOWN.search(output) else output


def _total(*usages: Usage | None) -> Usage:
    return Usage(*map(sum, zip(*(astuple(usage) for usage in usages if usage), strict=True)))


def is_conversation(messages: Sequence[Message]) -> bool:
    """Whether this is a chat, and not a background call such as a summary, whose own prompt is the whole point."""
    return any(message.key for message in messages)


def plain_text(message: Message) -> str:
    """A message's words without the heading and the note, which a tiny model imitates instead of answering."""
    plain = message.words if message.key else message.text
    return plain.strip().encode()[:MESSAGE_BYTES].decode(errors="ignore")


def plain_history(messages: Sequence[Message]) -> list[Message]:
    """Reduce a conversation to what a tiny model can follow, and can read in a few seconds.

    That is the latest talk, starting with the user and alternating, as every chat template accepts.
    """
    talk: list[Message] = []
    for message in _without_tool_use(messages):
        if not (text := plain_text(message)):
            continue
        if talk and talk[-1].role == message.role:
            # The end is kept, because the newest of several unanswered messages is the one to answer.
            text = f"{talk.pop().text}\n{text}".encode()[-MESSAGE_BYTES:].decode(errors="ignore")
        talk.append(Message(message.role, text))
    return _recent(talk)


def _without_tool_use(messages: Sequence[Message]) -> list[Message]:
    """Drop the requests that a tool answered. Shown one, the model makes up such an answer to the next."""
    kept: list[Message] = []
    used_tool = False
    for message in messages:
        if message.calls and not used_tool:
            used_tool = True
            del kept[-1:]  # the request
        elif message.role == "user":
            used_tool = False
        if not used_tool and message.role != "tool":
            kept.append(message)
    return kept


def _recent(talk: list[Message]) -> list[Message]:
    """Drop old talk, in large steps, because each change at the start makes the server read everything again."""
    sizes = [len(message.text.encode()) + _TEMPLATE_BYTES for message in talk]
    start = size = 0
    for index, message in enumerate(talk):
        size += sizes[index]
        if size > HISTORY_BYTES and message.role == "user":
            while start < index and size > HISTORY_BYTES // 3:
                size -= sizes[start]
                start += 1
    recent = talk[start:]
    return recent[1:] if recent and recent[0].role != "user" else recent
