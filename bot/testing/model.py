"""A loopback stand-in for an OpenAI-compatible model, which follows a script and refuses malformed histories."""

import asyncio
import inspect
import itertools
import json
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from aiohttp import web

from bot.core.model import Json


@dataclass
class Reply:
    """One answer of the model: text and tool calls or, with `status`, an HTTP error."""

    text: str = ""
    calls: list[tuple[str, Json | str]] = field(default_factory=list)
    """Each tool's name and arguments. Arguments given as a string go out as they are."""
    status: int = 200
    finish: str | None = None


def call(tool: str, /, **arguments: object) -> Reply:
    """A step in which the model calls one tool."""
    return Reply(calls=[(tool, arguments)])


def tokens(text: str) -> int:
    """Count tokens as this model does: one for four ASCII characters, and one for any other."""
    plain = len(text.encode("ascii", "ignore"))
    return (plain + 3) // 4 + len(text) - plain


@dataclass
class Seen:
    """One request, as the model received it."""

    body: Json
    status: int = 200

    @property
    def messages(self) -> list[Json]:
        messages: list[Json] = self.body["messages"]
        return messages

    @property
    def tools(self) -> list[str]:
        """The names of the tools whose schemas it was sent."""
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def prompt(self) -> str:
        """The whole request as text, in the order that a provider's prefix cache sees it."""
        turns = (f"<{m['role']}>{m.get('content') or ''}{m.get('tool_calls') or ''}\n" for m in self.messages)
        return "".join([*(json.dumps(tool, ensure_ascii=False) for tool in self.body.get("tools", [])), *turns])

    @property
    def last(self) -> Any:
        """The content of the newest message: text or, with an image, a list of parts."""
        return self.messages[-1]["content"]

    @property
    def results(self) -> list[str]:
        """What the model was told of the tools that it has just called."""
        newest = itertools.takewhile(lambda message: message["role"] == "tool", reversed(self.messages))
        return [message["content"] for message in newest][::-1]


Step = str | Reply | Callable[[Seen], str | Reply | Awaitable[str | Reply]]
"""What the model does with one request: text, a `Reply`, or a function of the request that gives either."""


class Held:
    """A step that keeps the bot waiting until `release`."""

    def __init__(self, reply: str | Reply = "Late.") -> None:
        self.reply, self.reached, self._released = reply, asyncio.Event(), asyncio.Event()

    def release(self) -> None:
        self._released.set()

    async def __call__(self, seen: Seen) -> str | Reply:
        self.reached.set()
        await self._released.wait()
        return self.reply


class FakeModel:
    """A model that serves inside `async with`. Each request takes the script's next step, or else `default`."""

    def __init__(self, default: Step = "Noted.") -> None:
        self.default = default
        self.steps: deque[Step] = deque()
        self.requests: list[Seen] = []
        self.window: int | None = None
        """If set, a request of more tokens is refused."""
        self._ids = itertools.count(1)

    def script(self, *steps: Step) -> None:
        """Add steps to the end of the script."""
        self.steps.extend(steps)

    @property
    def last(self) -> Seen:
        return self.requests[-1]

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=50 << 20)
        app.router.add_post("/v1/chat/completions", self._handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def next_step(self, seen: Seen) -> Step:
        """Choose the step for a request. Override it for a model that follows rules."""
        return self.steps.popleft() if self.steps else self.default

    async def _handle(self, request: web.Request) -> web.Response:
        self.requests.append(seen := Seen(await request.json()))
        step = self._refusal(seen) or await self.next_step(seen)
        given = step(seen) if callable(step) else step
        answer = await given if inspect.isawaitable(given) else given
        reply = Reply(answer) if isinstance(answer, str) else answer
        seen.status = reply.status
        if reply.status != 200:
            return web.json_response({"error": {"message": reply.text or "It went wrong."}}, status=reply.status)
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in self._chunks(seen, reply))
        return web.Response(text=f"{events}data: [DONE]\n\n", content_type="text/event-stream")

    def _refusal(self, seen: Seen) -> Reply | None:
        waiting: set[str] = set()
        for message in [*seen.messages, {"role": "user"}]:
            if message["role"] == "tool" and message["tool_call_id"] in waiting:
                waiting.remove(message["tool_call_id"])
            elif waiting or message["role"] == "tool":
                return Reply("Every tool call needs exactly one result, directly after it.", status=400)
            else:
                waiting = {call["id"] for call in message.get("tool_calls", [])}
        if self.window and tokens(seen.prompt) > self.window:
            return Reply(f"This model's maximum context length is {self.window} tokens.", status=400)
        return None

    def _chunks(self, seen: Seen, reply: Reply) -> Iterator[Json]:
        deltas: list[Json] = [{"content": reply.text[start : start + 7]} for start in range(0, len(reply.text), 7)]
        for index, (name, arguments) in enumerate(reply.calls):
            function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
            deltas.append({"tool_calls": [{"index": index, "id": f"call_{next(self._ids)}", "function": function}]})
        for delta in deltas:
            yield {"choices": [{"delta": delta}]}
        yield {"choices": [{"delta": {}, "finish_reason": reply.finish or ("tool_calls" if reply.calls else "stop")}]}
        yield {"choices": [], "usage": {"prompt_tokens": tokens(seen.prompt), "completion_tokens": tokens(reply.text)}}
