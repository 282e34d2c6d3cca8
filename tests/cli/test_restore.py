# ruff: noqa: ASYNC240
"""What a restore must not bring back, and that a kill cannot harm one."""

import asyncio
import itertools
import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from bot import Feature
from bot.kit.text import format_key
from bot.store import backup
from bot.testing import ANA, BO, GROUP, Held, call, until
from tests.support.disk import contents, files_with

SECRET = "zanzibarquux"


@pytest.fixture
async def bot(bot, cardloop):
    Path("cardloop.yaml").write_text(json.dumps(bot.config))
    return bot


async def forget(person, text=SECRET):
    [(key,)] = person.scenario.sql("SELECT min(key) FROM events WHERE instr(content, ?)", text)
    return await person.say(f"/forget {format_key(key)}")


async def restore(bot, cardloop, file="copy.db"):
    await bot.stop()
    status, output = await cardloop("restore", file)
    assert status == 0, output
    return output


@pytest.mark.parametrize("fate", ["sound", "ruined", "deleted"])
async def test_what_was_erased_or_revoked_since_stays_so(bot, cardloop, fate):
    bot.model.script(call("memory", action="remember", name="health", text=f"Has {SECRET}"), f"{SECRET}, I see")
    await bot.ana.say(f"My diagnosis is {SECRET}")
    await bot.ana.say("The ferry leaves at 07:25")
    await bot.ana.say("/compact")
    await bot.bo.say("I owe marmosetgull")
    await bot.bo.say("/remind 1h pay marmosetgull")
    await cardloop("backup", "copy.db")
    await forget(bot.ana)
    await bot.bo.say("/forget all confirm")
    await bot.bo.use("write_file", path="new.txt", content="Written afterwards")
    for command in "/revoke test:3", "/revoke test:2", "/allow test:2":
        await bot.owner.say(command)
    await bot.stop()
    if fate == "ruined":
        bot.database.write_text("ruined")
    elif fate == "deleted":
        bot.database.unlink()

    output = await restore(bot, cardloop)
    assert "(2 in all)" in output and "Still revoked: test:3." in output
    assert not files_with(bot, SECRET) + files_with(bot, "marmosetgull") and files_with(bot, "Written afterwards")
    await bot.start()
    await bot.ana.say("Hello")
    assert "07:25" in bot.model.last.prompt and "07:25" in await bot.ana.say("/recall ferry")
    assert bot.sql("SELECT address FROM grants WHERE status = 'revoked'") == [("test:3",)]


async def test_the_same_copies_are_cut_and_nothing_else_goes(bot, cardloop):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    bot.model.script(f"Your code is {SECRET}4711")
    await ana.say("Make up a code for me")
    bot.model.script(call("recall", query="code"), call("remind", text="pills", in_seconds=9000), "Set.")
    await bo.say("Remind me of my pills")
    await bo.say("Is that right?", quote=f"Your code is {SECRET}4711")
    await bot.settled()
    await cardloop("backup", "copy.db")
    await forget(ana)
    left = bot.sql("SELECT * FROM events")
    await restore(bot, cardloop)
    assert bot.sql("SELECT * FROM events") == left and bot.sql("SELECT text FROM reminders") == [("pills",)]
    assert not files_with(bot, SECRET)


async def test_a_damaged_record_is_written_anew(bot, cardloop):
    await bot.ana.say(SECRET)
    await cardloop("backup", "copy.db")
    await forget(bot.ana)
    Path("data/removals.db").write_text("ruined")
    await restore(bot, cardloop)
    assert not files_with(bot, SECRET)


async def test_a_backup_made_after_an_erasure_keeps_what_followed_it(bot, cardloop):
    await bot.ana.say("Before")
    await bot.ana.say("/forget all confirm")
    await bot.ana.say("After")
    await cardloop("backup", "copy.db")
    assert "Erased again" not in await restore(bot, cardloop)
    assert "After" in contents(bot.database)


async def test_a_backup_carries_its_erasures_to_another_machine(bot, cardloop):
    await bot.ana.say(SECRET)
    await cardloop("backup", "older.db")
    await forget(bot.ana)
    await cardloop("backup", "copy.db")
    await bot.stop()
    shutil.rmtree("data")
    await restore(bot, cardloop)
    await restore(bot, cardloop, "older.db")
    assert not files_with(bot, SECRET)


