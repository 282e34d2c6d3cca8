from dataclasses import replace

import pytest

from bot.core.model import Message, Reasoning, ToolCall, Usage
from tests.llm.sdk import checked, claude_says
from tests.llm.wire import HELLO, KEY, TOOLS, error, page, step, stream

CACHE = {"cache_control": {"type": "ephemeral"}}


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def thinks_and_calls(signature="signed", stop="tool_use"):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 100, "output_tokens": 1}
    thinking = [{"type": "thinking_delta", "thinking": "hm"}, {"type": "signature_delta", "signature": signature}]
    final = {"output_tokens": 7, "output_tokens_details": {"thinking_tokens": 3}}
    arguments = [{"type": "input_json_delta", "partial_json": part} for part in ('{"q"', ":1}")]
    return stream(
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "ping"},
        *block(0, {"type": "thinking", "thinking": ""}, *thinking),
        *block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Looking."}),
        *block(2, {"type": "redacted_thinking", "data": "hidden"}),
        *block(3, {"type": "tool_use", "id": f"toolu_{signature}", "name": "look", "input": {}}, *arguments),
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": final},
        {"type": "message_stop"},
    )


def signatures(body):
    return [block["signature"] for turn in body["messages"] for block in turn["content"] if "signature" in block]


async def test_a_streamed_answer(wire, connect):
    wire.script(thinks_and_calls())
    models = connect("anthropic")
    completion = await models.complete(models.default, replace(HELLO, tools=TOOLS, effort="max", temperature=0))
    assert (completion.text, completion.calls) == ("Looking.", (ToolCall("toolu_signed", "look", '{"q":1}'),))
    assert (completion.reasoning.text, completion.usage) == ("hm", Usage(111, 7, 10, 3))
    [request], [body] = wire.requests, wire.bodies
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert body["system"] == [{"type": "text", "text": "Be brief."} | CACHE]
    assert body["messages"] == [{"role": "user", "content": [{"type": "text", "text": "hello"} | CACHE]}]
    assert (body["thinking"], body["output_config"]) == ({"type": "adaptive"}, {"effort": "max"})
    assert body["tools"][0]["input_schema"] == TOOLS[0].parameters
    assert "temperature" not in body


async def test_thinking_returns_verbatim_and_in_place(wire, connect):
    wire.script(thinks_and_calls())
    models = connect("anthropic")
    await step(models, await step(models, HELLO))
    assert wire.bodies[1]["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "hm", "signature": "signed"},
        {"type": "text", "text": "Looking."},
        {"type": "redacted_thinking", "data": "hidden"},
        {"type": "tool_use", "id": "toolu_signed", "name": "look", "input": {"q": 1}},
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda request: replace(request, system="Be long."),
        lambda request: replace(request, tools=TOOLS),
        lambda request: replace(request, messages=[Message("user", "a summary"), *request.messages[1:]]),
    ],
    ids=["prompt", "tools", "compaction"],
)
async def test_thinking_bound_to_another_beginning_is_left_out(wire, connect, change):
    wire.script(*map(thinks_and_calls, "abcd"))
    models = connect("anthropic")
    request = await step(models, await step(models, HELLO))
    await step(models, await step(models, change(request)))
    assert [signatures(body) for body in wire.bodies] == [[], ["a"], [], ["c"]]


async def test_thinking_that_the_server_refuses_is_left_out(wire, connect):
    wire.script(thinks_and_calls(), error(400, "Invalid `signature` in `thinking` block"), thinks_and_calls("new"))
    models = connect("anthropic")
    await step(models, await step(models, await step(models, replace(HELLO, effort="high"))))
    assert [signatures(body) for body in wire.bodies] == [[], ["signed"], [], ["new"]]
    assert all("thinking" in body for body in wire.bodies)


