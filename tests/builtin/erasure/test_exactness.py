"""/forget KEY takes every copy of a message's words, and leaves everything else as it was."""

import asyncio
import json
from collections import Counter

import pytest

from benchmarks import erasure as long_chat
from benchmarks.stage import Language
from bot import Feature, Note, Result, tool
from bot.builtin.erasure.wording import Wording
from bot.builtin.search import Search
from bot.builtin.transfer.export import to_line
from bot.builtin.transfer.importing import import_history
from bot.builtin.transfer.records import Times, from_record
from bot.core.host import Context
from bot.kit.history import pages
from bot.kit.stream import TurnDone
from bot.store import archives, conversations, events
from bot.testing import ANA, BO, GROUP, OWNER, Held, call, until
from tests.builtin.erasure.test_forget import SECRET, contents, files_with, key_of
from tests.features.tasks.shell import background, job_folders, statuses, workspace


async def forget(person, text):
    reply = await person.say(f"/forget {key_of(person.scenario, text)}")
    assert "Erased" in reply
    return reply


@pytest.fixture
def ana(bot):
    return bot.person(ANA, GROUP)


@pytest.fixture
def bo(bot):
    return bot.person(BO, GROUP)


@pytest.mark.parametrize(
    ("message", "text", "rest"),
    [
        ("I have lupus", "For **Lupus**, rest.", "For **[erased]**, rest."),
        ("Call me on 555 010 4567", "Number: 555 010 4567.", "Number: [erased]."),
        ("I am leaving my job today", "So you are leaving my job today?", "So you are [erased]?"),
        ("We will meet at the old school", "You meet at the old school.", "You [erased]."),
        ("我得了糖尿病", "糖尿病患者要少吃糖", "[erased]患者要少吃糖"),
        ("PIN 7731", '{"pin": 7731, "n": 1}', '{"[erased]": "[erased]", "n": 1}'),
        ("Café Zoë", json.dumps(["one\ncafé zoë"]), '["one\\n[erased]"]'),
        ("Can you help me plan it for 2027?", "I can help. The plan is for 2027.", "I can help. The plan is for 2027."),
        ("PIN 7731", '{\n  "a": [1.50, 7731],\n  "b": "é"\n}\n', '{\n  "a": [1.50, "[erased]"],\n  "b": "é"\n}\n'),
        ("The code is swordfish", "The code is sword…", "The code is sword…"),
    ],
)
def test_what_counts_as_a_copy(message, text, rest):
    assert Wording([message]).cut(text) == rest


async def test_a_later_answer_loses_only_the_words(bot):
    await bot.ana.say("I have lupus, can you help me plan my week?")
    bot.model.script("With lupus, rest on Monday.", "I can help with that plan.")
    for text in "And then?", "Anything else?":
        await bot.ana.say(text)
    assert "cut its words out of: 1" in await forget(bot.ana, "lupus")
    assert contents(bot) == [
        "And then?",
        "With [erased], rest on Monday.",
        "Anything else?",
        "I can help with that plan.",
    ]
    assert not files_with(bot, "lupus")


async def test_an_answer_that_was_never_shown_the_message_stays(bot):
    await bot.ana.say("I am off to Lisbon")
    await bot.ana.say("/new")
    bot.model.script("Lisbon.")
    await bot.ana.say("What is the capital of Portugal?")
    await forget(bot.ana, "off to")
    assert contents(bot) == ["What is the capital of Portugal?", "Lisbon."]


async def test_words_that_someone_else_says_are_theirs(bot, ana, bo):
    await ana.say(f"Mine is {SECRET}")
    bot.model.script(f"So you both have {SECRET}")
    await bo.say(f"I have {SECRET} too")
    await forget(ana, "Mine is")
    assert contents(bot) == [f"I have {SECRET} too", f"So you both have {SECRET}"]


