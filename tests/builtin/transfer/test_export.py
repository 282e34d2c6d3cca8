import asyncio
import io
import json
import random
import zipfile
from functools import partial
from unittest.mock import patch

from click.testing import CliRunner

from bot import ExportFile, Feature, Outgoing
from bot.cli import main
from bot.core.chat import Attachment
from bot.store import outbox
from bot.testing import ANA, BO, GROUP, workspace_in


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
    with patch("bot.builtin.transfer.export.PART_BYTES", 600):
        await bot.ana.say("/export")
    parts = [message for message in bot.ana.sent if message.file]
    assert len({part.file.name for part in parts}) == len(parts) > 1
    assert [row["text"] for part in parts for row in rows(part)][::2] == ["Message 0", "Message 1", "Message 2"]


async def zipped(person):
    """What a new export's archives hold."""
    before = len(person.sent)
    await person.say("/export")
    found = {}
    for message in person.sent[before:]:
        if message.file and message.file.name.endswith(".zip"):
            with zipfile.ZipFile(io.BytesIO(message.file.data)) as archive:
                found |= {name: archive.read(name) for name in archive.namelist()}
    return found


class Pantry(Feature):
    async def export(self, ctx, whole):
        return [ExportFile("../shelves.txt", "Everyone's" if whole else "Mine")]


async def test_an_export_holds_all_that_forget_all_destroys(start):
    bot = await start(Pantry("pantry"), gate=[{"tool": "exec", "level": "always"}])
    olu = bot.owner
    await olu.use("write_file", path="trip/行程.txt", content="Naxos")
    await olu.use("memory", action="remember", name="diet", text="Eats no meat")
    await olu.use("draft_skill", name="packing", description="Packs a bag", body="Roll the shirts.")
    await olu.use("exec", command="ln -s /etc/passwd link; mkfifo pipe; printf odd > $'\\xff'; echo built")
    for command in "/remind every day at 9:00 water the plants", "/skills disable translate", "/compact":
        await olu.say(command)
    await bot.host.state("counter", 1).set("sheep", 3)
    await bot.host.state("pantry", 1).set("token", "private")
    await bot.settled()
    await bot.host.store.write(fail_to_deliver, "Held")

    files = await zipped(olu)
    expected = {
        "workspace/trip/行程.txt": "Naxos",
        "workspace/_udcff": "odd",
        "profile/diet.md": "Eats no meat",
        "reminders/reminders.json": "water the plants",
        "skills/choices.json": '"translate": "off"',
        "skills/drafts/packing.md": "Roll the shirts.",
        "tasks/tasks.json": "echo built",
        "compaction/cards.txt": "Go ahead",
        "transfer/state.json": '"sheep": 3',
        "pantry/shelves.txt": "Everyone's",
    }
    assert {name: text for name, text in expected.items() if text.encode() not in files.get(name, b"")} == {}
    assert b"Held" in files.values() and b"private" not in files["transfer/state.json"]
    assert len([name for name in files if name.startswith("workspace/")]) == 2


def fail_to_deliver(db, text):
    outbox.add(db, 1, Outgoing(text=text))
    db.execute("UPDATE outbox SET status = 'failed'")


async def test_a_member_of_a_group_gets_only_their_own_things(start):
    bot = await start(Pantry("pantry"))

    async def fetch(attachment):
        return attachment.name.encode()

    bot.host.adapters["test"].fetch = fetch
    for person, word in (bot.person(ANA, GROUP), "quince"), (bot.person(BO, GROUP), "marmoset"):
        await person.say("A file", attachments=[Attachment(kind="file", name=word, ref=word)])
        await person.say(f"/remind 1h {word}")
        await person.use("memory", action="remember", name=word, text=f"Likes {word}")
    await person.use("write_file", path="shared.txt", content="ours")
    await bot.host.state("counter", 1).set("token", "private")
    own = await zipped(bot.person(ANA, GROUP))
    assert {name.partition("/")[0] for name in own} == {"workspace", "reminders", "profile", "pantry", "budget"}
    assert not any(word in str(own) for word in ("marmoset", "ours", "Everyone"))
    bot.platform.admins.add(f"test:{ANA}")
    everything = str(await zipped(bot.person(ANA, GROUP)))
    assert all(word in everything for word in ("quince", "marmoset", "ours")) and "private" not in everything


async def test_large_files_are_split_and_sent_one_part_at_a_time(bot):
    (folder := workspace_in(bot.folder)).mkdir(parents=True)
    written = {"film": random.Random(1).randbytes(25_000)}
    written |= {f"{'long' * 20}{n}": random.Random(n).randbytes(n * 20) for n in range(100)}
    for name, data in written.items():
        (folder / name).write_bytes(data)
    queued = []

    async def count(address, part):
        await asyncio.sleep(0.01)
        queued.append(len(bot.sql("SELECT 1 FROM outbox")))

    bot.platform.on_send = count
    with patch("bot.builtin.transfer.export.PART_BYTES", 10_000):
        files = await zipped(bot.ana)
    files["workspace/film"] = b"".join(files.pop(f"workspace/film.00{n}") for n in (1, 2, 3))
    assert files == {f"workspace/{name}": data for name, data in written.items()}
    parts = [message.file for message in bot.ana.sent]
    assert len({part.name for part in parts}) == len(parts) > 10 and max(len(part.data) for part in parts) <= 10_000
    assert max(queued) <= 2


async def test_what_cannot_be_read_is_named_and_the_rest_still_comes(start):
    class Broken(Feature):
        async def export(self, ctx, whole):
            raise KeyError

    class Lost(Feature):
        async def export(self, ctx, whole):
            return [ExportFile("gone.txt", partial((bot.folder / "gone").open, "rb")), ExportFile("here.txt", b"here")]

    bot = await start(Broken("broken"), Lost("lost"))
    files = await zipped(bot.ana)
    assert files["lost/here.txt"] == b"here" and "could not be read (2 in all)" in bot.ana.replies[-1]
    assert b"broken/" in files["not-included.txt"] and b"lost/gone.txt: No such file" in files["not-included.txt"]