async def test_another_models_history_forms_a_valid_request(wire, connect):
    wire.script(thinks_and_calls())
    calls = (ToolCall("f.look:0", "look", "{oops"), ToolCall("b", "look", ""))
    messages = [
        Message("assistant", "", calls, Reasoning("deepseek", "m", "theirs")),
        Message("tool", "bad arguments", call_id="f.look:0", failed=True),
        Message("tool", "", call_id="b"),
    ]
    await step(connect("anthropic", model="claude-haiku-4-5"), replace(HELLO, messages=messages, effort="low"))
    first, asked, answered = wire.bodies[0]["messages"]
    assert [turn["role"] for turn in (first, asked, answered)] == ["user", "assistant", "user"]
    assert [use["input"] for use in asked["content"]] == [{"invalid_arguments": "{oops"}, {}]
    assert [use["id"] for use in asked["content"]] == [result["tool_use_id"] for result in answered["content"]]
    assert [result["is_error"] for result in answered["content"]] == [True, False]
    assert "thinking" not in wire.bodies[0]


async def test_older_models_get_a_budget(wire, connect):
    wire.script(thinks_and_calls())
    await step(connect("anthropic", model="claude-haiku-4-5"), replace(HELLO, effort="low", max_output_tokens=50))
    assert wire.bodies[0]["thinking"] == {"type": "enabled", "budget_tokens": 1024}
    assert wire.bodies[0]["max_tokens"] == 1074


@pytest.mark.parametrize(
    ("model", "thinking", "output_config"),
    [
        ("claude-sonnet-5-6", "adaptive", {"effort": "low"}),
        ("claude-fable-5-1", "adaptive", {"effort": "low"}),
        ("claude-sonnet-5", "disabled", None),
        ("claude-haiku-5-5", "disabled", None),
    ],
)
async def test_off_is_the_least_thinking_that_the_model_allows(wire, connect, model, thinking, output_config):
    wire.script(thinks_and_calls())
    await step(connect("anthropic", model=model), replace(HELLO, effort="off"))
    assert (wire.bodies[0]["thinking"]["type"], wire.bodies[0].get("output_config")) == (thinking, output_config)


async def test_an_overload_in_the_stream_is_retried_and_a_whole_answer_is_read(wire, connect):
    overloaded = stream({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    wire.script(overloaded, page(200, {"content": [{"type": "text", "text": "Hi"}], "stop_reason": "max_tokens"}))
    models = connect("anthropic")
    completion = await models.complete(models.default, HELLO)
    assert (completion.text, completion.finish) == ("Hi", "length")


BLOCKS = {
    "thinking": {"type": "thinking", "thinking": "hm", "signature": "signed"},
    "text": {"type": "text", "text": "Let me look."},
    "call": {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {}},
}


@pytest.mark.parametrize(
    "written",
    [
        "thinking text call",
        "thinking call",
        "thinking call text",
        "thinking text thinking text call",
        "text thinking call",
    ],
)
@pytest.mark.parametrize(
    "edit",
    [str, "[#12 step] {}".format, "{}\n\nReminder set.".format, lambda text: text[4:], lambda text: ""],
    ids=["unchanged", "labelled", "confirmed", "shortened", "emptied"],
)
async def test_no_text_follows_a_call_whatever_became_of_the_text(wire, connect, written, edit):
    wire.script(claude_says(*(BLOCKS[name] for name in written.split())))
    models = connect("anthropic")
    request = await step(models, replace(HELLO, tools=TOOLS, effort="high"))
    question, answer, result = request.messages
    await step(models, replace(request, messages=[question, replace(answer, text=edit(answer.text)), result]))
    blocks = checked(wire)[1]["messages"][1]["content"]
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    assert blocks[-1] == BLOCKS["call"] and blocks.count(BLOCKS["thinking"]) == written.count("thinking")
    assert "".join(texts) == edit(answer.text) and all(text.strip() for text in texts)
    assert (blocks[0]["type"] == "thinking") == (written.startswith("thinking") or not texts)
