import random
from dataclasses import replace

import pytest

from bot.core.model import Request, ToolSpec
from tests.llm.sdk import REQUESTS, chat_says, checked, claude_says, faults, message, responds
from tests.llm.wire import PHOTO, TOOLS, ask, random_message

APIS = {
    "chat": ("openai", "gpt-5.2", chat_says("Hi")),
    "responses": ("openai", "gpt-6-astra", responds(message("Hi"))),
    "messages": ("anthropic", "claude-sonnet-5-6", claude_says({"type": "text", "text": "Hi"})),
    "older messages": ("anthropic", "claude-haiku-4-5", claude_says({"type": "text", "text": "Hi"})),
}


@pytest.mark.parametrize("api", APIS)
async def test_any_request_is_one_that_the_official_sdk_allows(wire, connect, api):
    dialect, model, answer = APIS[api]
    wire.script(answer)
    models, chance = connect(dialect, model=model), random.Random(1)
    for _ in range(40):
        messages = [random_message(chance) for _ in range(chance.randrange(8))]
        request = Request(
            chance.choice(["", "Be brief."]),
            messages,
            chance.choice([(), TOOLS, [ToolSpec("bare", "", {})]]),
            chance.choice([None, "off", "low", "medium", "high", "max"]),
            chance.choice([None, 0.5]),
            chance.choice([None, 100]),
        )
        assert (await ask(models, request)).text == "Hi"
        assert wire.raw[-1].count(PHOTO.base64.encode()) == sum(len(each.images) for each in messages)
    assert len(checked(wire)) == 40


@pytest.mark.parametrize("api", APIS)
async def test_the_bots_own_tools_are_ones_that_the_official_sdk_allows(bot, wire, connect, api):
    await bot.owner.say("Hello")
    tools = [ToolSpec(**tool["function"]) for tool in bot.model.last.body["tools"]]
    dialect, model, answer = APIS[api]
    wire.script(answer)
    await ask(connect(dialect, model=model), replace(Request("", []), tools=tools))
    assert len(checked(wire)[0]["tools"]) == len(tools)


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        ("/v1/responses", {"store": False}, {"max_tokens": 5}),
        ("/v1/responses", {"reasoning": {"effort": "low"}}, {"reasoning": {"effort": "off"}}),
        ("/v1/responses", {"input": "Hi"}, {"input": [{"role": "user", "content": [{"type": "text", "text": ""}]}]}),
        ("/v1/responses", {"tools": []}, {"tools": [{"type": "function", "name": "a", "parameters": {}}]}),
        ("/v1/chat/completions", {"messages": []}, {"messages": [{"role": "tool", "content": "no id"}]}),
        ("/v1/messages", {"messages": [], "max_tokens": 5}, {"max_tokens": "5"}),
        ("/v1/messages", {"messages": [], "max_tokens": 5}, {"messages": [{"role": "user", "content": "", "x": 1}]}),
    ],
)
def test_the_check_finds_unknown_keys_and_wrong_shapes_at_any_depth(path, good, bad):
    body = {"model": "m", "stream": True} | good
    assert not faults(body, REQUESTS[path]) and faults(body | bad, REQUESTS[path])
