import asyncio
import json
from dataclasses import replace

import pytest

from bot import Event, EventType, Feature, InputDetails, OutputDetails, tool
from bot.builtin.erasure import erasing
from bot.features.recall import groups
from bot.features.recall.searcher import Searcher
from bot.store import events, people
from bot.testing import ANA, BO, GROUP, OWNER, Reply, call, until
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


RETOLD = "They meet at Quillfeather pier."
ASK_GROUPS = call("recall", query="launch", groups=True)


def key_of(bot, text):
    return f"{bot.sql('SELECT min(key) FROM events WHERE instr(content, ?)', text)[0][0]:x}"


async def test_a_groups_message_cannot_be_erased_from_a_private_chat(bot):
    await overhear(bot.person(ANA, GROUP), PLAN)
    bot.model.script(ASK_GROUPS, RETOLD)
    await bot.ana.say("What did they say?")
    for person in bot.ana, bot.bo:
        assert "Nothing here has that key" in await person.say(f"/forget {key_of(bot, PLAN)}")
    assert bot.sql("SELECT 1 FROM events WHERE content = ?", RETOLD)


@pytest.mark.parametrize(("how", "said_by"), [("key", "member"), ("key", "bot"), ("all", "bot")])
async def test_erasure_follows_a_retelling_to_its_card_summary_quote_and_recall(bot, how, said_by):
    bot.model.script(PLAN if said_by == "bot" else "Fine.")
    await bot.person(ANA, GROUP).say(message := PLAN if said_by == "member" else "So where is it?")
    bot.model.script(ASK_GROUPS, RETOLD)
    await bot.ana.say("What did they say?")
    for number in range(8):
        await bot.ana.say(f"More {number} " * 50)
    await bot.ana.say("/compact")
    bot.model.script("I see Quillfeather on a card.")
    await bot.ana.say("Hello")
    digest = "Ana likes a regatta. The crew meets at Quillfeather pier."
    bot.sql("UPDATE archives SET state = json_set(state, '$.digest', ?)", digest)
    kept = bot.sql("SELECT conversation_id, block, state FROM archives")
    await bot.ana.say("/new")
    bot.model.script("Yes, Quillfeather.", "At Quillfeather, as I said.")
    await bot.ana.say("Sure?", quote=RETOLD)
    await bot.ana.say("/new")
    await bot.ana.say("Which pier did you say they meet at?")
    assert RETOLD in bot.model.last.last
    bot.sql("INSERT OR REPLACE INTO archives VALUES (?, ?, ?)", *kept[0])

    await bot.person(OWNER, GROUP).say(f"/forget {key_of(bot, message)}" if how == "key" else "/forget all confirm")
    assert not bot.sql("SELECT content, details FROM events WHERE instr(content || details, 'uillfeath')")
    assert not files_with(bot, "uillfeath") and files_with(bot, "Ana likes a regatta.")


@pytest.mark.parametrize("erased", ["after the search", "around it", "within it"])
async def test_an_erasure_that_crosses_a_search_leaves_no_copy(start, monkeypatch, erased):
    go_on = asyncio.Event()

    @tool(read_only=True)
    async def slow() -> str:
        """Wait."""
        await go_on.wait()
        return "Done."

    async def search():
        await bot.ana.send("What did they say?")
        await until(lambda: bot.sql("SELECT 1 FROM sources"))

    async def erase_files(*arguments, real=erasing.erase_files):
        if not bot.sql("SELECT 1 FROM sources"):
            await search()
        return await real(*arguments)

    async def forget():
        await ana.send(f"/forget {key_of(bot, PLAN)}")
        await ana.expect("Erased")
        go_on.set()

    async def declare(*arguments, real=groups.declare):
        await forget()
        await real(*arguments)

    bot = await start(Feature("slow", tools=[slow]))
    await overhear(ana := bot.person(ANA, GROUP), PLAN)
    bot.model.script(Reply(calls=[*call("slow").calls, *ASK_GROUPS.calls]))
    if erased == "after the search":
        await search()
        await forget()
    elif erased == "around it":
        monkeypatch.setattr(erasing, "erase_files", erase_files)
        await forget()
    else:
        monkeypatch.setattr(groups, "declare", declare)
        await bot.ana.send("What did they say?")
    await bot.ana.expect("Noted.")
    assert "regatta" not in bot.model.last.prompt and not files_with(bot, "uillfeath")


async def test_groups_are_searched_one_at_a_time_and_not_for_ever(start, past, monkeypatch):
    bot, running, real = await start(access={"policy": "open"}), [], Searcher.search

    async def search(*arguments):
        running.append(None)
        found = await real(*arguments)
        assert len(running) == 1
        running.clear()
        bot.clock.advance(15)
        return found

    for number in range(1, 5):
        await overhear(bot.person(ANA, -number), PLAN)
    monkeypatch.setattr(Searcher, "search", search)
    found = await past.recall(bot.ana, query="regatta", groups=True)
    assert found["count"] == 2 and "likeliest" in found["message"]


async def test_only_the_answers_that_the_group_heard_are_read_in_private(bot, past):
    for details, turn_has in [({"starred": True}, {}), ({"within": "1-0"}, {}), ({}, {"within": "1-0"}), ({}, {})]:
        request = InputDetails(source="agent", **turn_has) if not details else InputDetails()
        [asked] = await past.add(ana := bot.person(ANA, GROUP), "Go", details=request)
        fields = {"turn": asked.key, "details": OutputDetails(**details)}
        answer = Event(EventType.OUTPUT, asked.time, f"regatta {[*details]} {[*turn_has]}", **fields)
        await bot.host.store.write(events.append, 1, replace(asked, key=0, turn=asked.key))
        await bot.host.store.write(events.append, 1, answer)
    await overhear(ana, "Hello")
    found = await past.search(bot.ana, "regatta", groups=True)
    assert [text for text in found if "regatta" in text] == ["regatta [] ['within']"]


async def test_another_members_old_words_are_outside_content(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await overhear(bo, PLAN)
    for asker, uses_tool in (bo, False), (ana, False), (ana, True):
        await bot.person(OWNER, GROUP).say("/new")
        bot.model.script(*[call("recall", query="regatta")] * uses_tool)
        await asker.say("Go" if uses_tool else "Do you remember where the launch is?")
        assert PLAN in bot.model.last.prompt
        ctx = await bot.host.context(1, asker.sender)
        assert await bot.host.has_outside_content(ctx) == (asker is ana)
