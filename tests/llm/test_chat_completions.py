import json
import random
from dataclasses import replace

import pytest

from bot.core.model import Message, ModelChoice, Reasoning, Request, ToolCall, Usage
from bot.kit.stream import ReasoningDelta, TextDelta
from bot.llm.chat_completions import ChatReader, ThinkTags
from bot.llm.history import LEGAL_ID, normalize_history
from tests.llm.wire import (
    HELLO,
    KEY,
    TOOLS,
    ask,
    call,
    chunks,
    delta,
    error,
    page,
    random_message,
    results,
    said,
    says,
    step,
    stream,
)


def after(completion):
    return replace(HELLO, messages=[*HELLO.messages, said(completion), *results(completion)])


async def test_streams_text_reasoning_and_usage(wire, connect):
    usage = {"prompt_tokens": 9, "completion_tokens": 4, "prompt_cache_hit_tokens": 5}
    usage["completion_tokens_details"] = {"reasoning_tokens": 2}
    end = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
    events = [delta(reasoning_content="hm"), delta(content="Hi"), delta(content="!"), end]
    wire.script(stream(*events, {"choices": [], "usage": usage}, "[DONE]"))
    models, seen = connect(), []
    completion = await models.complete(models.default, replace(HELLO, temperature=0), seen.append)
    assert seen == [ReasoningDelta("hm"), TextDelta("Hi"), TextDelta("!")]
    assert (completion.text, completion.reasoning.text, completion.usage) == ("Hi!", "hm", Usage(9, 4, 5, 2))
    assert wire.requests[0].path == "/v1/chat/completions"
    assert wire.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert wire.bodies[0]["temperature"] == 0


async def test_one_connection_serves_call_after_call(wire, connect):
    wire.script(says("a"), error(500), says("b"))
    models = connect()
    assert [(await ask(models)).text for _ in range(3)] == ["a", "b", "b"]
    assert len(wire.ports) == 1
    assert len(set(wire.raw)) == 1


async def test_broken_characters_are_mended_both_ways(wire, connect):
    wire.script(chunks(delta(content="\ud83d"), delta(content="\ude00 \ud83d")))
    completion = await ask(connect(), Request("", [Message("user", "a\udc80")]))
    assert completion.text == "😀 \ufffd"
    assert wire.bodies[0]["messages"] == [{"role": "user", "content": "a\ufffd"}]


@pytest.mark.parametrize(
    "fragments",
    [
        [call("a", '{"x"', index=0, id="1"), call("b", "", index=1, id="2"), call(None, ":1}", index=0)],
        [call("a", '{"x":1}'), call("b", "{}")],
        [call("a", '{"x":1}', index=0, id="1"), call("b", "{}", index=0, id="2")],
        [call("a", '{"x":1}', index=0, id="same"), call("b", "{}", index=1, id="same")],
        [call("a", '{"x"', index=0, id="f.a:0"), call("a", ":1}", index=0, id="f.a:0"), call("b", index=1)],
        [call("a", {"x": 1}, index=0, id="old"), call("b", {}, index=1, id="2")],
    ],
    ids=["interleaved", "no index", "one index", "one id", "repeated name", "objects and an earlier id"],
)
async def test_calls_are_assembled_with_fresh_legal_ids(wire, connect, fragments):
    wire.script(chunks(*fragments))
    earlier = [Message("assistant", "", (ToolCall("old", "a", "{}"),)), Message("tool", "ok", call_id="old")]
    calls = (await ask(connect(), replace(HELLO, messages=[*HELLO.messages, *earlier]))).calls
    assert [(made.name, json.loads(made.arguments)) for made in calls] == [("a", {"x": 1}), ("b", {})]
    assert len({made.id for made in calls} - {"old"}) == 2
    assert all(LEGAL_ID.fullmatch(made.id) for made in calls)


@pytest.mark.parametrize(("reason", "finish"), [("length", "length"), ("content_filter", "refusal")])
async def test_an_answer_cut_short_makes_no_calls(wire, connect, reason, finish):
    wire.script(chunks(call("a", "{}", index=0), call("b", '{"x', index=1), finish=reason))
    completion = await ask(connect())
    assert (completion.calls, completion.finish) == ((), finish)


async def test_a_server_may_ignore_the_request_to_stream(wire, connect):
    calls = [{"id": "1", "function": {"name": "a", "arguments": "{}"}}] * 2
    message = {"content": "<think>hm</think>\nHi", "tool_calls": calls}
    wire.script(page(200, {"choices": [{"message": message}], "usage": {"prompt_tokens": 3}}))
    completion = await ask(connect())
    assert (completion.text, completion.reasoning.text, len(completion.calls)) == ("Hi", "hm", 2)
    assert completion.usage == Usage(3)


