import asyncio
import json
from unittest.mock import patch

from click.testing import CliRunner

from bot.cli import main
from tests.support.scenario import ANA, BO, GROUP


def rows(message):
    return [json.loads(line) for line in message.file.data.splitlines()]


async def exported(person):
    await person.say("/export")
    return person.sent[-1]


async def test_an_export_round_trips_beside_the_running_bot(bot):
    await bot.ana.say("Line one\u2028line two 你好", quote="earlier")
    await bot.ana.use("no_such_tool", x=1)
    original = await exported(bot.ana)
    (bot.folder / "cardloop.yaml").write_text("timezone: UTC")
    for address in bot.ana.address, bot.bo.address:
        arguments = ["import", "-", "--config", str(bot.folder / "cardloop.yaml"), "--conversation", address]
        await asyncio.to_thread(CliRunner().invoke, main, arguments, input=original.file.data)

    assert rows(await exported(bot.ana)) == rows(original)
    copies = rows(await exported(bot.bo))
    was = {copy["key"]: copy["details"].pop("former_keys")[0] for copy in copies}
    assert [copy | {"key": was[copy["key"]], "turn": was[copy["turn"]]} for copy in copies] == rows(original)


async def test_in_a_group_members_get_their_own_and_admins_everything(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await bo.say("Bo's plan")
    await ana.say("Ana's plan", quote="Bo's plan")
    own = await exported(ana)
    assert [row["text"] for row in rows(own)] == ["Ana's plan", "Noted."] and b"Bo" not in own.file.data
    bot.platform.admins.add(ana.sender.address)
    assert len(rows(await exported(ana))) == 4


async def test_a_long_history_comes_in_parts(bot):
    assert "no messages" in await bot.ana.say("/export")
    for n in range(3):
        await bot.ana.say(f"Message {n}")
    with patch("bot.features.transfer.export.PART_BYTES", 600):
        await bot.ana.say("/export")
    parts = [message for message in bot.ana.sent if message.file]
    assert len({part.file.name for part in parts}) == len(parts) > 1
    assert [row["text"] for part in parts for row in rows(part)][::2] == ["Message 0", "Message 1", "Message 2"]
