"""No message lost and no answer repeated. CARDLOOP_LONG_TESTS=1 runs the long forms."""

import asyncio
import json
import os
import random
import re
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from adapters.matrix.encryption import Encryption
from bot import Outgoing
from bot.testing import until
from bot.testing.scenario import PENDING

IS_LONG = bool(os.environ.get("CARDLOOP_LONG_TESTS"))
BACKLOG, MESSAGES, KILLS = (500, 200, 20) if IS_LONG else (160, 12, 2)
MISHAPS = ["nothing", "ids are forgotten", "the device is deleted"] + ["the server restarts"] * IS_LONG


def marks(text):
    return re.findall(r"m\d{3}x", text)


async def lose_an_answer(stage, room):
    """Have the homeserver take an answer, and the bot not learn of it."""

    async def lose_it():
        stage.relay.after_send = None
        return True

    stage.bot.clock.advance(1)  # for what is as old as its login, the bot looks in the room anyway
    stage.relay.after_send = lose_it
    await stage.ask(stage.ana, room, "Hello", "Noted.")
    await until(lambda: stage.bot.host.delivery.stalled)


async def test_a_backlog_arrives_whole_and_in_order(stage):
    ana, bot = stage.ana, stage.bot
    room = await stage.room(ana, encrypted=True)
    await bot.kill()
    for text in (said := [f"m{number:03}x" for number in range(BACKLOG)]):
        await ana.say(room, text)
    stage.configure(adapters={"matrix": {"rate_limit": True}})
    await bot.start()
    stored = "SELECT content FROM events WHERE type = 'external_input' ORDER BY key"
    await stage.wait(lambda: len(bot.sql(stored)) >= BACKLOG, step=1)
    assert [text for (text,) in bot.sql(stored)] == said


@pytest.mark.parametrize("meanwhile", MISHAPS)
async def test_a_send_whose_answer_was_lost_is_not_repeated(stage, meanwhile):
    ana, bot, relay = stage.ana, stage.bot, stage.relay
    room = await stage.room(ana, encrypted=True)
    relay.hides_history = meanwhile in ("nothing", "the server restarts")
    await lose_an_answer(stage, room)
    if meanwhile == "ids are forgotten":
        relay.forgets_ids = True
        bot.clock.advance(25 * 3600)
    elif meanwhile == "the device is deleted":
        stage.synapse.sign_out(stage.me)
    elif meanwhile == "the server restarts":
        stage.synapse.stop()
        stage.synapse.start()
    await stage.post(ana.address, Outgoing(text="Noted."))
    await stage.settled(step=0.5)
    await stage.ask(ana, room, "!whoami", "owner")
    assert stage.texts(ana, room)[:-1] == ["Noted."] * 2 and len(await ana.on_the_server(room, stage.me)) == 3


async def test_a_lost_answer_is_not_repeated_when_its_room_stops_being_private(stage):
    room = await stage.room(stage.ana, encrypted=False)
    await lose_an_answer(stage, room)
    await stage.ana.client.room_invite(room, stage.bo.id)
    await stage.settled(step=0.5)
    assert not any(path.endswith("/createRoom") for _, path, *_ in stage.relay.requests)
    assert stage.texts(stage.ana, room).count("Noted.") == 1


async def test_a_lost_answer_is_not_repeated_while_a_new_device_is_being_set_up(stage, monkeypatch):
    has_signed_in, may_go_on = asyncio.Event(), asyncio.Event()

    async def start(encryption, real=Encryption.start):
        has_signed_in.set()
        await may_go_on.wait()
        await real(encryption)

    room = await stage.room(stage.ana, encrypted=False)
    await lose_an_answer(stage, room)
    monkeypatch.setattr(Encryption, "start", start)
    stage.synapse.sign_out(stage.me)
    await stage.wait(has_signed_in.is_set, step=0.5)
    await stage.settled(step=0.5)
    may_go_on.set()
    assert stage.texts(stage.ana, room) == ["Noted."]


