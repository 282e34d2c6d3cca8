import asyncio
import contextlib
import random
import sqlite3
from unittest.mock import patch

import pytest

from bot.builtin.backups import Backups
from bot.core.adapter import SendError, Unreachable
from bot.core.chat import Role
from bot.core.events import Event, EventType
from bot.core.feature import Feature
from bot.kit.text import format_key
from bot.store import events
from bot.testing import ANA, BO, GROUP, Held, call, until

SECRET = "zanzibarquux"


def files_with(bot, text):
    files = (file for file in bot.database.parent.rglob("*") if file.is_file())
    # Closing the shared-memory file in the bot's own process would drop SQLite's locks on it.
    return [file.name for file in files if not file.name.endswith("-shm") and text.encode() in file.read_bytes()]


def key_of(bot, text):
    return format_key(bot.sql("SELECT min(key) FROM events WHERE instr(content, ?)", text)[0][0])


def contents(bot):
    return [content for (content,) in bot.sql("SELECT content FROM events ORDER BY key")]


async def confide(bot, person):
    bot.model.script(call("no_such_tool", about=SECRET), f"Sorry to hear of **{SECRET}**, get well soon")
    await person.say(f"My diagnosis is {SECRET}")
    return key_of(bot, SECRET)


async def test_all_needs_confirming_and_leaves_no_byte(bot):
    await confide(bot, bot.ana)
    await bot.bo.say("Bo's words stay")
    await bot.host.state("plugin", 1).set("note", SECRET)
    assert "/forget all confirm" in await bot.ana.say("/forget all")
    assert files_with(bot, SECRET)
    assert "backups" in await bot.ana.say("/forget ALL  Confirm")
    assert not files_with(bot, SECRET)
    assert contents(bot) == ["Bo's words stay", "Noted."]


async def test_a_key_takes_its_turn_and_quotes_of_it(bot):
    await bot.ana.say("Before")
    key = await confide(bot, bot.ana)
    bot.model.script(f"I meant {SECRET}")
    await bot.ana.say("What did you mean?", quote=f"hear of {SECRET}, get well")
    await bot.ana.say("After", quote="Before")
    assert SECRET in await bot.ana.say("/recall diagnosis")
    await bot.ana.say(f"/forget [evt_{key}|external_input]")
    assert not files_with(bot, SECRET)
    assert contents(bot) == ["Before", "Noted.", "What did you mean?", "[erased]", "After", "Noted."]
    await bot.ana.say("Still there?")
    assert "quoted text: Before" in bot.model.last.prompt
    assert "What did you mean?" in await bot.ana.say("/recall mean")


async def test_a_key_takes_what_was_recalled_of_it_and_of_that(bot):
    key = await confide(bot, bot.ana)
    bot.model.script(call("recall", items=[{"key": key}]), f"It was {SECRET}")
    await bot.ana.say("What was it?")
    bot.model.script(call("recall", items=[{"key": key_of(bot, "It was")}]), f"Again, {SECRET}")
    await bot.ana.say("Once more?")
    assert len(bot.sql("SELECT 1 FROM events WHERE speaker = 'recall' AND instr(content, ?)", SECRET)) == 2
    await bot.ana.say(f"/forget {key}")
    assert not files_with(bot, SECRET)
    assert contents(bot) == ["What was it?", "", "[erased]", "[erased]", "Once more?", "", "[erased]", "[erased]"]


@pytest.mark.parametrize("trouble", [Unreachable, SendError])
@pytest.mark.parametrize("everything", [False, True])
async def test_undelivered_answers_and_exports_go_too(bot, trouble, everything):
    async def refuse(address, part):
        if part.file or SECRET in part.text:
            raise trouble("refused")

    bot.platform.on_send = refuse
    bot.model.script(SECRET)
    for text in f"It is {SECRET}", "/export":
        await bot.ana.send(text)
        await bot.settled()
    assert len(bot.sql("SELECT 1 FROM outbox")) >= 2
    await bot.ana.send(f"/forget {'all confirm' if everything else key_of(bot, SECRET)}")
    await bot.clock.run_until(lambda: any("Erased" in reply for reply in bot.ana.replies), step=0.25)
    assert not files_with(bot, SECRET)


async def test_an_export_that_is_on_its_way_arrives_first(bot):
    await confide(bot, bot.ana)
    await bot.platform.gateway.accept([bot.ana.message(text) for text in ("/help", "/export", "/forget all confirm")])
    await bot.clock.run_until(lambda: any("Erased" in reply for reply in bot.ana.replies), step=0.25)
    assert [message for message in bot.ana.sent if message.file]


