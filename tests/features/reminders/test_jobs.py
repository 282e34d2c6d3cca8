"""Each waiting reminder has one job in the bot's schedule, whatever has happened to the database."""

import json
from pathlib import Path

from bot.kit.text import format_key
from bot.testing import until
from tests.cli.conftest import cardloop

__all__ = ["cardloop"]

HOUR = 3600


def jobs(bot):
    return bot.sql("SELECT CAST(id AS INTEGER), due FROM jobs WHERE feature = 'reminders' ORDER BY 1")


def waiting(bot):
    return bot.sql("SELECT id, due FROM reminders WHERE due IS NOT NULL AND NOT paused ORDER BY id")


async def forget(person, text):
    [(key,)] = person.scenario.sql("SELECT min(key) FROM events WHERE instr(content, ?)", text)
    await person.say(f"/forget {format_key(key)}")


async def test_every_change_to_a_reminder_reaches_its_job(bot):
    await bot.ana.use("remind", text="secret", in_seconds=HOUR)
    await forget(bot.ana, "secret")
    assert jobs(bot) == []
    for command, count in [
        ("/remind every day 9:00 pills", 1),
        ("/remind 1h tea", 2),
        ("/reminders snooze 3 2h", 2),
        ("/reminders snooze 2 3h", 3),
        ("/timezone Tokyo", 3),
        ("/reminders done 3", 2),
        ("/reminders cancel 2", 0),
        ("/remind 1h cake", 1),
        ("/forget all confirm", 0),
    ]:
        await bot.ana.say(command)
        assert jobs(bot) == waiting(bot) and len(jobs(bot)) == count, command


async def test_a_plain_reminder_outlasts_a_spell_without_access(bot):
    await bot.ana.say("/remind 1h tea")
    await bot.owner.say(f"/revoke {bot.ana.address}")
    await bot.owner.say(f"/allow {bot.ana.address}")
    assert len(jobs(bot)) == 1
    bot.clock.advance(HOUR)
    await bot.ana.expect("⏰ tea")


async def test_an_upgrade_schedules_the_reminders_that_are_waiting(bot):
    for text in "tea", "cake":
        await bot.ana.say(f"/remind 1h {text}")
    await bot.ana.say("/reminders done 2")
    await bot.stop()
    bot.sql("DELETE FROM jobs")
    bot.sql("DELETE FROM feature_versions WHERE feature = 'reminders'")
    await bot.start()
    assert jobs(bot) == [(1, bot.clock.ms + HOUR * 1000)]


async def test_one_that_was_waiting_in_a_backup_fires_after_an_erasure_and_a_restore(bot, cardloop):
    Path("cardloop.yaml").write_text(json.dumps(bot.config))  # noqa: ASYNC240
    await bot.ana.say("/remind 1h tea")
    await bot.ana.say("A secret")
    await cardloop("backup", copy := "data/backups/copy.db")
    bot.clock.advance(HOUR)
    await bot.ana.expect("⏰ tea")
    await forget(bot.ana, "A secret")
    await bot.stop()
    status, output = await cardloop("restore", copy)
    assert status == 0 and len(waiting(bot)) == 1, output

    bot.clock.advance(HOUR)
    await bot.start()
    await until(lambda: sum(text.startswith("⏰ tea") for text in bot.ana.replies) == 2)
    assert waiting(bot) == jobs(bot) == []
