from dataclasses import replace

import pytest

from bot.core.model import Message, ModelChoice, ModelError, ToolCall, Usage
from bot.kit.stream import ReasoningDelta, TextDelta
from tests.llm.sdk import chat_says, checked, function_call, message, reasoning, responds, response
from tests.llm.wire import HELLO, KEY, TOOLS, ask, error, page, step

WORK = replace(HELLO, tools=TOOLS, effort="high")
LOOKING = [reasoning("a", "Hm."), message("Looking.", "commentary"), function_call("a")]
LOOKING += [reasoning("b"), function_call("b")]
CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
USE_RESPONSES = error(400, "Function tools with reasoning_effort are not supported. Please use /v1/responses instead.")


@pytest.fixture
def models(connect):
    return connect("openai", model="gpt-5.4-mini")


def serves(wire, responses=None, chat=None):
    routes = {RESPONSES: responses or responds(message("Hi")), CHAT: chat or chat_says("Hi")}
    wire.script(lambda request: routes[request.path](request))


def paths(wire):
    return [request.path for request in wire.requests]


def sealed(body):
    return [item["id"] for item in body["input"] if "encrypted_content" in item]


async def test_a_streamed_answer(wire, models):
    wire.script(responds(*LOOKING))
    seen = []
    completion = await models.complete(models.default, replace(WORK, temperature=0, max_output_tokens=5), seen.append)
    assert seen == [ReasoningDelta("Hm."), TextDelta("Lo"), TextDelta("oking.")]
    assert completion.calls == (ToolCall("call_a", "look", "{}"), ToolCall("call_b", "look", "{}"))
    assert (completion.text, completion.usage) == ("Looking.", Usage(30, 9, 20, 6))
    [body] = checked(wire)
    assert wire.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert body["tools"][0]["strict"] is False and "temperature" not in body
    assert body["max_output_tokens"] > 1000, "the reasoning would leave no room for the answer"


@pytest.mark.parametrize("answer", [responds(*LOOKING), page(200, response(*LOOKING))], ids=["streamed", "whole"])
async def test_an_answer_returns_item_for_item_but_only_to_its_producer(wire, models, answer):
    wire.script(answer)
    request = await step(models, WORK)
    await ask(models, request)
    await models.complete(ModelChoice("main", "gpt-6-sol"), request)
    first, own, other = (body["input"] for body in checked(wire))
    outputs = [{"type": "function_call_output", "call_id": f"call_{name}", "output": "found"} for name in "ab"]
    assert own == [*first, *LOOKING, *outputs]
    assert not any("id" in item for item in other) and other[-2:] == outputs


async def test_two_messages_in_one_answer_stay_apart(wire, models):
    items = [reasoning("a"), message("One moment.", "commentary"), message("Done.")]
    wire.script(responds(*items))
    request = await step(models, WORK)
    await ask(models, request)
    assert request.messages[-1].text == "One moment.\n\nDone." and checked(wire)[1]["input"][2:5] == items


@pytest.mark.parametrize(
    ("items", "text", "kept"),
    [
        (LOOKING, "Looking. Reminder set.", ["rs_a", "rs_b"]),
        (LOOKING, "", []),
        (LOOKING[3:], "Reminder set.", ["rs_b"]),
        ([message("Hi"), reasoning("cut")], "Hi", []),
        ([reasoning("a") | {"encrypted_content": None}, message("Hi")], "Hi", []),
    ],
    ids=["longer", "emptied", "added", "cut short", "not encrypted"],
)
async def test_no_reasoning_returns_without_the_item_that_followed_it(wire, models, items, text, kept):
    wire.script(responds(*items))
    question, answer, *results = (await step(models, WORK)).messages
    await ask(models, replace(WORK, messages=[question, replace(answer, text=text), *results, Message("user", "And?")]))
    body = checked(wire)[1]
    assert [item["id"] for item in body["input"] if item.get("type") == "reasoning"] == kept
    said = [item["content"] for item in body["input"] if item.get("role") == "assistant"]
    assert [each if isinstance(each, str) else each[0]["text"] for each in said] == ([text] if text else [])


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "The encrypted content gAAA could not be verified.", code="invalid_encrypted_content"),
        error(400, "Item 'rs_a' of type 'reasoning' was provided without its required following item."),
        error(404, "Item with id 'rs_a' not found."),
    ],
)
async def test_stale_reasoning_is_left_out_from_then_on(wire, models, refusal):
    wire.script(responds(*LOOKING), refusal, responds(reasoning("c"), function_call("c")))
    await ask(models, await step(models, await step(models, WORK)))
    assert [sealed(body) for body in checked(wire)] == [[], ["rs_a", "rs_b"], [], ["rs_c"]]
    assert all(body["reasoning"] == {"effort": "high"} for body in wire.bodies)


def failed(code, said="No."):
    return responds(status="failed", error={"code": code, "message": said})


