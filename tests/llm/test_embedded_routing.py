"""What the embedded provider asks of its model, and makes of the answers, against a stand-in server."""

import json
import random
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer

from bot import Bot, Feature, Role, tool
from bot.core.clock import Clock
from bot.core.errors import ConfigError
from bot.core.events import Entry, EventType
from bot.core.model import Message, ModelError, Request, ToolCall, ToolSpec, Usage
from bot.kit.stream import TextDelta
from bot.llm.embedded import DEFAULT_MODEL, EmbeddedProvider, provider
from bot.llm.embedded.provider import HISTORY_BYTES, plain_history
from bot.loading import config_model
from bot.testing import until

SCHEMA = {"properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}}}
SHELL = ToolSpec("exec", "Runs a command", SCHEMA, (("run ls", {"command": "ls"}),))
REMIND = ToolSpec("remind", "Reminds", {}, (("remind me in 3 hours", {"when": "in 3 hours"}),))
UNEXPLAINED = ToolSpec("unexplained", "Has no examples", SCHEMA)


def said(text, note=""):
    heading = "[evt_1f|2026-12-25 Fri 20:09 +00:00|from Ana Li (owner)]"
    return Entry(0x1F, 1, EventType.INPUT, Message("user", text), heading=heading, note=note).as_sent()


def answered(text):
    return Message("assistant", text)


@pytest.fixture
async def model(monkeypatch):
    model = SimpleNamespace(answers=[], requests=[], events=[])

    async def complete(request):
        model.requests.append(await request.json())
        choice = {"message": {"content": model.answers.pop(0)}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 1}})

    async def nothing(*arguments):
        return None

    async def start(name, file, context):
        process = SimpleNamespace(returncode=0, wait=nothing)
        return provider.Server(name, process, str(server.make_url("/v1")), "key")

    async def ask(*messages, tools=(), name=DEFAULT_MODEL):
        return await embedded.complete(name, Request("Long instructions", messages, tools), model.events.append)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    monkeypatch.setattr(provider, "model_file", nothing)
    monkeypatch.setattr(provider.Server, "start", start)
    embedded, model.ask = EmbeddedProvider(Clock()), ask
    async with LoopbackServer(app) as server:
        yield model
        await embedded.close()


def contents(request):
    return [message["content"] for message in request["messages"]]


async def test_an_action_becomes_a_tool_call_and_is_never_shown(model):
    model.answers.append('{"tool": "exec", "with": {"command": "df -h"}}')

    done = await model.ask(said("run df -h"), tools=[SHELL, UNEXPLAINED])

    (call,), (request,) = done.calls, model.requests
    assert (call.name, json.loads(call.arguments), done.text, model.events) == ("exec", {"command": "df -h"}, "", [])
    assert contents(request)[1:3] == ["run ls", '{"tool": "exec", "with": {"command": "ls"}}']
    assert contents(request)[-1] == "run df -h"
    forms = request["response_format"]["json_schema"]["schema"]["anyOf"]
    assert [form["properties"]["tool"]["const"] for form in forms] == ["chat", "exec"]
    assert "unexplained" not in json.dumps(request) and "tools" not in request


@pytest.mark.parametrize("action", ['{"tool": "chat"}', '{"tool": "exec", "with": {"command": "cut sho'])
async def test_anything_else_is_asked_again_freely(model, action):
    model.answers += [action, "Hello!"]

    done = await model.ask(said("hi"), tools=[SHELL])

    assert (done.text, done.calls, done.usage, model.events) == ("Hello!", (), Usage(20, 2), [TextDelta("Hello!")])
    assert "response_format" not in model.requests[1]


async def test_the_model_reads_plain_talk_in_one_call_when_no_tool_has_examples(model):
    model.answers.append("Fine")

    await model.ask(said("hi"), answered("Hello"), said("note: be kind", note="no tasks"), tools=[UNEXPLAINED])

    ((system, *talk),) = map(contents, model.requests)
    assert talk == ["hi", "Hello", "note: be kind"]
    assert system.startswith("You are a friendly personal assistant")


