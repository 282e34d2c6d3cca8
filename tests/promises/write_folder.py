"""Writes this version's data folder as NAME.data.tar.gz, beside this file: python -m tests.promises.write_folder NAME

Run it with a new name for each release that adds a migration. The files of earlier releases are never written again.
0.1.0.db.gz is older than `keep`, and holds only the database.
"""

import asyncio
import re
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import AsyncMock, patch

from bot import Adapter, Attachment
from bot.core.adapter import RetryLater, Undeliverable, Unreachable
from bot.core.chat import Outgoing
from bot.store import backup, conversations
from bot.testing import ANA, BO, GROUP, STRANGER, FakeClock, FakeModel, Held, Scenario, until
from tests.features.tasks.shell import run
from tests.support.documents import pdf

FOLDER = Path(__file__).parent
ELSEWHERE = "app:ana"
CONFIG = {
    "profile": {"extract": True},
    "search_keys": {"enabled": True, "turns_per_call": 2, "quiet": "1m"},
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


def keys_or_answer(seen):
    found = re.search(r"^(\d+)\. .*Bubbles", seen.last, re.M)
    return f"{found[1]}: goldfish" if found and not seen.tools else "Noted."


async def keep(bot):
    owner = bot.owner
    await owner.say("/instructions Sign every answer with a wave")
    with patch.object(Adapter, "fetch", AsyncMock(return_value=pdf("Welcome", "The notice period is three months."))):
        await owner.send("My lease", attachments=[Attachment(kind="file", name="lease.pdf", ref="lease")])
        await bot.settled()
    await owner.say("/recall notice period")
    await owner.say("We got Bubbles from the market today")
    await owner.use("write_file", path="forecast.txt", content="Calm")
    await owner.use("watch", command="cat forecast.txt", every="7d")
    await bot.clock.run_until(lambda: bot.sql("SELECT 1 FROM search_keys WHERE instr(words, 'goldfish')"))
    await owner.use("read_file", path="forecast.txt")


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
    async with FakeModel(keys_or_answer) as model:
        bot = await Scenario(folder, model, FakeClock(), CONFIG, ()).start()
        try:
            for chapter in talk, choose, keep, leave_unfinished:
                await chapter(bot)
            await bot.clock.run_until(
                lambda: bot.sql("SELECT 1 FROM usage") and not bot.sql("SELECT 1 FROM search_queue")
            )
            backup.copy(bot.database, folder / "copy.db")
        finally:
            await bot.stop()


if __name__ == "__main__":
    [name] = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(live(Path(scratch)))
        with tarfile.open(FOLDER / f"{name}.data.tar.gz", "w:gz") as packed:
            Path(scratch, "copy.db").replace(Path(scratch, "data/cardloop.db"))  # as it was before the bot stopped
            packed.add(Path(scratch, "data"), "data")