async def test_a_recall_keeps_its_other_entries_and_its_turn_keeps_its_work(start):
    bot = await start(gate=[{"tool": "exec", "level": "always"}])
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await ana.say(f"The dentist is {SECRET}")
    await bo.say("The dentist closes at five")
    bot.model.script(call("recall", query="dentist"), call("remind", text="Pills", in_seconds=9999), "It is set.")
    await bo.say("Remind me")
    await background(bo)
    await forget(ana, SECRET)
    [(recalled,)] = bot.sql("SELECT content FROM events WHERE speaker = 'recall'")
    entries = [entry["content"] for entry in json.loads(recalled)["entries"]]
    assert {"The dentist closes at five", "[erased]"} <= set(entries)
    assert "It is set." in contents(bot) and "Pills" in await bo.say("/reminders")
    assert statuses(bot) == ["running"] and job_folders(bot) and not files_with(bot, SECRET)


async def test_anothers_running_turn_goes_on_without_the_words(bot, ana, bo):
    await ana.say(f"Mine is {SECRET}")
    bot.model.script(
        call("recall", query="mine"), held := Held(SECRET), lambda seen: f"Saw it: {SECRET in seen.prompt}"
    )
    await bo.send("Take your time")
    await held.reached.wait()
    assert "stopped" not in await forget(ana, SECRET)
    await bo.expect("Saw it: False")
    await bot.settled()
    assert not files_with(bot, SECRET)
    assert [event.cancelled for event in bo.stream if isinstance(event, TurnDone)] == [False, False]


async def test_anothers_write_finishes_first_and_is_not_repeated(start):
    begun, may_end, runs = asyncio.Event(), asyncio.Event(), []

    @tool(level="always")
    async def pay() -> str:
        """Pay."""
        begun.set()
        await may_end.wait()
        runs.append(1)
        return "Paid."

    bot = await start(Feature("payments", tools=[pay]))
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await ana.say(SECRET)
    bot.model.script(call("pay"))
    await bo.send("Pay it")
    await begun.wait()
    await ana.send(f"/forget {key_of(bot, SECRET)}")
    await until(lambda: bot.sql("SELECT 1 FROM inbox WHERE attempts"))
    may_end.set()
    await bot.clock.run_until(lambda: any("Erased" in reply for reply in ana.replies), step=0.25)
    await bot.settled()
    assert runs == [1] and contents(bot) == ["Pay it", "", "Paid.", "Noted."]


async def test_the_messages_own_running_turn_is_stopped(bot):
    bot.model.script(held := Held())
    await bot.ana.send(SECRET)
    await held.reached.wait()
    assert "stopped" in await forget(bot.ana, SECRET)
    await bot.settled()
    assert contents(bot) == [] and bot.ana.stream[-1].cancelled


@pytest.mark.parametrize("everything", [False, True])
async def test_a_third_partys_tool_and_note_in_another_chat(start, everything):
    @tool(read_only=True)
    async def backwards(ctx: Context, key: int) -> Result:
        """Read another chat's message backwards."""
        found = await ctx.host.store.read(events.get, 1, [key])
        return Result(found[key].content[::-1], sources=(key,))

    class Noting(Feature):
        sources = ()

        async def note(self, ctx):
            return Note(SECRET.upper()[::-1], self.sources) if self.sources else ""

    bot = await start(feature := Noting("mirror", tools=[backwards]))
    await bot.ana.say(SECRET)
    feature.sources = (key := int(key_of(bot, SECRET), 16),)
    bot.model.script(call("backwards", key=key), f"It reads {SECRET}")
    await bot.bo.say("What does it say?")
    feature.sources = ()
    await bot.bo.say("Thanks")
    await bot.ana.say(f"/forget {'all confirm' if everything else f'{key:x}'}")
    assert not any(files_with(bot, form) for form in (SECRET, SECRET[::-1], SECRET.upper()[::-1]))
    assert contents(bot) == ["What does it say?", "", "[erased]", "[erased]", "Thanks", "Noted."]


@pytest.mark.parametrize("waiting", [False, True])
async def test_work_that_a_feature_started_goes_with_the_turn(start, waiting):
    contexts = []

    @tool(level="always")
    async def later(ctx: Context) -> str:
        """Do it later."""
        contexts.append(ctx)
        return "Later."

    bot = await start(Feature("later", tools=[later]))
    bot.model.script(call("later"))
    await bot.ana.say("See to it")
    if waiting:
        bot.model.script(held := Held())
        await bot.ana.send("Keep busy")
        await held.reached.wait()
    await contexts[0].wake(f"Found {SECRET}", source="later")
    await (until(lambda: bot.sql("SELECT 1 FROM inbox")) if waiting else bot.settled())
    await forget(bot.ana, "See to it")
    await bot.settled()
    assert not files_with(bot, SECRET) and contents(bot) == ["Keep busy", "Noted."] * waiting


