"""A loopback server that plays back scripted HTTP answers, and the pieces to script them from."""

import asyncio
import json
from dataclasses import replace

from aiohttp import web

from bot.core.model import Image, Message, Request, ToolCall, ToolSpec

KEY = "sk-test-0123456789"
HELLO = Request("Be brief.", [Message("user", "hello")])
PHOTO = Image("image/png", "UElYRUxT")
TOOLS = [ToolSpec("look", "Look it up.", {"type": "object", "properties": {}})]


class Wire:
    """Each request takes the next answer of the script; the last one repeats."""

    def __init__(self):
        self.answers, self.requests, self.raw, self.ports = [], [], [], set()

    def script(self, *answers):
        self.answers = list(answers)

    @property
    def bodies(self):
        return [json.loads(raw) for raw in self.raw]

    async def handle(self, request):
        self.requests.append(request)
        self.raw.append(await request.read())
        self.ports.add(request.transport.get_extra_info("peername")[1])
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        return await answer(request)


def stream(*events, then="end"):
    async def answer(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in events:
            await response.write(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
        if then == "hang":
            await asyncio.Event().wait()
        if then == "drop":
            request.transport.close()
        return response

    return answer


def page(status, body, headers=None):
    async def answer(request):
        if isinstance(body, str):
            return web.Response(status=status, text=body, content_type="text/html", headers=headers)
        return web.json_response(body, status=status, headers=headers)

    return answer


def error(status, message="no", headers=None, **fields):
    return page(status, {"error": {"message": message, **fields}}, headers)


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def call(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def chunks(*events, finish="stop"):
    return stream(*events, {"choices": [{"delta": {}, "finish_reason": finish}]}, "[DONE]")


def says(text):
    return chunks(delta(content=text))


def said(completion):
    return Message("assistant", completion.text, completion.calls, completion.reasoning)


def results(completion):
    return [Message("tool", "found", call_id=made.id) for made in completion.calls]


async def ask(models, request=HELLO):
    return await models.complete(models.default, request)


async def step(models, request):
    """The request that follows, once the answer's calls have their results."""
    completion = await ask(models, request)
    return replace(request, messages=[*request.messages, said(completion), *results(completion)])


def random_message(chance):
    ids = ["a", "b", "", "x.y:0", "call_1", "z" * 80]
    arguments = ["{}", "", '{"a": 1', "[1]", '{"a": NaN}']
    role, text = chance.choice(["user", "assistant", "tool"]), chance.choice(["", " ", "text"])
    calls = [ToolCall(*map(chance.choice, (ids, ["f", "", "a b"], arguments))) for _ in range(chance.randrange(3))]
    images = (PHOTO,) if role == "user" and chance.random() < 0.3 else ()
    return Message(role, text, tuple(calls) if role == "assistant" else (), call_id=chance.choice(ids), images=images)
