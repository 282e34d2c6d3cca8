"""Erasure reaches the copies of the database that the bot makes. `write_numbered_folder.py` shows what is in them."""

import asyncio
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from bot.builtin.backups import Backups
from bot.cli.restoring import restore
from bot.core.config import Config
from bot.kit.text import format_key
from bot.store import backup
from bot.testing import BO, GROUP, STRANGER, until, workspace_in
from tests.support.disk import contents, files_with

SECRET = "zanzibarquux"
OLD_FOLDER = Path(__file__).parents[2] / "promises" / "numbered-folder.tar.gz"
NOTES = {"test:2": "Ana's notes", "test:-100": "The group's notes", "test:3": "Bo's notes", "test:1": "Olu's notes"}


@pytest.fixture
def data(tmp_path):
    with tarfile.open(OLD_FOLDER) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path / "data"


@pytest.fixture
def start(start):
    async def later(**config):
        bot = await start(**config)
        bot.ids = iter(range(1000, 2000))  # the lower ones would be dropped as delivered before
        return bot

    return later


def notes(folder):
    return {address: (workspace_in(folder, address) / "notes.txt").read_text() for address in NOTES}


def rows(database, table, where="true"):
    with backup.read_only(database) as db:
        return db.execute(f"SELECT * FROM {table} WHERE {where}").fetchall()


async def forget(bot, text):
    [(key,)] = bot.sql("SELECT min(key) FROM events WHERE instr(content, ?)", text)
    return await bot.ana.say(f"/forget {format_key(key)}")


async def test_numbered_workspaces_go_to_their_own_chats(data, start):
    bot = await start()
    assert notes(bot.folder) == NOTES and len(list((data / "workspaces").iterdir())) == 4
    assert "Bo's notes" in await bot.bo.use("read_file", path="notes.txt")


@pytest.mark.parametrize("moved", range(4))
async def test_a_kill_while_workspaces_are_renamed_loses_none(data, start, moved):
    rename, left = Path.rename, iter(range(moved))

    def dying(path, target):
        if next(left, None) is None:
            raise ProcessLookupError(0, "killed")
        return rename(path, target)

    with patch.object(Path, "rename", dying), pytest.raises(Exception, match="killed"):
        await start()
    assert notes((await start()).folder) == NOTES


async def test_a_new_database_has_no_claim_to_numbered_workspaces(data, start):
    (data / "cardloop.db").unlink()
    bot = await start()
    await bot.owner.say("Hello")  # the first chat, as Ana's was
    await bot.restart()
    assert "does not exist" in await bot.owner.use("read_file", path="notes.txt")
    assert (data / "workspaces/1/notes.txt").read_text() == "Ana's notes"


async def test_a_numbered_workspace_that_turns_up_later_replaces_nothing(data, start):
    bot = await start()
    (data / "workspaces/1").mkdir()
    (data / "workspaces/1/notes.txt").write_text("Written by the older version")
    await bot.restart()
    assert notes(bot.folder) == NOTES and len(list(workspace_in(bot.folder).rglob("notes.txt"))) == 2


async def test_a_group_keeps_its_workspace_when_its_address_changes(bot):
    await bot.person(BO, GROUP).use("write_file", path="plan.txt", content="Friday")
    for old, new in (GROUP, -200), (-200, -300):
        await bot.platform.gateway.moved(f"test:{old}", f"test:{new}")
    assert "Friday" in await bot.person(BO, -300).use("read_file", path="plan.txt")


async def test_restoring_before_the_first_start_keeps_files_erasures_and_revocations(data, start, tmp_path, caplog):
    await asyncio.to_thread(restore, Config(data_dir=data), tmp_path / "early.db")
    assert notes(tmp_path) == NOTES
    bot = await start(access={"policy": "open"})
    assert not files_with(bot, "quincunxfig") and "We meet on Friday" in contents(bot.database)
    assert await bot.host.context(1, bot.person(STRANGER).sender) is None