async def test_another_model_and_a_background_call_keep_their_system_prompt(model):
    model.answers += ["One", "Two"]

    await model.ask(said("hi"), name="bigger.gguf")
    await model.ask(Message("user", "Summarise this"))

    assert [contents(request)[0] for request in model.requests] == ["Long instructions"] * 2


async def test_a_tool_result_is_shown_as_it_is_without_asking_the_model(model):
    call = Message("assistant", "", (ToolCall("1", "exec", "{}"),))

    done = await model.ask(said("run it"), call, Message("tool", "a  *b*\n```", call_id="1"), tools=[SHELL])

    assert (done.text, done.calls, model.requests) == ("````\na  *b*\n```\n````", (), [])


async def test_a_plain_sentence_from_a_tool_is_not_fenced_and_never_becomes_talk_to_imitate(model):
    result = "Reminder 1 is set for 09:00 (America/New_York): tea"
    call = Message("assistant", "", (ToolCall("1", "remind", "{}"),))
    used = [said("remind me"), call, Message("tool", result, call_id="1")]

    assert (await model.ask(*used)).text == result
    talk = plain_history([said("hi"), answered("Hello"), *used, answered(result), said("thanks")])
    assert [message.text for message in talk] == ["hi", "Hello", "thanks"]


@pytest.mark.parametrize(
    ("text", "choices"), [("Please Remind me at 5pm", ["remind"]), ("that reminds me", ["chat", "exec", "remind"])]
)
async def test_a_request_that_names_a_tool_cannot_be_taken_for_small_talk(model, text, choices):
    model.answers.append('{"tool": "remind", "with": {"when": "soon"}}')

    await model.ask(said(text), tools=[SHELL, REMIND])

    forms = model.requests[0]["response_format"]["json_schema"]["schema"]["anyOf"]
    assert [form["properties"]["tool"]["const"] for form in forms] == choices


async def test_a_number_that_the_person_did_not_give_stops_the_call(model):
    model.answers.append('{"tool": "remind", "with": {"when": "in 3 hours"}}')

    done = await model.ask(said("remind me to feed the cat"), tools=[REMIND])

    assert not done.calls and "done nothing" in done.text and model.events == [TextDelta(done.text)]


def test_any_history_fits_alternates_and_ends_with_the_newest_message():
    rng = random.Random(7)
    for _ in range(200):
        texts = [rng.choice("a字") * rng.choice([1, 50, 700, 9000]) for _ in range(rng.randrange(30))]
        talk = plain_history([*(rng.choice([said, answered])(text) for text in texts), said("newest")])

        assert [message.role for message in talk] == ["user", "assistant"] * (len(talk) // 2) + ["user"]
        assert sum(len(message.text.encode()) for message in talk) <= HISTORY_BYTES
        assert talk[-1].text.endswith("newest")


async def test_a_missing_extra_names_a_command_with_the_projects_path(monkeypatch, pytestconfig):
    monkeypatch.setattr("bot.llm.embedded.server.find_spec", lambda name: None)
    embedded = EmbeddedProvider(Clock())

    with pytest.raises(ConfigError) as raised:
        await embedded.prepare(DEFAULT_MODEL)
    with pytest.raises(ModelError, match="`local` extra"):
        await embedded.complete(DEFAULT_MODEL, Request("", [said("hi")]), print)
    assert f"{pytestconfig.rootpath}[local]" in str(raised.value)


async def test_the_router_reads_its_examples_before_the_first_message(model, tmp_path):
    @tool(read_only=True, examples=[("is it cold in Oslo?", {"city": "Oslo"})])
    async def weather(city: str) -> str:
        """Today's weather."""

    model.answers += ['{"tool": "chat"}', '{"tool": "chat"}', "Hello."]
    config = config_model()(data_dir=tmp_path, provider="embedded", recall={"embeddings": "off"})
    async with Bot(config, features=[Feature("f", tools=[weather])]) as bot:
        await until(lambda: model.requests)
        assert await bot.conversation("app:ana", role=Role.OWNER).ask("good morning") == "Hello."
    warming, routing = map(contents, model.requests[:2])
    assert "is it cold in Oslo?" in warming and warming[:-1] == routing[:-1]