async def test_a_message_that_the_backup_had_yet_to_answer_stays_erased(bot, cardloop):
    bot.model.script(held := Held())
    await bot.ana.send(f"Running {SECRET}")
    await held.reached.wait()
    await bot.ana.send("Queued marmosetgull")
    await cardloop("backup", "copy.db")
    held.release()
    await bot.settled()
    await forget(bot.ana)
    await forget(bot.ana, "marmosetgull")
    await restore(bot, cardloop)
    assert not files_with(bot, SECRET) + files_with(bot, "marmosetgull")
    await bot.start()
    assert await bot.ana.say("Hello") == "Noted."


async def test_a_removed_memory_and_an_undone_link_stay_so(bot, cardloop):
    for name in "diet", "pet":
        await bot.ana.use("memory", action="remember", name=name, text=f"Something about {name}")
    elsewhere = bot.bot.conversation("app:ana")
    await elsewhere.ask(re.search(r"/link \S+", await bot.ana.say("/link"))[0])
    await elsewhere.close()
    await cardloop("backup", "copy.db")
    await bot.ana.say("/memory forget diet")
    await bot.ana.say("/unlink")
    await restore(bot, cardloop)
    assert bot.sql("SELECT name FROM profile_entries") == [("pet",)] and not bot.sql("SELECT 1 FROM links")


async def test_a_third_partys_rows_are_erased_again_at_the_next_start(bot, cardloop):
    class Quotes(Feature):
        def erase_rows(self, db, erasure):
            db.executemany("DELETE FROM quotes WHERE key = ?", [(event.key,) for event in erasure.events])

    bot.features = [Quotes("quotes")]
    await bot.restart()
    await bot.ana.say(SECRET)
    await bot.ana.say("Harmless")
    bot.sql("CREATE TABLE quotes AS SELECT key, content FROM events WHERE type = 'external_input'")
    await cardloop("backup", "copy.db")
    await forget(bot.ana)
    await restore(bot, cardloop)
    await bot.start()
    await until(lambda: not files_with(bot, SECRET))
    assert bot.sql("SELECT content FROM quotes") == [("Harmless",)]


async def test_a_database_that_another_program_has_open_is_not_replaced(bot, cardloop, monkeypatch):
    monkeypatch.setattr("bot.cli.restoring.LOCK_SECONDS", 0)
    await cardloop("backup", "copy.db")
    await bot.ana.say("Keep me")
    await bot.stop()
    code = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('SELECT * FROM seen'); print(); input()"
    other = await asyncio.create_subprocess_exec(sys.executable, "-uc", code, bot.database, stdin=-1, stdout=-1)
    await other.stdout.readline()
    status, output = await cardloop("restore", "copy.db")
    await other.communicate(b"\n")
    assert status == 1 and "no other program" in output
    assert "Keep me" in contents(bot.database) and not list(Path("data/backups").iterdir())


async def test_a_kill_at_any_step_leaves_the_old_database_or_the_new(bot, cardloop, tmp_path):
    await bot.ana.say(SECRET)
    await bot.ana.say("Before the backup")
    await cardloop("backup", "copy.db")
    await forget(bot.ana)
    await bot.ana.say("Only in the log")
    await bot.settled()
    log = Path(f"{bot.database}-wal")
    await (await asyncio.create_subprocess_exec("cp", "-r", "data", "crashed")).wait()  # as a kill would leave it
    await bot.stop()
    assert b"Only in the log" in Path("crashed", log.name).read_bytes()

    killer = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tests.support.killing", tmp_path, "restore", "copy.db"),
        cwd=Path(__file__).parents[2],
        stdin=-1,
        stdout=-1,
    )
    outcomes = []
    for step in itertools.count(1):
        shutil.rmtree("data")
        shutil.copytree("crashed", "data", ignore=shutil.ignore_patterns("*.sock"))
        killer.stdin.write(f"{step}\n".encode())
        if (status := int(await killer.stdout.readline())) == 0:
            break
        assert status == -9
        with closing(sqlite3.connect(bot.database)) as db:
            said = {text for (text,) in db.execute("SELECT content FROM events")}
        assert not backup.damage(bot.database) and "Before the backup" in said and SECRET not in said, step
        outcomes.append(is_old := "Only in the log" in said)
        set_aside = list(Path("data/backups").glob("replaced-*/cardloop.db"))
        assert is_old or "Only in the log" in contents(set_aside[0]), step
        backup.remove_unfinished(Path("data"))  # as every start does
        assert not files_with(bot, SECRET) and not list(Path("data").rglob(".backup-*")), step
    killer.stdin.close()
    await killer.wait()
    assert len(outcomes) > 15 and set(outcomes) == {True, False}
    assert "Only in the log" not in contents(bot.database)
