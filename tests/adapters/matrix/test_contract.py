"""The adapter contract, against Synapse."""

from contextlib import asynccontextmanager

import pytest

from bot.testing.contract import AdapterContract, Driver
from tests.support.matrix import Person
from tests.support.synapse import PASSWORD, Relay


class OnSynapse(Driver):
    environment = {"MATRIX_PASSWORD": PASSWORD}
    room = said = None

    @asynccontextmanager
    async def platform(self):
        self.me = self.synapse.register("bot")
        async with Relay(self.synapse) as self.relay, Person(self.synapse, self.address.partition(":")[2]) as self.ana:
            yield {"homeserver": self.relay.url, "user": self.me, "rate_limit": False}

    async def tick(self):
        await self.ana.look(30)

    async def settled(self):
        await super().settled()
        await self.ana.look()

    async def _enter_room(self):
        if not self.room:
            self.room = await self.ana.create_room(self.me, encrypted=self.encrypted, is_direct=True)
            members = self.ana.client.rooms[self.room].users
            await self.wait(lambda: not members[self.me].invited and self.relay.position)

    async def say(self, text):
        await self._enter_room()
        position, self.said = self.relay.position, await self.ana.say(self.room, text)
        return position

    async def repeat(self, position):
        self.relay.rewind_to = position
        await self.wait(lambda: not self.relay.rewind_to)

    async def upload(self, name, data):
        await self._enter_room()
        await self.ana.upload(self.room, name, data)

    def fail_sends(self, times):
        self.relay.failing_sends = times

    def recover(self):
        self.relay.failing_sends = 0

    @property
    def acknowledged(self):
        return self.said in self.relay.confirmed

    @property
    def texts(self):
        return [each.text for each in self.ana.shown(self.room, self.me) if each.file is None]

    @property
    def files(self):
        return [(each.text, each.file) for each in self.ana.shown(self.room, self.me) if each.file is not None]


class TestMatrix(AdapterContract):
    @pytest.fixture(autouse=True)
    def new_accounts(self, synapse, encrypted, monkeypatch):
        own = {"synapse": synapse, "encrypted": encrypted, "address": f"matrix:{synapse.register('ana')}"}
        self.driver = type("Driver", (OnSynapse,), own)
        monkeypatch.setattr("adapters.matrix.previews.SLOW_SECONDS", 1000)  # drafts would take the faults