async def test_a_refused_command_erases_nothing_and_stops_no_turn(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    elsewhere = await confide(bot, bot.bo)
    await ana.say("Ana's words")
    bot.model.script(held := Held("Late."))
    await ana.send("Take your time")
    await until(lambda: bot.sql("SELECT 1 FROM turns"))
    before = contents(bot)
    for arguments, reply in [
        ("all confirm", "admins"),
        (key_of(bot, "Ana's"), "someone else's"),
        (elsewhere, "nothing was erased"),
        ("my dog", "/forget KEY"),
    ]:
        assert reply in await bo.say(f"/forget {arguments}")
    held.release()
    await ana.expect("Late.")
    assert contents(bot) == [*before, "Late."]


async def test_members_erase_their_own_and_admins_anyones(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await ana.say("First")
    await ana.say("Second")
    await ana.say(f"/forget {key_of(bot, 'First')}")
    bot.platform.admins.add(bo.sender.address)
    await bo.say(f"/forget {key_of(bot, 'Second')}")
    assert contents(bot) == []


@pytest.mark.parametrize("moment", ["files", "scrub"])
@pytest.mark.parametrize("everything", [False, True])
async def test_a_crash_midway_is_finished_and_later_messages_survive(start, moment, everything):
    reached = asyncio.Event()

    async def hang(*_):
        reached.set()
        await asyncio.Event().wait()

    bot = await start(feature := Feature("slow"))
    key = await confide(bot, bot.ana)
    with patch.object(*(feature, "erase_files") if moment == "files" else (bot.host.feature(Backups), "scrub"), hang):
        await bot.ana.send(f"/forget {'all confirm' if everything else key}")
        await reached.wait()
        await bot.ana.send("Sent afterwards")
        await bot.kill()
    await bot.start()
    await bot.ana.expect("(4 in all)")
    await bot.settled()
    assert contents(bot) == ["Sent afterwards", "Noted."] and not files_with(bot, SECRET)


async def test_all_takes_the_running_turn_and_what_waits_behind_it(bot):
    bot.model.script(Held())
    await bot.ana.send(f"First {SECRET}")
    await until(lambda: bot.sql("SELECT 1 FROM turns"))
    await bot.ana.send(f"Second {SECRET}")
    assert "stopped" in await bot.ana.say("/forget all confirm")
    assert not files_with(bot, SECRET)


async def test_the_terminals_input_history_goes(bot):
    (bot.database.parent / "terminal-history").write_text(f"+{SECRET}\n")
    await bot.ana.say("/forget all confirm")
    assert files_with(bot, SECRET)
    await bot.bot.conversation("terminal:main", role=Role.OWNER).ask("/forget all confirm")
    assert not files_with(bot, SECRET)


@pytest.mark.parametrize("seed", range(3))
async def test_no_byte_stays_however_conversations_share_pages(bot, seed):
    chance, people = random.Random(seed), [bot.ana, bot.bo, bot.owner]
    for person in people:
        await person.say("Hello")

    def fill(db):
        for _ in range(1500):
            here = chance.randint(1, 3)
            text = f"{SECRET}{here} " * chance.choice([1, 2, 5, 20, 60, 400])
            events.append(db, here, Event(EventType.INPUT, chance.randrange(10**12), text))

    await bot.host.store.write(fill)
    for here, person in enumerate(people, 1):
        assert files_with(bot, f"{SECRET}{here}")
        await person.say("/forget all confirm")
        assert not files_with(bot, f"{SECRET}{here}")


async def test_a_large_file_is_rewritten_at_the_next_start(bot):
    await bot.ana.say(SECRET * 5000)
    with patch("bot.builtin.erasure.erasing.MAX_BYTES_WHILE_RUNNING", 0):
        assert "next restart" in await bot.ana.say("/forget all confirm")
    size = bot.database.stat().st_size
    await bot.restart()
    assert bot.database.stat().st_size < size - len(SECRET) * 5000


async def test_a_crash_before_the_rewrite_leads_to_it_even_if_the_command_is_not_run_again(bot):
    await bot.ana.say(SECRET * 5000)
    with patch.object(bot.host.feature(Backups), "remove_fragments", side_effect=asyncio.Event().wait) as waiting:
        await bot.ana.send("/forget all confirm")
        await until(lambda: waiting.called)
        await bot.kill()
    bot.sql("DELETE FROM inbox")
    bot.sql("CREATE TABLE stray AS SELECT ?", SECRET)
    with contextlib.closing(sqlite3.connect(bot.database)) as db:
        db.executescript("PRAGMA secure_delete = OFF; DROP TABLE stray")
    assert files_with(bot, SECRET)
    await bot.start()
    assert not files_with(bot, SECRET)