async def test_a_written_file_loses_the_words_and_no_other_file_is_touched(bot):
    bot.model.script(call("write_file", path="notes.txt", content=f"Milk\n{SECRET}\nEggs\n"))
    await bot.ana.say(f"Note down {SECRET}")
    (own := workspace(bot) / "mine.txt").write_text(SECRET)
    assert "Files that I wrote" in await forget(bot.ana, SECRET)
    assert (workspace(bot) / "notes.txt").read_text() == "Milk\n[erased]\nEggs\n" and own.read_text() == SECRET


async def test_the_digest_and_the_drafts_lose_only_what_repeats_it(bot, ana):
    await ana.say("I have lupus")
    bot.model.script(call("draft_skill", name="trips", description="Plans trips", body="Book early."))
    await bot.person(OWNER, GROUP).say("Draft a skill")
    digest = {"events": 4, "digest": "The group plans a trip. Ana has lupus. Bo books the train."}
    bot.sql("INSERT INTO archives VALUES (1, '', ?)", json.dumps(digest))
    await forget(ana, "lupus")
    assert (await bot.host.store.read(archives.get, 1)).digest == "The group plans a trip. Bo books the train."
    assert "Book early" in await bot.owner.say("/skills drafts")


async def test_an_expired_message_can_be_forgotten_by_its_author(start):
    bot = await start(agents={"main": {"memory": {"lifecycle": {"type_ttl": {"external_input": 1}}}}})
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    bot.model.script(f"I will remember {SECRET}")
    for text in f"Mine is {SECRET}", "One", "Two", "Three":
        await ana.say(text)
    key = key_of(bot, SECRET)
    await bot.person(OWNER, GROUP).say("/compact")
    bot.clock.advance(2 * 86_400)
    await bot.clock.run_until(lambda: "One" not in contents(bot))
    assert "someone else's" in await bo.say(f"/forget {key}")
    assert "Erased" in await ana.say(f"/forget {key}") and not files_with(bot, SECRET)


async def test_an_imported_history_keeps_its_provenance(bot):
    await bot.ana.say("I have lupus")
    await bot.ana.use("recall", query="have")
    zone, store = bot.host.config.zone, bot.host.store
    lines = [json.loads(to_line(event, zone)) async for page in pages(store, 1) for event in page]
    records = [from_record(line, Times(zone), "") for line in lines]
    await import_history(store, bot.bo.address, "en", records, lambda tally: None)
    await forget(bot.ana, "lupus")
    assert len(bot.sql("SELECT 1 FROM events WHERE conversation_id = 2 AND instr(content, 'lupus')")) == 2
    await forget(bot.bo, "lupus")
    assert not files_with(bot, "lupus")


async def test_the_work_does_not_grow_with_the_chat(start):
    """It is counted in steps of SQLite's virtual machine."""
    bot, steps = await start(), Counter()
    store = bot.host.store

    def forget_counting(db, chat, message):
        db._db.set_progress_handler(lambda: steps.update([chat.id]), 100)
        try:
            assert long_chat.forget(db, bot.host.features, chat, message)[1] == 1
        finally:
            db._db.set_progress_handler(None, 0)

    for person in bot.ana, bot.bo:
        await person.say(f"Mine is {SECRET}")
        await person.use("recall", query="mine")
        await person.say("/new")
    for person, count in (bot.ana, 300), (bot.bo, 6000):
        bot.clock.advance(86_400 * 10)
        chat = await store.read(conversations.find, person.address)
        [(key,)] = bot.sql("SELECT min(key) FROM events WHERE conversation_id = ?", chat.id)
        await store.write(long_chat.fill, chat.id, count, Language())
        await bot.host.feature(Search).indexer.catch_up(chat.id)
        await store.write(forget_counting, chat, (await store.read(events.get, chat.id, [key]))[key])
    assert steps[2] < 1.5 * steps[1]