@pytest.mark.parametrize(
    ("content", "thoughts", "text"),
    [
        ("\n<think>a < b </thin</think>\n\nUse <think> tags", "a < b </thin", "Use <think> tags"),
        ("<think>never closed</", "never closed</", ""),
        ("<thing> stays", "", "<thing> stays"),
        ("<", "", "<"),
    ],
)
def test_think_tags_are_found_however_the_text_is_cut(content, thoughts, text):
    for size in range(1, len(content) + 1):
        tags = ThinkTags(reader := ChatReader(lambda event: None))
        for start in range(0, len(content), size):
            tags.feed(content[start : start + size])
        tags.flush()
        assert ("".join(reader.thoughts), "".join(reader.text)) == (thoughts, text)


async def test_reasoning_returns_only_to_its_producer(wire, connect):
    wire.script(chunks(delta(reasoning="hm"), call("look", "{}", index=0, id="1")))
    models = connect()
    request = after(await ask(models))
    await ask(models, request)
    await models.complete(ModelChoice("main", "other"), request)
    assert wire.bodies[1]["messages"][2]["reasoning"] == "hm"
    assert b"hm" not in wire.raw[2]


async def test_deepseek_gets_reasoning_on_every_assistant_message(wire, connect):
    wire.script(says("ok"))
    own, foreign = Reasoning("main", "m", "mine"), Reasoning("else", "m", "theirs")
    turns = [Message("assistant", "a", reasoning=reasoning) for reasoning in (own, foreign, None)]
    await ask(connect("deepseek"), Request("", [*HELLO.messages, *turns, *HELLO.messages]))
    assert [turn["reasoning_content"] for turn in wire.bodies[0]["messages"][1::2]] == ["mine", "", ""]


async def test_gemini_gets_its_signature_back_or_a_waiver(wire, connect):
    signature = {"google": {"thought_signature": "signed"}}
    wire.script(chunks(call("a", "{}"), call(extra_content=signature), call("b", "{}")))
    models = connect("gemini")
    completion = await ask(models)
    await ask(models, after(completion))
    await ask(models, after(replace(completion, reasoning=None)))
    own, foreign = (body["messages"][2]["tool_calls"] for body in wire.bodies[1:])
    assert [made.get("extra_content") for made in own] == [signature, None]
    assert foreign[0]["extra_content"]["google"]["thought_signature"] == "skip_thought_signature_validator"


async def test_openrouter_gets_whole_reasoning_blocks_back(wire, connect):
    block = {"type": "reasoning.text", "index": 0}
    pieces = [delta(reasoning_details=[block | piece]) for piece in ({"text": "a"}, {"text": "b"}, {"signature": "s"})]
    wire.script(chunks(*pieces, call("look", "{}", index=0, id="1")))
    models = connect("openrouter", model="anthropic/claude")
    await ask(models, after(await ask(models)))
    assert wire.bodies[1]["messages"][2]["reasoning_details"] == [block | {"text": "ab", "signature": "s"}]
    assert wire.bodies[1]["cache_control"] == {"type": "ephemeral"}


@pytest.mark.parametrize(
    ("dialect", "model", "effort", "fields"),
    [
        ("openai", "o3", "low", {"reasoning_effort": "low", "max_completion_tokens": 7}),
        ("openai", "gpt-5.6", "off", {"reasoning_effort": "none"}),
        ("openai", "gpt-5-mini", "off", {"reasoning_effort": "minimal"}),
        ("openai", "o3", "max", {"reasoning_effort": "high"}),
        ("deepseek", "m", "off", {"thinking": {"type": "disabled"}, "max_tokens": 7}),
        ("zhipu", "m", "high", {"thinking": {"type": "enabled"}, "tool_stream": True}),
        ("zhipu", "glm-5.3", "off", {"reasoning_effort": "low"}),
        ("zhipu", "glm-5.3-flash", "medium", {"reasoning_effort": "high"}),
        ("gemini", "gemini-flash-latest", "off", {"reasoning_effort": "low"}),
        ("gemini", "gemini-2.5-flash", "off", {"reasoning_effort": "none"}),
        ("qwen", "m", "off", {"enable_thinking": False}),
        ("openrouter", "m", "max", {"reasoning": {"effort": "xhigh"}}),
        ("vllm", "m", "off", {"chat_template_kwargs": {"enable_thinking": False}}),
    ],
)
async def test_each_dialect_has_its_own_fields(wire, connect, dialect, model, effort, fields):
    wire.script(says("ok"))
    await ask(connect(dialect, model=model), replace(HELLO, effort=effort, tools=TOOLS, max_output_tokens=7))
    assert fields.items() <= wire.bodies[0].items()
    assert "temperature" not in wire.bodies[0]


async def test_a_setting_that_the_model_refuses_is_left_out_from_then_on(wire, connect):
    wire.script(error(400, "Unsupported value: 'temperature' does not support 0 with this model."), says("ok"))
    models = connect()
    for _ in range(2):
        assert (await ask(models, replace(HELLO, temperature=0))).text == "ok"
    assert ["temperature" in body for body in wire.bodies] == [True, False, False]


BLOCKED = "content_filter: PROHIBITED_CONTENT"


