"""Writes format-8.tar.gz, a data folder from before provenance was recorded.

Run it in a checkout of commit 47ff6b2, as: PYTHONPATH=. python PATH/TO/write_old_folder.py
"""

import asyncio
import re
import tarfile
import tempfile
from pathlib import Path

from bot.core.adapter import RetryLater
from bot.core.chat import Attachment
from bot.testing import ANA, BO, GROUP, FakeClock, FakeModel, Scenario, call, until
from tests.features.tasks.shell import run

ARCHIVE = Path(__file__).with_name("format-8.tar.gz")
CONFIG = {"gate": [{"tool": "exec", "level": "always"}, {"tool": "write_file", "level": "approve"}]}


async def scan(attachment):
    return b"Passport number scan4410"


async def in_the_group(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await ana.say("The dentist is Okafor")
    await bo.say("The dentist closes at five")
    bot.model.script(call("recall", query="dentist"), call("remind", text="Pills", when="every day 8am"), "It is set.")
    await bo.say("Remind me daily")
    await bo.say("Where is that?", quote="The dentist is Okafor")


async def in_private(bot):
    ana, bot.host.adapters["test"].fetch = bot.ana, scan
    await ana.say("My PIN is pin7731")
    bot.model.script(call("memory", action="remember", name="health", text="Has hayfever"))
    await ana.say("Remember that pollen makes me sneeze")
    await ana.use("memory", action="search", text="health")
    await ana.say("Keep this", attachments=[Attachment(kind="file", name="id.txt", ref="ref")])
    await ana.use("read_file", path=re.search(r"received/\S+txt", bot.model.last.prompt)[0])
    await run(ana, "yes job9902 | head -2000")
    bot.model.script(call("remind", text="Buy gift5120", in_seconds=60))
    await ana.say("Remind me of the present")
    await bot.clock.run_until(lambda: any("⏰" in reply for reply in ana.replies), step=10)
    await ana.use("web_search", query="")
    await ana.say("/compact")


async def leave_an_approval_unsent(bot):
    async def refuse(address, part):
        if address == bot.owner.address:
            raise RetryLater("down")

    bot.platform.on_send = refuse
    bot.model.script(call("write_file", path="notes.txt", content="plan8843"))
    await bot.bo.send("Write down my plan")
    await bot.bo.expect("approval")
    await until(lambda: len(bot.sql("SELECT 1 FROM outbox")) == 1)


async def live(folder):
    async with FakeModel() as model:
        bot = await Scenario(folder, model, FakeClock(), CONFIG, ()).start()
        try:
            for chapter in in_the_group, in_private, leave_an_approval_unsent:
                await chapter(bot)
            await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM search_queue"))
        finally:
            await bot.stop()


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(live(Path(scratch)))
        with tarfile.open(ARCHIVE, "x:gz") as archive:
            for name in "data/cardloop.db", "data/workspaces":
                archive.add(Path(scratch, name), name, filter=anonymous)
