import asyncio
import re

import pytest

from bot import Completion, Event, EventType, ModelChoice
from bot.builtin.search import Search, key_batches
from bot.testing import ANA, BO, GROUP, Held, Reply
from tests.builtin.search.test_keys import key_of, load
from tests.support.disk import files_with

SETTINGS = {"enabled": True, "turns_per_call": 3, "quiet": "1h"}


def keys_or_answer(seen):
    numbers = re.findall(r"^(\d+)\. ", seen.last, re.MULTILINE)
    return "Noted." if seen.tools else "\n".join(f"{number}: zebrafish, pet" for number in numbers)


def key_calls(bot):
    return [seen for seen in bot.model.requests if not seen.tools]


async def idle(bot):
    """Let the chats be quiet for long enough, without waking the writer's own loop."""
    writer = bot.host.feature(Search).key_writer
    await bot.settled()
    writer._last_turns = {chat: (0, sender) for chat, (_, sender) in writer._last_turns.items()}
    await writer.write_where_quiet()


async def talk(person, *words):
    for word in words:
        await person.say(f"We bought {word} at the market")


@pytest.fixture
async def bot(start):
    bot = await start(search_keys=SETTINGS)
    bot.model.default = keys_or_answer
    return bot


async def test_a_stretch_of_turns_pays_for_one_call_and_imports_for_none(bot):
    await load(bot, *((f"Imported message about otters {number}", "") for number in range(5)))
    for word in "Bubbles", "plums":
        await talk(bot.ana, word)
        await idle(bot)
    await bot.crash()
    await bot.ana.say("ok thanks")
    await bot.settled()
    assert not key_calls(bot)
    bot.clock.advance(3600)
    await bot.clock.run_until(lambda: bot.sql("SELECT 1 FROM search_keys_progress"))
    [call] = key_calls(bot)
    assert "1 March 2027" in call.last and "otters" not in call.last and "3. " not in call.last
    assert "Bubbles" in await bot.ana.say("/recall zebrafish")
    await talk(bot.ana, "figs")
    await idle(bot)
    assert len(key_calls(bot)) == 1 and "zebrafish" not in bot.model.last.prompt


async def test_a_group_gets_keys_for_what_was_overheard_unless_it_is_shut_out(bot):
    await bot.person(BO, GROUP).send("Bubbles arrived in a jar", addressed=False)
    await talk(bot.person(ANA, GROUP), "plums", "figs", "pears")
    await talk(bot.ana, "plums", "figs", "pears")
    await bot.owner.say(f"/revoke {bot.ana.address}")
    await bot.person(BO, GROUP).say("Is that all")
    await idle(bot)
    [call] = key_calls(bot)
    assert "Bubbles" in call.last and len(bot.sql("SELECT 1 FROM search_keys")) == 4


@pytest.mark.parametrize(("reply", "calls"), [(Reply(status=400), 3), ("I would rather not.", 1)])
async def test_a_failing_model_is_not_asked_for_ever(bot, reply, calls):
    bot.model.default = lambda seen: "Noted." if seen.tools else reply
    await bot.restart(search_keys={"turns_per_call": 6})
    await talk(bot.ana, *"abcde")
    for word in "Bubbles", *"fghi":
        await talk(bot.ana, word)
        await idle(bot)
    assert len(key_calls(bot)) == calls and "Bubbles" in await bot.ana.say("/recall bubbles")


@pytest.mark.parametrize("during", [False, True])
async def test_keys_written_in_sight_of_an_erased_message_are_written_again(bot, during):
    await talk(bot.ana, "Bubbles", "insulin", "figs")
    bot.model.script(held := Held("1: 7xdiabetex7\n3: 7xdiabetex7"))
    writing = asyncio.create_task(idle(bot))
    await held.reached.wait()
    if not during:
        held.release()
        await writing
    await bot.ana.say(f"/forget {key_of(bot, 'insulin'):x}")
    held.release()
    await writing
    assert not files_with(bot, "xdiabetex7")
    await talk(bot.ana, "pears")
    await idle(bot)
    assert "insulin" not in bot.model.last.prompt and "Bubbles" in await bot.ana.say("/recall zebrafish")


@pytest.mark.parametrize(
    ("reply", "finish", "expected"),
    [
        ("Sure!\n```\n**1.** pet, Bubbles, pet.\n- [2] 宠物、金鱼\n9: stray\n```", "stop", {1: "pet", 2: "宠物, 金鱼"}),
        ('<think>\n1: hmm\n</think>{\n"2": ["pet", "9 June 2024"]\n}', "stop", {1: "", 2: "pet, 9 June 2024"}),
        ("1: -\n2: None", "stop", {1: "", 2: ""}),
        ("1: pet\n2: gol", "length", {1: "pet"}),
        ("1. Ana: We got Bubbles\n2. Ana: We got Bubbles", "stop", {}),
        ("1: " + " ".join(f"w{n}" for n in range(99)), "stop", {1: " ".join(f"w{n}" for n in range(20)), 2: ""}),
    ],
    ids=["decorated", "json", "nothing", "cut off", "echo", "endless"],
)
def test_replies_are_read_as_small_models_write_them(reply, finish, expected):
    asked = [Event(EventType.INPUT, 0, "We got Bubbles", key, speaker="Ana") for key in (1, 2)]
    completion = Completion(ModelChoice("fake", "m"), reply, finish=finish)
    assert key_batches.parse(key_batches.Batch(1, asked, asked), completion) == expected