async def test_a_restored_bot_skips_only_what_it_has_answered(stage):
    ana, bo, bot = stage.ana, stage.bo, stage.bot
    room = await stage.room(ana, bo, encrypted=False)
    await stage.settled()
    await bot.stop()
    before = bot.database.read_bytes()
    await bot.start()
    await bo.say(room, "Said by another")
    await ana.say(room, "Said first")
    await stage.ask(ana, room, "Answered", "Noted.", to=stage.me)
    await ana.say(room, "Said before a command")
    await stage.ask(ana, room, "!whoami", "owner")
    await stage.settled()
    await bot.stop()

    bot.database.write_bytes(before)
    await ana.say(room, "Said meanwhile")
    await bot.start()
    stored = "SELECT content FROM events WHERE type = 'external_input' ORDER BY key"
    await stage.wait(lambda: ("Said meanwhile",) in bot.sql(stored))
    assert bot.sql(stored) == [("Said by another",), ("Said before a command",), ("Said meanwhile",)]


async def test_a_new_database_on_the_same_account_has_no_send_swallowed(stage):
    ana, bot = stage.ana, stage.bot
    room = await stage.room(ana, encrypted=False)
    await stage.settled()
    await bot.stop()
    before = bot.database.read_bytes()
    for text in "One.", "Two.":  # the same device gives out the same row ids twice
        bot.database.write_bytes(before)
        await bot.start()
        await stage.post(ana.address, Outgoing(text=text))
        await stage.settled()
        await bot.stop()
    assert stage.texts(ana, room) == ["One.", "Two."]


class Process:
    """The real command, to be killed."""

    def __init__(self, folder):
        self.folder = folder

    async def start(self):
        with (self.folder / "log").open("a") as log:
            command = Path(sys.executable).with_name("cardloop"), "run"
            self._process = await asyncio.create_subprocess_exec(*command, cwd=self.folder, stdout=log, stderr=log)

    async def kill(self):
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    def is_idle(self):
        with closing(sqlite3.connect(self.folder / "data" / "cardloop.db")) as db:
            return not db.execute(PENDING).fetchall()


@pytest.mark.timeout(3600 if IS_LONG else 600)
async def test_every_message_is_answered_once_under_sigkills(unstarted, tmp_path):
    """Half of the messages go to a plain room and half to an encrypted one. Every other kill follows a send."""
    stage, chance, process = unstarted, random.Random(19), Process(tmp_path)
    people = stage.ana, stage.bo = await stage.person("ana"), await stage.person("bo")

    def answer(seen):
        unanswered = seen.prompt.rpartition("<assistant>")[2].partition("<user>")[2] or seen.prompt
        return "Got " + " ".join(mark.upper() for mark in marks(unanswered))

    stage.model.default = answer
    config = {
        "model": "m",
        "provider": "fake",
        "providers": {"fake": {"api_endpoint": stage.model.url}},
        "adapters": {"matrix": stage.section},
        "access": {"owners": [person.address for person in people]},
        "recall": {"embeddings": "off"},
        "profile": {"enabled": False},
    }
    (tmp_path / "cardloop.yaml").write_text(json.dumps(config))
    said = {person: [] for person in people}

    def answered(person):
        return marks(" ".join(stage.texts(person, rooms[person])).lower())

    async def say(count):
        for _ in range(count):
            number = sum(map(len, said.values()))
            said[person := people[number % 2]].append(text := f"m{number:03}x")
            await person.say(rooms[person], text)

    async def kill_before_the_record():
        stage.relay.after_send = None
        await process.kill()
        killed.set()

    await process.start()
    try:
        rooms = {person: await stage.room(person, encrypted=person is stage.bo) for person in people}
        for number in range(KILLS):
            killed, share = asyncio.Event(), MESSAGES // KILLS
            if number % 2 == 0:
                stage.relay.after_send = kill_before_the_record
                await say(share - 2)
                await killed.wait()
                assert not process.is_idle()
            else:
                await say(early := chance.randrange(1, share - 2))
                await stage.wait(lambda: set(answered(stage.ana)) >= set(said[stage.ana][:-1]))  # it is running again
                talking = asyncio.create_task(say(share - 2 - early))
                await asyncio.sleep(chance.uniform(0, 0.3))
                await process.kill()
                await talking
            await say(2)
            await process.start()
            for person in people:  # their app does not page back, so it must keep up
                await person.look()
        for person in people:
            await stage.wait(lambda person=person: set(answered(person)) >= set(said[person]), person)
        await until(process.is_idle)
    finally:
        await process.kill()
    for person in people:
        await person.look()
        assert answered(person) == said[person] and len(said[person]) == MESSAGES // 2
    assert not re.search(r"Traceback|m\d{3}x|syt_|" + os.environ["MATRIX_PASSWORD"], (tmp_path / "log").read_text())