@pytest.mark.parametrize("answer", [chunks(finish=BLOCKED), page(200, {"choices": [{"finish_reason": BLOCKED}]})])
async def test_an_answer_that_gemini_blocks_is_a_refusal(wire, connect, answer):
    wire.script(answer)
    assert (await ask(connect("gemini"))).finish == "refusal"


async def test_thinking_that_only_the_total_shows_is_counted(wire, connect):
    wire.script(chunks({"usage": {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 425}}))
    assert (await ask(connect("gemini"))).usage == Usage(20, 405)


@pytest.mark.parametrize("dialect", ["openai", "anthropic"])
async def test_a_schema_that_branches_at_its_top_is_sent_as_one_object(wire, connect, dialect):
    text, by_id, by_url = {"type": "string"}, {"const": "id"}, {"const": "url"}
    branches = [{"properties": {"by": by_id, "id": text}}, {"properties": {"by": by_url}, "required": ["by"]}]
    schema = {"type": "object", "properties": {"note": text}, "oneOf": branches, "not": {"required": ["x"]}}
    wire.script(stream("[DONE]"))
    await ask(connect(dialect), replace(HELLO, tools=[replace(TOOLS[0], parameters=schema)]))
    [tool] = wire.bodies[0]["tools"]
    sent = tool["input_schema"] if dialect == "anthropic" else tool["function"]["parameters"]
    assert sent == {"type": "object", "properties": {"by": {"anyOf": [by_id, by_url]}, "id": text, "note": text}}


def test_any_history_becomes_valid_and_grows_only_at_its_end():
    chance = random.Random(1)
    for _ in range(300):
        messages = [random_message(chance) for _ in range(chance.randrange(12))]
        history, waiting, seen = normalize_history(messages), [], set()
        assert history[0].role == "user"
        for message in history:
            if message.role == "tool":
                assert message.call_id == waiting.pop(0)
                continue
            assert not waiting and (message.calls or message.images or message.text.strip())
            for made in message.calls:
                assert made.id not in seen and LEGAL_ID.fullmatch(made.id) and LEGAL_ID.fullmatch(made.name)
                assert isinstance(json.loads(made.arguments, parse_constant=pytest.fail), dict)
                seen.add(made.id)
                waiting.append(made.id)
        assert not waiting
        longer = normalize_history([*messages, Message("assistant", "more"), random_message(chance)])
        assert longer[: len(history)] == history


async def test_signed_reasoning_that_openrouter_refuses_is_left_out_from_then_on(wire, connect):
    def signs(name):
        details = [{"type": "reasoning.text", "index": 0, "text": "hm", "signature": name}]
        return chunks(delta(reasoning_details=details), call("look", "{}", index=0, id=name))

    raw = '{"error":{"message":"messages.1.content.0: Invalid `signature` in `thinking` block"}}'
    refusal = page(200, {"error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}})
    wire.script(signs("old"), refusal, signs("new"), says("ok"))
    models = connect("openrouter", model="anthropic/claude")
    await ask(models, await step(models, await step(models, replace(HELLO, effort="high"))))
    details = [[d for m in body["messages"] for d in m.get("reasoning_details", ())] for body in wire.bodies]
    assert [[detail["signature"] for detail in each] for each in details] == [[], ["old"], [], ["new"]]
    assert all(body["reasoning"] == {"effort": "high"} for body in wire.bodies)


@pytest.mark.parametrize("dialect", ["llama.cpp", None])
async def test_what_breaks_llama_cpps_grammar_is_left_out_of_a_schema(wire, connect, dialect):
    text = {"type": "string"}
    given_and_sent = {
        "long": (text | {"maxLength": 4000, "minLength": 1}, text | {"minLength": 1}),
        "many": ({"type": "array", "items": True, "maxItems": 5000}, {"type": "array", "items": {}}),
        "nested": ({"anyOf": [text | {"minLength": 3000}]}, {"anyOf": [text]}),
        "pattern": (text | {"pattern": r"^\d+$"}, text | {"description": r"Must match ^\d+$"}),
        "huge": ({"type": "integer", "minimum": 0, "maximum": 1e30}, {"type": "integer", "minimum": 0}),
        "odd": ({"type": "file"}, {}),
        "root": ({"$ref": "#"}, {}),
        "lost": ({"$ref": "#/$defs/lost"}, {}),
        "found": ({"$ref": "#/$defs/found"},) * 2,
        "data": ({"type": "object", "default": {"pattern": "x"}, "additionalProperties": False},) * 2,
    }
    given, sent = ({name: pair[side] for name, pair in given_and_sent.items()} for side in (0, 1))
    schema = {"type": "object", "properties": given, "$defs": {"found": text | {"maxLength": 2000}}}
    wire.script(says("ok"))
    for each in (dialect, "openai"):
        await ask(connect(each), replace(HELLO, tools=[replace(TOOLS[0], parameters=schema)]))
    simple, whole = (body["tools"][0]["function"]["parameters"] for body in wire.bodies)
    assert (simple, whole) == ({"type": "object", "properties": sent, "$defs": {"found": text}}, schema)
