"""Scheduled jobs in erasures, exports and backups."""

import io
import json
import zipfile
from datetime import timedelta

import pytest

from bot import Context, Feature, Job, Outgoing, Role, command, tool
from bot.builtin.backups import Restorable
from bot.store import backup
from bot.testing import ANA, BO, GROUP, call
from tests.builtin.erasure.test_forget import SECRET, key_of
from tests.support.disk import files_with


@tool(read_only=True)  # so that the Gate does not ask
async def later(ctx: Context, text: str) -> str:
    """Do it tomorrow."""
    await ctx.schedule(ctx.now() + timedelta(days=1), "later", text)
    return "Scheduled."


@command("later", "Do it tomorrow")
async def later_command(ctx, text):
    await ctx.schedule(ctx.now() + timedelta(days=1), "later", text)
    return "Scheduled."


class Later(Feature):
    def run_job(self, tx, job):
        tx.send(job.conversation_id, Outgoing(text=job.text, origin=job.origin))


@pytest.fixture
async def bot(start):
    return await start(Later("later", tools=[later], commands=[later_command]))


async def schedule(person, said, text):
    person.scenario.model.script(call("later", text=text), "Done.")
    await person.say(said)


def back_up(bot):
    backup.copy(bot.database, copy := bot.database.parent / "backups" / "nightly.db")

    def read(query):
        with backup.read_only(copy) as db:
            return db.execute(query).fetchall()

    return read


async def test_a_forgotten_turns_jobs_go_and_the_others_lose_its_words(bot):
    await schedule(bot.ana, f"My code is {SECRET}", "")
    await schedule(bot.ana, "Check it tomorrow", f"Try {SECRET} again")
    await schedule(bot.ana, "And the plants", "Water the plants")
    await schedule(bot.bo, "Mine too", "Feed the cat")
    in_copy = back_up(bot)
    await bot.ana.say(f"/forget {key_of(bot, 'My code')}")
    query = "SELECT text FROM jobs WHERE feature = 'later' ORDER BY text"
    assert bot.sql(query) == [("Feed the cat",), ("Try [erased] again",), ("Water the plants",)]
    assert in_copy(query) == [("Feed the cat",), ("Water the plants",)] and not files_with(bot, SECRET)


async def test_a_removed_jobs_text_is_cut_out_of_later_turns(bot):
    await schedule(bot.ana, "Make up a password", SECRET)
    bot.model.script(f"It was {SECRET}, I think")
    await bot.ana.say("What was it?")
    await bot.ana.say(f"/forget {key_of(bot, 'Make up')}")
    assert not files_with(bot, SECRET)


@pytest.mark.parametrize("everything", [False, True])
async def test_a_job_goes_from_another_conversation_too(bot, everything):
    await bot.ana.say("Tell Bo tomorrow")
    await bot.bo.say("Hello")
    turn = int(key := key_of(bot, "Tell Bo"), 16)
    job = Job("later", 2, "1", bot.clock.now_ms() + 10**9, bot.ana.sender, Role.MEMBER, turn, SECRET)
    await bot.host.store.write(lambda tx: tx.schedule(job))
    await bot.ana.say(f"/forget {'all confirm' if everything else key}")
    assert not files_with(bot, SECRET)


async def test_forget_all_takes_every_job_of_the_conversation(bot):
    for person, text in (bot.ana, SECRET), (bot.ana, ""), (bot.bo, "Feed the cat"):
        await person.say(f"/later {text}")
    in_copy = back_up(bot)
    await bot.ana.say("/forget all confirm")
    query = "SELECT text FROM jobs WHERE feature = 'later'"
    assert bot.sql(query) == in_copy(query) == [("Feed the cat",)]


async def test_a_backups_reminder_keeps_its_job_though_it_has_fired_since(bot):
    await bot.ana.say(SECRET)
    await bot.ana.say("/remind 1h tea")
    bot.sql("INSERT INTO feature_versions VALUES ('only_in_the_copy', 3)")
    in_copy = back_up(bot)
    versions = in_copy("SELECT * FROM feature_versions")
    bot.sql("DELETE FROM feature_versions WHERE feature = 'only_in_the_copy'")
    jobs = "SELECT id FROM jobs WHERE feature = 'reminders'"
    await bot.clock.run_until(lambda: not bot.sql(jobs), step=600)
    await bot.ana.say(f"/forget {key_of(bot, SECRET)}")
    assert in_copy("SELECT id, text FROM reminders WHERE due") == [(1, "tea")] and in_copy(jobs) == [("1",)]
    assert in_copy("SELECT * FROM feature_versions") == versions and not files_with(bot, SECRET)


async def test_a_condition_that_a_backup_cannot_run_costs_only_the_erased_rows(start):
    class Notes(Restorable):
        migrations = ("CREATE TABLE notes (text TEXT)",)
        rows_of_conversation = {"notes": "chat = :id"}

        def erase_rows(self, tx, erasure):
            tx.execute("DELETE FROM notes WHERE text = ?", (SECRET,))

    bot = await start(Notes("notes"))
    await bot.ana.say("Hello")
    bot.sql("INSERT INTO notes VALUES (?), ('Other')", SECRET)
    in_copy = back_up(bot)
    bot.sql("ALTER TABLE notes ADD COLUMN chat INTEGER")
    await bot.ana.say("/forget all confirm")
    assert in_copy("SELECT text FROM notes") == [("Other",)]


async def test_an_export_has_the_texts_of_jobs_and_a_member_gets_only_their_own(bot):
    async def exported(person):
        before = len(person.sent)
        await person.say("/export")
        await bot.settled()
        [data] = [sent.file.data for sent in person.sent[before:] if sent.file and ".zip" in sent.file.name]
        return [job["text"] for job in json.loads(zipfile.ZipFile(io.BytesIO(data)).read("transfer/scheduled.json"))]

    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    for person, text in (ana, "Water the plants"), (ana, ""), (bo, "Feed the cat"):
        await person.say(f"/later {text}")
    assert await exported(ana) == ["Water the plants"]
    bot.platform.admins.add(bo.sender.address)
    assert sorted(await exported(bo)) == ["Feed the cat", "Water the plants"]
