import time
from contextlib import AsyncExitStack

import pytest

from bot.testing import FakeClock, FakeModel, Scenario, merge, until
from bot.testing.contract import Errands
from bot.testing.scenario import PENDING
from tests.support.matrix import Person
from tests.support.synapse import PASSWORD, Relay, Synapse


@pytest.fixture(scope="session")
def synapse(tmp_path_factory):
    with Synapse(tmp_path_factory.mktemp("synapse")) as server:
        yield server


class Stage:
    """A bot with a new account on Synapse. Ana is its owner, and Bo a member."""

    def __init__(self, synapse, relay, stack):
        self.synapse, self.relay, self._stack = synapse, relay, stack
        self.me = synapse.register("bot")
        self.section = {"homeserver": relay.url, "user": self.me, "rate_limit": False}

    async def person(self, name):
        return await self._stack.enter_async_context(Person(self.synapse, self.synapse.register(name)))

    async def start(self, folder):
        self.ana, self.bo = await self.person("ana"), await self.person("bo")
        access = {"owners": [self.ana.address], "allow": [self.bo.address]}
        clock = FakeClock()
        clock.ms = time.time_ns() // 1_000_000  # the homeserver stamps messages with the real time
        self.bot = Scenario(
            folder, self.model, clock, {"access": access, "adapters": {"matrix": self.section}}, [Errands()]
        )
        self._stack.push_async_callback(self.bot.stop)
        await self.bot.start()

    def configure(self, **changes):
        self.bot.config = merge(self.bot.config, changes)

    async def wait(self, probe, person=None, step=0):
        """Wait until the probe holds, while the person looks. `step` seconds pass on the bot's clock each time."""

        async def looked():
            await (person or self.ana).look(50)
            if step:
                self.bot.clock.advance(step)
            return probe()

        return await until(looked)

    async def room(self, host, *guests, encrypted, **options):
        """A room that the bot has joined. With guests it is a group, which Ana allows."""
        room = await host.create_room(self.me, *(guest.id for guest in guests), encrypted=encrypted, **options)
        for guest in guests:
            await guest.join(room)
        for each in host, *guests:
            await self.wait(lambda each=each: self.is_in(room, each), each)
        if guests:
            await self.ask(self.ana, room, "!allow", "may now use")
        return room

    def is_in(self, room, seen_by):
        member = seen_by.client.rooms[room].users.get(self.me) if room in seen_by.client.rooms else None
        return bool(member and not member.invited)

    def texts(self, person, room):
        return [each.text for each in person.shown(room, self.me) if each.file is None]

    async def expect(self, person, room, text, step=0):
        """Wait for a message of the bot's that holds the text."""
        found = await self.wait(
            lambda: [each for each in person.shown(room, self.me) if text in each.text], person, step
        )
        return found[-1]

    async def ask(self, person, room, text, expected, **options):
        """Say something, and return the bot's first new message that holds the expected text."""
        await person.look()
        before = set(person.messages)
        await person.say(room, text, **options)

        def answers():
            return [each for each in person.shown(room, self.me) if each.id not in before and expected in each.text]

        return (await self.wait(answers, person))[0]

    async def post(self, address, message):
        await self.bot.host.store.write(lambda tx: tx.send(tx.open_conversation(address).id, message))

    async def settled(self, person=None, step=0):
        await self.wait(lambda: not self.bot.sql(PENDING), person, step)
        await (person or self.ana).look()


@pytest.fixture
async def unstarted(synapse, monkeypatch):
    monkeypatch.setenv("MATRIX_PASSWORD", PASSWORD)
    async with AsyncExitStack() as stack:
        stage = Stage(synapse, await stack.enter_async_context(Relay(synapse)), stack)
        stage.model = await stack.enter_async_context(FakeModel())
        yield stage


@pytest.fixture
async def stage(unstarted, tmp_path):
    await unstarted.start(tmp_path)
    return unstarted


@pytest.fixture(params=[False, True], ids=["plain", "encrypted"])
def encrypted(request):
    return request.param
