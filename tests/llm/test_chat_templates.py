"""The stand-ins here refuse what Mistral's and Gemma's chat templates refuse, by rules written after them."""

import json
import random
import re
from dataclasses import replace
from itertools import cycle, pairwise

import pytest

from bot.core.model import Message, ModelError, Request, ToolCall
from tests.llm.sdk import chat_says, checked
from tests.llm.wire import HELLO, PHOTO, ask, error, random_message, step

CALLED = [Message("assistant", "", (ToolCall("call_1", "look", "{}"),)), Message("tool", "found", call_id="call_1")]


def alternate(messages):
    return all((message["role"] == "user") == turn for message, turn in zip(messages, cycle([True, False])))


def any_server(messages):
    if any(one["role"] == other["role"] != "tool" for one, other in pairwise(messages)):
        return "The same role spoke twice"
    return None


def mistral(messages):
    talk = [each for each in messages if each["role"] in ("user", "assistant") and not each.get("tool_calls")]
    if not alternate(talk) or messages[-1]["role"] == "assistant":
        return "Jinja Exception: conversation roles must alternate"
    asked = [call["id"] for each in messages for call in each.get("tool_calls", ())]
    answered = [each["tool_call_id"] for each in messages if each["role"] == "tool"]
    if asked != answered or len(set(asked)) < len(asked) or not all(re.fullmatch("[A-Za-z0-9]{9}", i) for i in asked):
        return "Tool call IDs need length 9"
    return None


def gemma(messages):
    """A tool's result counts as a turn of the model's."""
    is_fine = alternate(messages[messages[0]["role"] == "system" :])
    return None if is_fine else "Jinja Exception: conversation roles must alternate"


def enforce(wire, template):
    fine = chat_says("Hi")

    async def answer(request):
        complaint = template(wire.bodies[-1]["messages"])
        return await (error(500, complaint) if complaint else fine)(request)

    wire.script(answer)


def as_prompt(body):
    """Roughly what a template makes of the messages."""
    pieces = []
    for message in body["messages"]:
        parts = message["content"] if isinstance(message["content"], list) else [{"text": message["content"] or ""}]
        pieces += [f"<{message['role']}>", json.dumps(message.get("tool_calls"))]
        pieces += [part.get("text", "<image>") for part in parts]
    return "".join(pieces)


@pytest.mark.parametrize("template", [any_server, mistral, gemma])
async def test_any_history_passes_keeps_its_images_and_grows_only_at_its_end(wire, connect, template):
    enforce(wire, template)
    models, chance = connect(), random.Random(2)
    await ask(models, replace(HELLO, messages=[*HELLO.messages, *CALLED, *HELLO.messages]))
    assert len(checked(wire)) <= 3
    for _ in range(60):
        wire.raw.clear()
        messages = [*(random_message(chance) for _ in range(chance.randrange(10))), Message("user", "And now?")]
        for more in [], [Message(chance.choice(["user", "assistant"]), "More"), *CALLED, Message("user", "Well?")]:
            await ask(models, Request("Be brief.", [*messages, *more]))
        shorter, longer = map(as_prompt, wire.bodies)
        assert shorter.count("<image>") == sum(len(message.images) for message in messages)
        assert longer.startswith(shorter) and "found" in longer[len(shorter) :]


async def test_a_mistral_by_name_is_right_at_the_first_request(wire, connect):
    enforce(wire, mistral)
    await ask(connect(model="Devstral-Small"), replace(HELLO, messages=[*HELLO.messages, *CALLED, *HELLO.messages]))
    assert len(wire.requests) == 1


async def test_joined_messages_keep_each_image_after_its_own_words(wire, connect):
    wire.script(chat_says("Hi"))
    messages = [Message("user", "Summary"), Message("user", "Ana's", images=(PHOTO,)), Message("user", "Bo's")]
    await ask(connect(), Request("", messages))
    assert as_prompt(checked(wire)[0]) == "<user>nullSummary\n\nAna's<image>Bo's"


@pytest.mark.parametrize("complaint", ["roles must alternate", "Unexpected role", "A tool call needs an id of 9 chars"])
async def test_a_template_that_nothing_satisfies_is_reported(wire, connect, complaint):
    wire.script(error(400, complaint))
    with pytest.raises(ModelError, match=complaint):
        await ask(connect())
    assert len(wire.requests) == 3


def ids(body):
    asked = [call["id"] for message in body["messages"] for call in message.get("tool_calls", ())]
    assert asked == [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    return asked


async def test_kimi_gets_its_own_ids_back_and_others_in_its_form(wire, connect):
    wire.script(chat_says(calls=[("functions.look:7", "look")]))
    kimi = connect(model="kimi-k3")
    request = await step(kimi, await step(kimi, replace(HELLO, messages=[*HELLO.messages, *CALLED])))
    await ask(kimi, request)
    assert ids(wire.bodies[-1]) == ["functions.look:0", "functions.look:7", "functions.look:2"]
    await ask(connect(), request)
    assert all(re.fullmatch(r"\w+", each) for each in ids(wire.bodies[-1]))
