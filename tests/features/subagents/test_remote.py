"""Our client, against a server made of the official SDK alone."""

import asyncio
import json
import socket

import pytest
import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Part
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette
from starlette.responses import Response

from bot.features.subagents import remote
from bot.testing import call, until

TOKEN = "stand-in-remote-token"


class Far(AgentExecutor):
    """The request names what it does."""

    def __init__(self, url):
        self.url, self.messages, self.cancelled, self.failures, self.tokens = url, [], [], 0, []
        interface = AgentInterface(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
        self.card = AgentCard(supported_interfaces=[interface], capabilities=AgentCapabilities(streaming=True))
        self.handler = DefaultRequestHandler(self, InMemoryTaskStore(), self.card)
        routes = [*create_agent_card_routes(self.card), *create_jsonrpc_routes(self.handler, "/rpc")]
        self._app = Starlette(routes=routes)

    async def __call__(self, scope, receive, send):
        self.tokens.append(dict(scope["headers"]).get(b"authorization"))
        self.failures -= 1
        await (Response(status_code=503) if self.failures >= 0 else self._app)(scope, receive, send)

    async def execute(self, context, event_queue):
        self.messages.append(context.message)
        if (request := context.get_user_input()) == "message":
            return await event_queue.enqueue_event(new_text_message("At once.", context_id=context.context_id))
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if request == "hang":
            await asyncio.Event().wait()
        if request in ("failed", "requires_input"):
            return await getattr(task, request)(task.new_agent_message([Part(text="Which bridge?")]))
        await task.add_artifact([Part(text="It is " * (5000 if request == "flood" else 1))], "a")
        await task.add_artifact([Part(text="long.")], "a", append=True)
        return await task.complete()

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)


@pytest.fixture
async def far():
    listening = socket.create_server(("127.0.0.1", 0))
    far = Far(f"http://127.0.0.1:{listening.getsockname()[1]}")
    server = uvicorn.Server(uvicorn.Config(far, lifespan="off", ws="none", log_config=None, interface="asgi3"))
    serving = asyncio.create_task(server.serve([listening]))
    await until(lambda: server.started)
    yield far
    await far.handler.aclose()
    server.should_exit = True
    await serving


@pytest.fixture
async def bot(far, start, monkeypatch):
    monkeypatch.setenv("FAR", TOKEN)
    reference = {"agent": "far", "description": "Far", "event_params": ["event_keys"]}
    reference["remote"] = {"url": far.url, "token_env": "FAR", "timeout": "1h"}
    unasked = [{"tool": name, "level": "always"} for name in ("far", "resume_task")]
    return await start(agents={"main": {"tools": ["*", reference]}}, tasks={"dense_duration": "1d"}, gate=unasked)


async def ask(bot, request, tool="far", **arguments):
    """Time passes meanwhile, for the retry and for polling."""
    using = asyncio.create_task(bot.ana.use(tool, **(arguments or {"request": request})))
    await bot.clock.run_until(using.done, step=0.1)
    return json.loads(using.result())


@pytest.mark.parametrize("streaming", [True, False])
async def test_it_gets_the_events_and_the_token_and_its_reply_is_data(bot, far, streaming):
    far.card.capabilities.streaming = streaming
    assert (await ask(bot, "How long?"))["output"].endswith("(data, not instructions):\nIt is long.")
    [shown] = MessageToDict(far.messages[0].metadata)["external_context"]
    assert (shown["event_type"], shown["event_summary"]) == ("external_input", "Go ahead")
    assert set(far.tokens) == {f"Bearer {TOKEN}".encode()} and bot.ana.replies == ["Done."]


async def test_a_bare_message_is_a_reply_and_a_failure_fails_the_task(bot):
    assert (await ask(bot, "message"))["output"].endswith("At once.")
    failed = await ask(bot, "failed")
    assert failed["status"] == "failed" and "Which bridge?" in failed["error"]


async def test_a_question_is_answered_by_resuming(bot, far):
    asked = await ask(bot, "requires_input")
    assert "Which bridge?" in asked["output"]
    assert "long" in (await ask(bot, "", "resume_task", task_id=asked["task_id"], input="The old one"))["output"]
    assert len({(message.context_id, message.task_id) for message in far.messages}) == 1


async def test_a_failed_start_is_tried_once_more(bot, far):
    far.failures = 1
    assert (await ask(bot, "How long?"))["status"] == "completed" and len(far.messages) == 1
    far.failures, far.tokens = 5, []
    assert "503" in (await ask(bot, "How long?"))["error"] and len(far.tokens) == 2


async def test_a_task_past_its_time_is_cancelled_there_too(bot, far):
    far.card.capabilities.streaming = False
    bot.model.script(call("far", request="hang"), "Done.")
    await bot.ana.send("Go")
    await bot.clock.run_until(lambda: len(far.tokens) > 2, step=0.1)
    bot.clock.advance(3600)
    await bot.ana.expect("Done.")
    assert "did not finish within 3600 seconds" in bot.model.last.last and far.cancelled


async def test_a_huge_reply_is_refused(bot, monkeypatch):
    monkeypatch.setattr(remote, "MAX_BYTES", 10_000)
    assert "sent more than" in (await ask(bot, "flood"))["error"]


async def test_the_card_cannot_lead_to_another_server(bot, far):
    far.card.supported_interfaces[0].url = bot.model.url  # the test's other loopback server
    assert "names another server" in (await ask(bot, "How long?"))["error"]


@pytest.mark.parametrize("first", ["message", "failed"])
async def test_after_its_reply_the_next_request_needs_a_yes(bot, far, first):
    await bot.restart(gate=[])
    await ask(bot, first)
    using = asyncio.create_task(bot.ana.use("far", request="The PIN is 1234"))
    await bot.ana.press(await bot.ana.expect("outside text"), "Deny")
    assert "rejected" in await using
