import json

import pytest

from bot.features.recall import groups
from bot.store import people
from bot.testing import ANA, BO, GROUP, OWNER, call
from tests.support.disk import files_with

PLAN = "The launch is on Quillfeather pier after the regatta"


async def overhear(person, text, **fields):
    await person.send(text, addressed=False, **fields)
    await person.scenario.settled()


async def test_a_member_reads_their_groups_messages_in_private_and_nothing_else(bot, past):
    bo, topic = bot.person(BO, GROUP), bot.person(ANA, f"{GROUP}/7")
    await overhear(bo, PLAN, group_title="Crew")
    await overhear(topic, "Launch snacks are sorted", topic_title="Food")
    bot.model.script(call("no_such_launch_tool"), "The launch is noted.")
    await bo.say("Go")
    await bot.ana.say("The launch scares me")

    entries = (await past.recall(bot.ana, query="launch", queries=["regatta"], groups=True))["entries"]
    said = {entry["content"]: entry.get("group") for entry in entries}
    assert (entries[0]["content"], said[PLAN], said["Launch snacks are sorted"]) == (PLAN, "Crew", "Crew › Food")
    assert (said["The launch scares me"], said["The launch is noted."]) == (None, "Crew")
    assert "no_such_launch_tool" not in str(entries)
    assert bot.sql("SELECT 1 FROM events WHERE speaker = 'recall' AND json_extract(details, '$.outside')")

    assert "set groups" in (await past.recall(bot.bo, query="regatta"))["message"]
    assert "No group was searched" in (await past.recall(bot.owner, query="regatta", groups=True))["message"]
    assert not {"The launch scares me", PLAN} & set(await past.search(topic, "launch", groups=True))
    [(step,)] = bot.sql("SELECT key FROM events WHERE type = 'thinking_plan' AND instr(details, 'no_such')")
    assert (await past.recall(bot.ana, items=[f"{step:x}"], groups=True))["misses"] == 1
    assert "at most 5" in await bot.ana.use("recall", queries=list("abcdef"))


@pytest.mark.parametrize("change", ["left", "revoked", "removed", "failing"])
async def test_access_is_checked_again_for_each_search_and_each_page(bot, past, change):
    await overhear(bot.person(ANA, GROUP), f"{PLAN}{' and so on' * 500}")
    [entry] = (await past.recall(bot.ana, query="regatta", groups=True))["entries"]
    rest = [{"key": entry["key"], "offset": entry["next_offset"]}]
    assert (await past.recall(bot.ana, items=rest))["count"] == 1
    if change == "left":
        bot.platform.members.clear()
    elif change == "revoked":
        await bot.owner.say(f"/revoke test:{GROUP}")
    elif change == "removed":
        bot.sql("INSERT INTO blocked (conversation_id) SELECT id FROM conversations WHERE group_address NOT NULL")
    else:
        bot.platform.members = None
    assert (await past.recall(bot.ana, items=rest, groups=True))["count"] == 0
    assert not await past.search(bot.ana, "regatta", groups=True)


async def test_a_linked_chat_counts_but_someone_elses_private_chat_does_not(bot, past):
    await overhear(bot.person(ANA, GROUP), PLAN)
    await bot.host.store.write(people.link, bot.ana.address, bot.bo.address)
    assert await past.search(bot.bo, "regatta", groups=True) == [PLAN]
    assert not await past.search(bot.person(ANA, OWNER), "regatta", groups=True)


async def test_of_many_groups_only_the_likeliest_are_asked_about(start, past, monkeypatch):
    monkeypatch.setattr(groups, "MAX_GROUPS", 2)
    bot = await start(access={"policy": "open"})
    for number in range(1, 6):
        await overhear(bot.person(BO, -number), PLAN if number == 1 else "Lunch?")
        bot.clock.advance(1)
    await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM search_queue"))
    bot.platform.members.clear()
    bot.platform.members["test:-1"].add(bot.ana.address)
    found = await past.recall(bot.ana, query="regatta", groups=True)
    assert found["count"] == 1 and "likeliest" in found["message"] and len(bot.platform.members) == 2


@pytest.mark.parametrize("how", ["key", "all"])
async def test_erasing_the_original_erases_the_copies(bot, how):
    ana = bot.person(ANA, GROUP)
    if how == "all":
        await overhear(ana, f"Shall we say: {PLAN}")
        bot.clock.advance(86_400)
    await overhear(ana, PLAN)
    await bot.ana.say("My own launch is a rocket")
    bot.model.script(call("recall", query="launch", groups=True, since=bot.clock.now().isoformat()), PLAN, PLAN)
    await bot.ana.say("What did they say?")
    assert [entry["content"] for entry in json.loads(bot.model.last.results[0])["entries"]].count(PLAN) == 1
    await bot.ana.say("Once more?")
    [(key,)] = bot.sql("SELECT min(key) FROM events WHERE content = ?", PLAN)
    await bot.person(OWNER, GROUP).say(f"/forget {key:x}" if how == "key" else "/forget all confirm")
    await bot.ana.say("Hello again")
    assert "regatta" not in bot.model.last.prompt and "is a rocket" in bot.model.last.prompt
    assert not files_with(bot, "uillfeath")