def interrupted(code, said="No."):
    return responds(message("Hal"), ending=[{"type": "error", "code": code, "message": said}])


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (failed("server_error"), "server_error"),
        (failed("rate_limit_exceeded"), "rate_limited"),
        (failed("invalid_prompt"), "http_400"),
        (failed("image_too_large"), "http_400"),
        (interrupted("bio_policy"), "http_400"),
        (interrupted("context_length_exceeded"), "context_overflow"),
        (interrupted("insufficient_quota"), "insufficient_balance"),
        (responds(function_call("a"), ending=[]), "server_error"),
    ],
)
async def test_an_error_in_the_stream_is_told_by_its_kind(wire, connect, answer, reason):
    wire.script(answer)
    with pytest.raises(ModelError) as caught:
        await ask(connect(providers={"main": {"api_endpoint": f"{wire.url}/v1", "api": "responses"}}))
    assert caught.value.reason == reason and set(paths(wire)) == {RESPONSES}


@pytest.mark.parametrize(
    ("answer", "finish"),
    [
        (responds(*LOOKING, status="incomplete", incomplete_details={"reason": "max_output_tokens"}), "length"),
        (responds(*LOOKING, status="incomplete", incomplete_details={"reason": "content_filter"}), "refusal"),
        (responds(message("") | {"content": [{"type": "refusal", "refusal": "No."}]}), "refusal"),
    ],
)
async def test_an_answer_cut_short_or_refused_makes_no_calls(wire, models, answer, finish):
    wire.script(answer)
    completion = await ask(models, WORK)
    assert (completion.finish, completion.calls) == (finish, ()) and completion.text


@pytest.mark.parametrize("dialect", ["openai", None])
@pytest.mark.parametrize(
    ("model", "effort", "tools", "path", "level"),
    [
        ("gpt-5.4-mini", "high", TOOLS, RESPONSES, "high"),
        ("gpt-5.4-mini", "max", TOOLS, RESPONSES, "xhigh"),
        ("gpt-5.4-mini", "high", (), CHAT, "high"),
        ("gpt-5.4-mini", None, TOOLS, CHAT, "none"),
        ("gpt-5.4-pro", "off", (), RESPONSES, "medium"),
        ("gpt-5.6", None, TOOLS, RESPONSES, None),
        ("gpt-5.6", "max", (), CHAT, "xhigh"),
        ("gpt-6-luna", "off", TOOLS, RESPONSES, "none"),
        ("gpt-6-astra", "off", TOOLS, RESPONSES, "low"),
        ("gpt-6.2-sol", "max", TOOLS, RESPONSES, "max"),
        ("gpt-5.2", "high", TOOLS, CHAT, "high"),
        ("gpt-35-turbo", None, TOOLS, CHAT, None),
        ("gpt-oss-20b", "low", TOOLS, CHAT, "low"),
    ],
)
async def test_each_model_gets_the_api_and_the_effort_that_it_takes(
    wire, connect, dialect, model, effort, tools, path, level
):
    serves(wire)
    await ask(connect(dialect, model=model), replace(HELLO, effort=effort, tools=tools))
    [body] = checked(wire)
    assert (paths(wire), body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")) == ([path], level)


async def test_a_model_under_another_name_goes_where_its_server_points(wire, connect):
    serves(wire, chat=USE_RESPONSES)
    models = connect(model="my-deployment")
    for _ in range(2):
        assert (await ask(models, replace(HELLO, tools=TOOLS))).text == "Hi"
    assert paths(wire) == [CHAT, RESPONSES, RESPONSES]


@pytest.mark.parametrize("lack", [page(404, "Not Found"), page(405, ""), error(500, "not implemented"), error(400)])
async def test_a_relay_without_the_responses_api_serves_without_reasoning(wire, models, caplog, lack):
    serves(wire, responses=lack)
    assert [(await ask(models, WORK)).text for _ in range(2)] == ["Hi", "Hi"]
    assert paths(wire) == [RESPONSES, CHAT, CHAT] and checked(wire)[-1]["reasoning_effort"] == "none"
    assert caplog.text.count("has no Responses API") == 1


async def test_a_passing_outage_is_not_taken_for_a_missing_api(wire, models):
    wire.script(error(503), chat_says("Hi"), responds(message("Hi")), error(503), responds(message("Hi")))
    for _ in range(3):
        await ask(models, WORK)
    assert paths(wire) == [RESPONSES, CHAT, RESPONSES, RESPONSES, RESPONSES]


@pytest.mark.parametrize(("api", "remedy"), [("auto", "a relay that does"), ("chat", "providers.main.api is chat")])
async def test_a_model_that_cannot_do_without_it_names_the_remedy(wire, connect, api, remedy):
    serves(wire, responses=page(404, "Not Found"), chat=USE_RESPONSES)
    models = connect(model="gpt-6-astra", providers={"main": {"api_endpoint": f"{wire.url}/v1", "api": api}})
    with pytest.raises(ModelError, match=remedy) as caught:
        await ask(models, WORK)
    assert caught.value.needs_operator and (RESPONSES in paths(wire)) == (api == "auto")