async def test_a_copy_loses_the_erased_words_and_keeps_its_format_and_the_rest(data, start):
    bot = await start()
    upgrade, [replaced] = data / "backups/format-8.db", data.glob("backups/replaced-*/cardloop.db")
    assert len(files_with(bot, SECRET)) >= 3
    others = [rows(upgrade, table, "conversation_id != 1") for table in ("events", "projection", "searchable")]
    await forget(bot, SECRET)
    assert not files_with(bot, SECRET)
    assert others == [rows(upgrade, table, "conversation_id != 1") for table in ("events", "projection", "searchable")]
    live = bot.sql("SELECT key FROM events WHERE conversation_id = 1")
    for copy in upgrade, replaced:
        assert [(row[0],) for row in rows(copy, "events", "conversation_id = 1 ORDER BY key")] == sorted(live)
        assert len(rows(copy, "reminders")) == 1 and rows(copy, "pragma_user_version") == [(8,)]
        assert not backup.damage(copy)
    assert "I owe marmosetgull" in contents(replaced)


async def test_forget_all_reaches_a_chat_that_only_a_copy_has(data, start):
    bot = await start()
    await bot.bo.say("/forget all confirm")
    assert not files_with(bot, "marmosetgull") + files_with(bot, "Bo's notes") and files_with(bot, "Olu's notes")


async def test_expiry_reaches_the_copies(data, start):
    bot = await start(agents={"main": {"memory": {"lifecycle": {"global_ttl_days": 1}}}})
    bot.clock.advance(2 * 86_400)
    copies = [data / "backups/format-8.db", *data.glob("backups/replaced-*/cardloop.db")]
    await bot.clock.run_until(lambda: not files_with(bot, "marmosetgull") + files_with(bot, "Bring a hat"), step=60)
    assert all(not contents(copy) and rows(copy, "reminders") for copy in copies)


async def test_an_erasure_that_a_kill_kept_from_the_copies_reaches_them_at_the_next_start(data, start):
    bot = await start()
    with patch.object(bot.host.feature(Backups), "update_copies", asyncio.Event().wait):
        await bot.ana.send("/forget all confirm")
        await until(lambda: not bot.sql("SELECT 1 FROM events WHERE conversation_id = 1"))
        await bot.kill()
    bot.sql("DELETE FROM inbox")  # so that it is not the command, run again, that does it
    assert SECRET in str(contents(data / "backups/format-8.db"))
    await bot.start()
    assert not [name for name in files_with(bot, SECRET) if name.startswith("backups")]


async def test_a_copy_too_damaged_to_clean_is_deleted_and_other_files_are_left(bot, caplog):
    await bot.ana.say(SECRET)
    (folder := bot.database.parent / "backups" / "replaced-x").mkdir(parents=True)
    (folder / "cardloop.db").write_text(f"ruined {SECRET}")
    with closing(sqlite3.connect(foreign := folder.parent / "recipes.db")) as db, db:
        db.execute("CREATE TABLE recipes AS SELECT 'soup' AS name")
    await forget(bot, SECRET)
    assert not files_with(bot, SECRET) and "Deleting" in caplog.text and rows(foreign, "recipes")


async def test_a_killed_backups_partial_file_goes_wherever_it_was(bot, tmp_path):
    await bot.ana.say(SECRET)
    code = """if True:
        import os, pathlib, sys
        from bot.store import backup
        backup.sync = lambda _: (print(flush=True), input(), os.kill(os.getpid(), 9))
        backup.copy(*map(pathlib.Path, sys.argv[1:]))"""
    arguments = sys.executable, "-c", code, bot.database, tmp_path / "elsewhere" / "copy.db"
    saving = await asyncio.create_subprocess_exec(*arguments, stdin=-1, stdout=-1)
    await saving.stdout.readline()
    await bot.host.feature(Backups).update_copies()
    [partial] = (tmp_path / "elsewhere").glob("*/partial")  # one that is being written is left alone
    await saving.communicate(b"\n")
    assert SECRET.encode() in partial.read_bytes()
    await forget(bot, SECRET)
    assert not list((tmp_path / "elsewhere").iterdir()) and not list(bot.database.parent.glob(".backup-*"))


async def test_a_backup_that_is_being_written_during_an_erasure_is_cleaned_too(bot):
    await bot.ana.say(SECRET)
    (folder := bot.database.parent / "backups").mkdir(exist_ok=True)
    with patch.object(backup, "wait_for_unfinished", wraps=backup.wait_for_unfinished) as waiting:
        with backup.scratch_folder(bot.database.parent, inside=folder) as scratch:
            backup.write_copy(bot.database, scratch / "partial")
            forgetting = asyncio.create_task(forget(bot, SECRET))
            await until(lambda: waiting.called)
            (scratch / "partial").replace(folder / "nightly.db")
        await forgetting
    assert (folder / "nightly.db").exists() and not files_with(bot, SECRET)
