import asyncio
import json
import re

import pytest

from bot.core.events import Event, EventType
from bot.store import events
from bot.testing import ANA, BO, GROUP, Held, Reply

PORTO = {"type": "remember", "name": "home", "fact": "Lives in Porto."}


@pytest.fixture
async def bot(start):
    return await start(profile={"extract": True})


def actions(*wanted):
    """Each cites the person's last message, unless it names a source."""

    def reply(seen):
        source = re.findall(r"\[(\w+)\] person", seen.last)[-1]
        return f"```json\n{json.dumps({'actions': [{'source': source} | action for action in wanted]})}\n```"

    return reply


async def all_read(bot):
    await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM profile_queue"), step=30)


async def queue(person, text):
    bot = person.scenario
    await person.say(text)
    await bot.settled()
    await bot.clock.run_until(lambda: bot.sql("SELECT 1 FROM profile_queue"), step=0.5)
    return f"{bot.sql('SELECT max(turn) FROM events')[0][0]:x}"


async def learn(person, text, reply):
    key = await queue(person, text)
    person.scenario.model.script(reply)
    await all_read(person.scenario)
    return key


async def system_prompt(person):
    await person.say("Hello")
    return person.scenario.model.last.messages[0]["content"]


async def test_a_fact_is_extracted_after_a_crash_and_cites_its_message(bot):
    key = await queue(bot.ana, "I live in Porto")
    await bot.crash()
    bot.model.script(actions(PORTO))
    await all_read(bot)
    assert not bot.model.last.tools and len(bot.model.requests) == 2
    assert f"home (key_fact): 2027-03: Lives in Porto. [{key}]" in await system_prompt(bot.ana)


async def test_twenty_turns_make_one_call_without_waiting_for_quiet(start):
    bot = await start(profile={"extract": True, "quiet": "1000d"})
    for number in range(20):
        await bot.ana.say(f"Message {number}")
    await bot.clock.run_until(lambda: len(bot.model.requests) == 21)
    assert bot.model.last.last.count("] person: ") == 20


async def test_the_five_layers_with_update_and_forget(bot):
    first = actions(
        PORTO,
        {"type": "set_cardinal", "trait": "ambitious"},
        {"type": "add_central", "traits": [f"trait{number}" for number in range(12)]},
        {"type": "add_secondary", "name": "drink", "fact": "Tea in the morning."},
        {"type": "set_requirement", "name": "brief", "fact": "Answer briefly."},
    )
    await learn(bot.ana, "All about me", first)
    second = actions(
        {"type": "update", "name": "Home", "fact": "Lives in Braga."},
        {"type": "set_cardinal", "trait": "generous"},
        {"type": "remove_central", "traits": ["trait0"]},
        {"type": "forget", "name": "drink"},
        {"type": "update", "name": "unknown", "fact": "Invented."},
        {"type": "remember", "name": "guess", "fact": "Invented.", "source": "abc"},
        {"type": "skip"},
    )
    await learn(bot.ana, "Things changed", second)
    assert "Lives in Porto" in bot.model.last.last

    prompt = await system_prompt(bot.ana)
    assert all(kept in prompt for kept in ("Braga", "generous", "brief (requirement)"))
    assert not any(gone in prompt for gone in ("Porto", "ambitious", "trait0", "Tea in", "Invented"))
    assert prompt.count("(central)") == 9


@pytest.mark.parametrize(
    "reply",
    ["Sure!", '{"actions": [{"type": "forget", "name": "home"}', '{"actions": 3}', '{"a":' * 5000 + "}" * 5000]
    + [json.dumps({"actions": [{"type": "forget", "name": "home"}, bad]}) for bad in ({"type": "wipe"}, None)],
    ids=range(6),
)
async def test_a_malformed_reply_changes_nothing(bot, reply):
    await learn(bot.ana, "I live in Porto", actions(PORTO))
    before = bot.sql("SELECT * FROM profile_entries")
    await learn(bot.ana, "More", reply)
    assert bot.sql("SELECT * FROM profile_entries") == before != []


