import asyncio
import os

import pytest

from adapters.telegram import TelegramAdapter
from bot.core.chat import Conversation, Outgoing
from bot.core.errors import StoreError
from bot.testing import FakeClock, until
from tests.support.telegram import FakeTelegram


class State(dict):
    async def get(self, key):
        return super().get(key)

    async def set(self, key, value):
        self[key] = value


class Gateway:
    """Notes what the adapter tells it."""

    name = "tg"

    def __init__(self):
        self.clock, self.commands, self.state = FakeClock(), [], State()
        self.log, self.problems, self.disk_full = [], [], False

    @property
    def messages(self):
        return [message for kind, *rest in self.log if kind == "accept" for message in rest]

    async def accept(self, messages, state=None):
        if self.disk_full:
            raise StoreError("The disk is full.")
        self.log.append(("accept", *messages))

    async def joined(self, membership):
        self.log.append(("joined", membership))

    async def moved(self, old_address, new_address):
        self.log.append(("moved", old_address, new_address))

    async def reachable(self, address):
        self.log.append(("reachable", address))

    def report(self, problem):
        self.problems.append(problem)


class Link:
    """An adapter between that gateway and the stand-in."""

    def __init__(self, telegram, gateway):
        self.telegram, self.gateway = telegram, gateway
        self.adapter = self.listening = None

    def build(self, **config):
        config = TelegramAdapter.Config(**{"api_base": self.telegram.url, "rate_limit": False} | config)
        self.adapter = TelegramAdapter(config, self.gateway)

    def listen(self):
        self.listening = self.listening or asyncio.create_task(self.adapter.listen())
        return self.listening

    async def received(self):
        """Every message so far, once all updates are confirmed."""
        self.listen()
        await until(lambda: not self.telegram.pending)
        return self.gateway.messages

    def conversation(self, chat):
        group = f"tg:{str(chat).partition('/')[0]}" if str(chat).startswith("-") else None
        return Conversation(id=hash(str(chat)), address=f"tg:{chat}", group=group)

    async def send(self, chat, text, **fields):
        for part in self.adapter.split(Outgoing(text=text, **fields)):
            await self.adapter.send(self.conversation(chat), part)


@pytest.fixture
async def telegram(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", FakeTelegram.token)
    async with FakeTelegram() as server:
        yield server


@pytest.fixture
def gateway():
    return Gateway()


@pytest.fixture
async def link(telegram, gateway):
    link = Link(telegram, gateway)
    link.build()
    yield link
    if link.listening:
        link.listening.cancel()
        await asyncio.gather(link.listening, return_exceptions=True)
    await link.adapter.close()
