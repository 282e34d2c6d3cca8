"""What every adapter must do, shown by the real one inside a whole bot, against its platform's stand-in."""

import re

import pytest

from bot.core.chat import File, Outgoing
from bot.runtime import delivery
from bot.store import conversations
from bot.testing import Held, call
from tests.adapters.contract.platforms import PLATFORMS
from tests.support.connected import full_disk

LONG = "\n".join(f"第 p{number:03}x 行：河水流过老磨坊 🌊 and on to the sea." for number in range(400))

# A front end has no redelivery, size limit, send that can fail or upload, and has its own way to ask for approval.
platforms_only = pytest.mark.parametrize("chat", PLATFORMS, indirect=True)


def marks(text):
    return re.findall(r"p\d{3}x", text)


async def post(chat, message):
    conversation = await chat.bot.host.store.write(conversations.ensure, chat.address)
    await chat.bot.host.send(conversation.id, message)


async def test_a_message_is_answered(chat):
    chat.model.script("你好，Ana。")
    assert await chat.ask("早上好 🌞") == "你好，Ana。"
    assert "早上好 🌞" in chat.model.last.last


async def test_nothing_is_acknowledged_or_lost_while_the_store_fails(chat):
    await chat.ask("Hello")
    with full_disk() as commit:
        await chat.say("p001x")
        await chat.wait(lambda: commit.call_count >= 3)
        assert not chat.acknowledged
        await chat.say("p002x")
    await chat.wait(lambda: "p002x" in chat.model.last.prompt)
    await chat.settled()
    assert marks(chat.model.last.prompt) == ["p001x", "p002x"]


@platforms_only
async def test_a_message_that_comes_again_is_answered_once_even_after_a_crash(chat):
    chat.model.script("One.", "Two.", "Three.")
    message = await chat.say("p001x")
    await chat.expect("One.")
    await chat.repeat(message)
    await chat.ask("Go on")
    await chat.bot.crash()
    await chat.repeat(message)
    await chat.ask("Go on")
    assert chat.texts == ["One.", "Two.", "Three."]
    assert marks(chat.model.last.prompt) == ["p001x"]


@pytest.fixture
def many_parts(monkeypatch):
    """What is two messages on one platform is ten on another, and would go as a file there."""
    monkeypatch.setattr(delivery, "MAX_PARTS", 20)


@platforms_only
async def test_a_runaway_answer_arrives_whole_as_a_file(chat):
    chat.model.script(answer := "\n".join([LONG] * 6))
    await chat.say("Tell a story without an end")
    await chat.wait(lambda: chat.files)
    await chat.settled()
    assert chat.files == [("answer.txt", answer.encode())] and len(chat.texts) == 3


@pytest.mark.usefixtures("many_parts")
@pytest.mark.parametrize("answer", [LONG, LONG.replace("\n", " ")], ids=["lines", "one line"])
async def test_a_long_answer_arrives_whole_and_is_split_for_a_platform(chat, answer):
    chat.model.script(answer)
    shown = await chat.ask("Tell a long story")
    assert (len(chat.texts) > 1) == (type(chat) in PLATFORMS)
    assert marks(shown) == marks(answer) and shown.count("🌊") == 400


@platforms_only
async def test_sends_are_retried_in_order_after_a_fault(chat):
    chat.fail_sends(2)
    chat.model.script("First.")
    await chat.say("Hello")
    await chat.wait(lambda: chat.bot.host.delivery.stalled)
    await post(chat, Outgoing(text="Second."))
    await chat.settled()
    assert chat.texts == ["First.", "Second."]


async def test_a_turn_that_a_crash_cut_short_is_answered_once(chat):
    chat.model.script(held := Held(), "At last.")
    await chat.say("Think hard")
    await chat.wait(held.reached.is_set)
    await chat.bot.crash()
    await chat.expect("At last.")
    await chat.settled()
    assert chat.texts == ["At last."]


@platforms_only
@pytest.mark.usefixtures("many_parts")
async def test_a_split_answer_goes_on_after_a_crash_from_where_it_stopped(chat, monkeypatch):
    adapter = chat.bot.host.adapters[chat.name]

    async def send_then_fail(conversation, part, send=adapter.send):
        await send(conversation, part)
        chat.fail_sends(1000)

    monkeypatch.setattr(adapter, "send", send_then_fail)
    chat.model.script(LONG)
    await chat.say("Tell a long story")
    await chat.wait(lambda: chat.bot.host.delivery.stalled)
    await chat.bot.kill()
    assert len(chat.texts) == 1
    chat.recover()
    await chat.bot.start()
    await chat.settled()
    assert marks("\n".join(chat.texts)) == marks(LONG)


async def test_a_chat_can_be_written_to_unasked_after_a_restart(chat):
    await chat.ask("/remind 1h tea")
    await chat.bot.restart()
    chat.bot.clock.advance(3600)
    await chat.wait(lambda: len(chat.texts) > 1)
    await chat.settled()
    assert ["tea" in text for text in chat.texts[1:]] == [True]


@platforms_only
async def test_files_travel_both_ways(chat):
    data = bytes(range(256)) * 5
    await chat.upload("纪要.bin", data)
    await chat.expect("Noted.")
    [saved] = (chat.bot.folder / "data" / "workspaces").rglob("*纪要.bin")
    assert saved.read_bytes() == data
    await post(chat, Outgoing(text="Here it is.", file=File(name="报告.bin", data=data)))
    await chat.settled()
    assert chat.files == [("报告.bin", data)] and chat.texts[-1] == "Here it is."


async def test_every_command_is_answered_when_typed(chat):
    for command in chat.bot.bot.commands:
        reply = await chat.ask(f"/{command.name}")
        assert "There is no /" not in reply and "log has the details" not in reply, command.name
    assert chat.address in await chat.ask("/whoami")
    assert not chat.model.requests and not chat.bot.sql("SELECT error FROM outbox")


@pytest.mark.parametrize(("verb", "runs"), [("approve", ["prod"]), ("deny", [])])
@platforms_only
async def test_an_approval_is_decided_by_typing_what_the_question_shows(chat, deployed, verb, runs):
    chat.model.script(call("deploy", target="prod"), "Over.")
    await chat.say("Deploy")
    [command] = re.findall(rf"/{verb} \w+", await chat.expect("/approve"))
    await chat.say(command)
    await chat.expect("Over.")
    assert deployed == runs