async def test_a_failed_call_is_tried_again_later(bot):
    await queue(bot.ana, "I live in Porto")
    bot.model.script(Reply(status=402), actions(PORTO))
    await bot.clock.run_until(lambda: bot.sql("SELECT 1 FROM profile_queue WHERE retry_at"), step=30)
    await all_read(bot)
    assert "Porto" in await bot.ana.say("/memory")


async def test_private_entries_never_reach_a_group_or_another_person(bot):
    await learn(bot.ana, "I have a job offer", actions({"type": "remember", "fact": "Has a job offer."}))
    seen = len(bot.model.requests)
    ana = bot.person(ANA, GROUP)
    await learn(ana, "I live in Porto", actions(PORTO))
    await learn(bot.person(BO, GROUP), "She lies", actions({"type": "forget", "name": "home"}))

    assert "from Ana (test:2): 2027-03: Lives in Porto." in await system_prompt(bot.person(BO, GROUP))
    assert "job offer" not in await ana.use("memory", action="search", text="job", scope="global")
    assert "Porto" not in await system_prompt(bot.bo)
    assert "job offer" not in await ana.say("/memory") + await bot.bo.say("/memory")
    assert not any("job offer" in request.prompt for request in bot.model.requests[seen:])


@pytest.mark.parametrize("command", ["/forget {}", "/forget all confirm", "/memory forget all"])
async def test_a_late_extraction_cannot_bring_back_what_was_erased(bot, command):
    key = await queue(bot.ana, "I live in Porto")
    bot.model.script(held := Held(json.dumps({"actions": [PORTO]})))
    await bot.clock.run_until(held.reached.is_set, step=30)
    await bot.ana.say(command.format(key))
    held.release()
    await learn(bot.bo, "A later extraction, so the held one has ended", actions())
    assert not bot.sql("SELECT 1 FROM profile_entries")


async def test_erasing_any_source_of_an_entry_removes_it(bot):
    key = await learn(bot.ana, "I live in Porto", actions(PORTO))
    moved = {"type": "update", "name": "home", "fact": "Left Porto for Braga."}
    await learn(bot.ana, "I moved and got a cat", actions(moved, {"type": "remember", "fact": "Has a cat."}))
    assert "Porto" in await system_prompt(bot.ana)
    await bot.ana.say(f"/forget {key}")
    prompt = await system_prompt(bot.ana)
    assert "Porto" not in prompt and "Has a cat" in prompt


async def test_a_removed_entry_is_not_extracted_again_from_earlier_words(bot):
    await bot.ana.use("memory", action="remember", name="home", text="Lives in Porto.")
    await queue(bot.ana, "As I said, I live in Porto")
    await bot.ana.say("/memory forget home")
    await learn(bot.ana, "Nice weather", actions())
    assert "weather" in bot.model.last.last and "Porto" not in bot.model.last.last


async def test_imported_history_is_not_mined(bot):
    await bot.ana.say("First")
    imported = Event(EventType.INPUT, bot.clock.now_ms(), "An imported secret", sender="test:2", turn=7)
    await bot.host.store.write(events.append, 1, imported)
    await learn(bot.ana, "Second", actions())
    assert "First" in bot.model.last.last and "imported" not in bot.model.last.last


async def test_few_extractions_run_at_once_and_turns_do_not_wait(start):
    bot = await start(profile={"extract": True}, access={"policy": "open"})
    people = [bot.person(100 + number) for number in range(9)]
    await asyncio.gather(*(person.say("Hello") for person in people))
    await bot.settled()
    bot.model.default = held = Held('{"actions": []}')
    await bot.clock.run_until(lambda: len(bot.model.requests) >= 9 + 4, step=30)
    bot.model.script("At once.")
    assert await people[0].say("Quick!") == "At once."
    assert len(bot.model.requests) == 9 + 4 + 1
    held.release()
    await all_read(bot)


async def test_facts_that_the_model_gave_one_name_are_all_kept(bot):
    await learn(bot.ana, "I nurse in Porto", actions(PORTO, PORTO | {"fact": "Is a nurse."}))
    prompt = await system_prompt(bot.ana)
    assert "Lives in Porto." in prompt and "Is a nurse." in prompt
