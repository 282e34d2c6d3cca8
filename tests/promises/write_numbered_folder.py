"""Wrote numbered-folder.tar.gz: a data folder whose workspaces bear numbers, with the copies that a bot leaves in it.

It ran in a checkout of commit 47ff6b2, as `python write_numbered_folder.py FILE`, and is never run again.
"""

import asyncio
import sys
import tarfile
import tempfile
from pathlib import Path

from bot.cli.restoring import restore
from bot.kit.text import format_key
from bot.store import backup
from bot.testing import BO, GROUP, FakeClock, FakeModel, Scenario, call


async def live(folder):
    async with FakeModel() as model:
        bot = await Scenario(folder, model, FakeClock(), {}, ()).start()
        config, group = bot.host.config, bot.person(BO, GROUP)
        await bot.ana.use("write_file", path="notes.txt", content="Ana's notes")
        model.script(call("memory", action="remember", name="health", text="Has zanzibarquux"), "Get well.")
        await bot.ana.say("My diagnosis is zanzibarquux")
        await bot.ana.say("The ferry leaves at 07:25", quote="Which ferry?")
        await bot.ana.say("/compact")
        await bot.ana.say("/remind in 3 days renew the passport")
        await bot.ana.say("Bring a hat")
        await group.use("write_file", path="notes.txt", content="The group's notes")
        await group.say("We meet on Friday")
        await group.say("The safe opens with quincunxfig")
        await bot.settled()
        backup.copy(bot.database, folder / "early.db")

        await bot.bo.use("write_file", path="notes.txt", content="Bo's notes")
        await bot.bo.say("I owe marmosetgull")
        await bot.stop()
        restore(config, folder / "early.db")  # it sets Bo's chat and workspace aside
        await bot.start()
        await bot.owner.use("write_file", path="notes.txt", content="Olu's notes")
        [(key,)] = bot.sql("SELECT key FROM events WHERE instr(content, 'quincunxfig')")
        await group.say(f"/forget {format_key(key)}")
        await bot.owner.say("/revoke test:900")
        await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM search_queue"))
        await bot.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:gz") as packed:
        asyncio.run(live(Path(scratch)))
        for path in Path(scratch).iterdir():
            packed.add(path, path.name)
