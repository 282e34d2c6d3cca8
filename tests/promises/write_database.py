"""Writes this release's database into this folder: python -m tests.promises.write_database

Run it for each release that adds a migration. The files of earlier releases are never written again.
"""

import asyncio
import gzip
import re
import tempfile
from importlib.metadata import version
from pathlib import Path

from bot.core.adapter import RetryLater, Undeliverable, Unreachable
from bot.core.chat import Outgoing
from bot.store import backup, conversations
from bot.testing import ANA, BO, GROUP, STRANGER, FakeClock, FakeModel, Held, Scenario, until
from tests.features.tasks.shell import run

FOLDER = Path(__file__).parent
ELSEWHERE = "app:ana"
CONFIG = {
    "profile": {"extract": True},
    "agents": {"main": {"meditation": {"enabled": True}}},
    "gate": [{"tool": "exec", "level": "always"}],
    "access": {"allow": [*(f"test:{chat}" for chat in (ANA, BO, GROUP, 4, 5)), ELSEWHERE]},
}


async def talk(bot):
    ana, group = bot.ana, bot.person(BO, GROUP)
    for text in "The ferry to Naxos leaves at 07:25", "我的护照在蓝色抽屉里", "Bring sunscreen 🌞", "And a hat":
        await ana.say(text)
    await run(ana, "echo build-ok | tr a-z A-Z")
    await ana.use("memory", action="remember", name="diet", text="Eats no meat")
    await ana.say("/compact")
    await ana.say("The hotel is called Kalliste")
    await group.say("We meet on Friday")
    await bot.platform.gateway.moved(group.address, "test:-200")


async def choose(bot):
    for command in (
        "/timezone Europe/Berlin",
        "/style concise",
        "/skills disable translate",
        "/skills pin deploy-watch",
        "/remind in 3 days renew the passport",
        "/remind every day at 9:00 water the plants",
    ):
        await bot.ana.say(command)
    await bot.bo.say("/lang zh")
    await bot.person(STRANGER + 1).send("May I come in?")
    await bot.owner.say(f"/allow test:{STRANGER}")
    await bot.owner.use("draft_skill", name="packing", description="Packs a bag", body="Roll the shirts.")
    elsewhere = bot.bot.conversation(ELSEWHERE)
    await elsewhere.ask(re.search(r"/link \S+", await bot.ana.say("/link"))[0])
    await elsewhere.close()
    await bot.settled()


async def leave_unfinished(bot):
    troubles = {"Held for Bo": Unreachable("blocked"), "Never taken": Undeliverable("too large")}

    async def refuse(address, part):
        if part.text != "First half":
            raise troubles.get(part.text, RetryLater("down"))

    bot.platform.on_send = refuse
    for chat, text in (BO, "Held for Bo"), (BO, "Never taken"), (4, "First half\fSecond half"):
        conversation = await bot.host.store.write(conversations.ensure, f"test:{chat}")
        await bot.host.send(conversation.id, Outgoing(text=text))
    await until(lambda: len(bot.sql("SELECT 1 FROM outbox WHERE status != 'pending' OR parts_sent")) == 3)
    bot.model.script(held := Held())
    await bot.person(5).send("Cut off in the middle")
    await held.reached.wait()
    await bot.person(5).send("Waiting in the inbox")


async def live(folder):
    async with FakeModel() as model:
        bot = await Scenario(folder, model, FakeClock(), CONFIG, ()).start()
        try:
            for chapter in talk, choose, leave_unfinished:
                await chapter(bot)
            await bot.clock.run_until(
                lambda: bot.sql("SELECT 1 FROM usage") and not bot.sql("SELECT 1 FROM search_queue")
            )
            backup.copy(bot.database, folder / "copy.db")
        finally:
            await bot.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(live(Path(scratch)))
        packed = gzip.compress(Path(scratch, "copy.db").read_bytes(), mtime=0)
    with (FOLDER / f"{version('cardloop')}.db.gz").open("xb") as file:
        file.write(packed)
