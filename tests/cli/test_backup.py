# ruff: noqa: ASYNC240
import asyncio
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bot.core.errors import StoreError
from bot.store import schema
from tests.support.disk import contents


@pytest.fixture
async def bot(bot, cardloop):
    Path("cardloop.yaml").write_text(json.dumps(bot.config))
    return bot


async def test_a_backup_of_a_busy_bot_restores_over_a_ruined_database(bot, cardloop):
    await bot.ana.say("The key is under the mat")
    await bot.ana.say("/remind in 1 hour tea")
    saving = asyncio.ensure_future(cardloop("backup", "safe/copy.db"))
    while not saving.done():
        await bot.bo.say("Still talking")
    assert saving.result()[0] == 0 and Path("safe/copy.db").stat().st_mode & 0o777 == 0o600
    await bot.settled()
    await bot.host.store.empty_log()  # or the log would hold every page, and SQLite would find nothing ruined
    await bot.ana.say("Said after the backup")
    stale_log = Path(f"{bot.database}-wal").read_bytes()
    await bot.stop()
    bot.database.write_text("ruined")
    Path(f"{bot.database}-wal").write_bytes(stale_log)

    assert (await cardloop("restore", "safe/copy.db"))[0] == 0
    await bot.start()
    await bot.ana.say("Where is the key?")
    prompt = next(seen.prompt for seen in bot.model.requests if "Where is the key?" in seen.prompt)
    assert "under the mat" in prompt and "after the backup" not in prompt
    bot.clock.advance(3600)
    await bot.ana.expect("⏰")
    assert [file.read_text() for file in Path("data/backups").glob("*/cardloop.db")] == ["ruined"]


async def test_after_a_restore_nobody_inherits_a_newer_chats_files(bot, cardloop):
    await bot.owner.use("write_file", path="plan.txt", content="Olu's")
    await cardloop("backup", "copy.db")
    await bot.ana.use("write_file", path="diary.txt", content="Ana's")
    await bot.stop()
    await cardloop("restore", "copy.db")
    await bot.start()
    assert "does not exist" in await bot.bo.use("read_file", path="diary.txt")
    assert "Olu's" in await bot.owner.use("read_file", path="plan.txt")
    assert len(list(Path("data/workspaces").glob("*/diary.txt"))) == 1


async def test_a_backup_restores_onto_a_new_machine(bot, cardloop):
    await bot.ana.say("Moving house")
    await cardloop("backup", "copy.db")
    await bot.stop()
    shutil.rmtree("data")
    assert "no " in (await cardloop("backup", "other.db"))[1] and not Path("data").exists()
    await cardloop("restore", "copy.db")
    assert "Moving house" in contents(bot.database)


async def test_what_cannot_be_done_changes_nothing(bot, cardloop):
    await cardloop("backup", "copy.db")
    await bot.ana.say("Keep me")
    whole = Path("copy.db").read_bytes()
    assert "exists already" in (await cardloop("backup", "copy.db"))[1] and Path("copy.db").read_bytes() == whole
    assert "Cannot back up" in (await cardloop("backup", "copy.db/inside.db"))[1]
    assert "Stop it first" in (await cardloop("restore", "copy.db"))[1]
    await bot.stop()
    for content in b"", b"some text", whole[: len(whole) // 2]:
        Path("bad.db").write_bytes(content)
        assert "not a whole backup" in (await cardloop("restore", "bad.db"))[1]
    with closing(sqlite3.connect("foreign.db")) as db:
        db.execute("CREATE TABLE recipes (name)")
    assert "another program's" in (await cardloop("restore", "foreign.db"))[1]
    assert "Keep me" in contents(bot.database)


async def test_an_upgrade_waits_for_a_backup_that_can_undo_it(bot, cardloop, monkeypatch):
    await bot.ana.say("Before the upgrade")
    await bot.stop()
    scripts = schema.migrations()
    with monkeypatch.context() as newer:
        newer.setattr(schema, "migrations", lambda: scripts | {9000: "DELETE FROM events;\n"})
        (obstacle := Path("data/backups")).touch()
        with pytest.raises(StoreError, match="The database is unchanged"):
            await bot.start()
        obstacle.unlink()
        await bot.start()
        await bot.stop()
    assert not contents(bot.database)
    await cardloop("restore", f"data/backups/format-{max(scripts)}.db")
    await bot.start()
    assert "Before the upgrade" in contents(bot.database)
