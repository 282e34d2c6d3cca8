"""Files that wait to be sent are held to the quota."""

import asyncio

from bot.core.adapter import Undeliverable
from bot.testing import Reply, until

STORED = "SELECT total(length(file)) FROM outbox"


async def test_sends_past_the_quota_are_refused_until_the_others_have_gone(bot, folder):
    await bot.restart(agents={"main": {"workspace": {"quota_mb": 2}}})
    (folder / "big").write_bytes(bytes(900_000))
    uploaded = asyncio.Event()
    bot.platform.on_send = lambda address, part: uploaded.wait()
    bot.model.script(Reply(calls=[("send_file", {"path": "big", "caption": f"Copy {n}"}) for n in range(5)]))
    await bot.ana.send("Send it over and over")
    await until(lambda: len(bot.model.requests) == 2)

    assert ["quota of 2 MB" in result for result in bot.model.last.results] == [False] * 2 + [True] * 3
    assert bot.sql(STORED) == [(1_800_000,)]
    uploaded.set()
    await bot.settled()
    assert "on its way" in await bot.ana.use("send_file", path="big")


async def test_a_file_that_can_never_be_sent_takes_no_room(bot, folder):
    async def refuse_files(address, part):
        if part.file:
            raise Undeliverable("no files here")

    (folder / "big").write_bytes(bytes(900_000))
    bot.platform.on_send = refuse_files
    await bot.ana.use("send_file", path="big")
    assert bot.sql(STORED) == [(0,)] and "no files here" in await bot.ana.say("/status")
