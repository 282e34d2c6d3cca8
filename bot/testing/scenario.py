"""A whole bot over real SQLite and HTTP. Only the model, the platform and the clock are fake."""

import asyncio
import contextlib
import itertools
import shutil
import sqlite3
from collections import defaultdict
from unittest.mock import patch

from bot import Bot
from bot.core.adapter import Adapter
from bot.core.chat import Conversation, Incoming, Sender
from bot.core.config import AdapterConfig
from bot.kit.settings import validate
from bot.loading import config_model
from bot.testing.clock import until
from bot.testing.model import call

OWNER, ANA, BO, STRANGER = 1, 2, 3, 900
GROUP = -100
NAMES = {OWNER: "Olu", ANA: "Ana", BO: "Bo"}


def merge(base, extra):
    both = [key for key in extra if isinstance(base.get(key), dict) and isinstance(extra[key], dict)]
    return base | extra | {key: merge(base[key], extra[key]) for key in both}


def workspace_in(folder, address=f"test:{ANA}"):
    return folder / "data" / "workspaces" / Conversation(id=0, address=address).folder_name


class Platform:
    """The far side of the adapter named `test`. It outlives restarts, as a real platform does."""

    def __init__(self):
        self.sent = defaultdict(list)  # address -> Outgoing; a form feed in the text starts a new part
        self.streams = defaultdict(list)
        self.admins = set()
        self.on_send = None  # awaited with the address and the part before each send; it may raise
        self.gateway = None

    def adapter_class(self):
        platform = self

        class FakeAdapter(Adapter):
            sends_files = True

            def __init__(self, config, gateway):
                super().__init__(config, gateway)
                platform.gateway = gateway

            async def listen(self):
                await asyncio.Event().wait()

            def split(self, message):
                return [message.model_copy(update={"text": text}) for text in message.text.split("\f")]

            async def send(self, conversation, part):
                if platform.on_send:
                    await platform.on_send(conversation.address, part)
                platform.sent[conversation.address].append(part)

            def observe(self, conversation, event):
                platform.streams[conversation.address].append(event)

            async def is_admin(self, conversation, sender):
                return sender.address in platform.admins

        return FakeAdapter


class Scenario:
    def __init__(self, folder, model, clock, config, features):
        self.folder, self.model, self.clock, self.features = folder, model, clock, features
        self.platform, self.bot, self.ids = Platform(), None, itertools.count(1)
        base = {
            "timezone": "UTC",
            "model": "stand-in",
            "provider": "fake",
            "providers": {"fake": {"api_endpoint": model.url}},
            "adapters": {"test": {"rate_limit": False}},
            "access": {"owners": [f"test:{OWNER}"], "allow": [f"test:{chat}" for chat in (ANA, BO, GROUP)]},
            "recall": {"embeddings": "off"},
            "media": {"transcription": "off"},
            # Their model calls would take the steps of a test's script.
            "profile": {"extract": False},
            "agents": {"main": {"meditation": {"enabled": False}}},
        }
        self.config = merge(base, config)
        self.owner, self.ana, self.bo = self.person(OWNER), self.person(ANA), self.person(BO)

    def person(self, user, chat=None):
        """Someone in their private chat or, given a negative `chat`, in that group."""
        return Person(self, user, chat or user)

    @property
    def host(self):
        return self.bot._runtime

    @property
    def database(self):
        return self.folder / "data" / "cardloop.db"

    def sql(self, query, *parameters):
        with contextlib.closing(sqlite3.connect(self.database, isolation_level=None)) as db:
            return db.execute(query, parameters).fetchall()

    async def start(self):
        config = validate(config_model(), self.config, self.folder, source="The scenario")
        adapter = self.platform.adapter_class(), AdapterConfig(**self.config["adapters"]["test"])
        with patch("bot.runtime.host.load_adapter", return_value=adapter):
            self.bot = await Bot(config, features=self.features, clock=self.clock).__aenter__()
        return self

    async def stop(self):
        bot, self.bot = self.bot, None
        if bot:
            await bot.__aexit__()

    async def restart(self, **changes):
        await self.stop()
        self.config = merge(self.config, changes)
        await self.start()

    async def kill(self):
        """Leave the database as SIGKILL would: whatever the bot writes while it stops is thrown away."""
        self.sql("VACUUM INTO ?", str(snapshot := self.folder / "snapshot.db"))
        on_send, self.platform.on_send = self.platform.on_send, _dead
        with contextlib.ExitStack() as stack:
            # These two reach outside the database. The others must stop, or their work would outlive the "process".
            for feature in self.host.features:
                if feature.name in ("tasks", "trajectories"):
                    stack.enter_context(patch.object(feature, "stop", _nothing))
            await self.stop()
        self.platform.on_send = on_send
        for file in self.database.parent.glob("cardloop.db*"):
            file.unlink()
        shutil.move(snapshot, self.database)

    async def crash(self):
        await self.kill()
        await self.start()

    async def settled(self):
        """Wait until no input, turn or message is pending."""
        pending = "SELECT 1 FROM inbox UNION SELECT 1 FROM turns UNION SELECT 1 FROM outbox WHERE status = 'pending'"
        await until(lambda: not self.sql(pending) and not len(self.host.loops.workers))


async def _dead(address, part):
    raise asyncio.CancelledError


async def _nothing(*_):
    pass


class Person:
    def __init__(self, scenario, user, chat):
        self.scenario, self.address = scenario, f"test:{chat}"
        self.sender = Sender(address=f"test:{user}", name=NAMES.get(user, f"User{user}"))
        self.group = self.address.partition("/")[0] if str(chat).startswith("-") else None

    @property
    def sent(self):
        """What the bot has sent to this chat."""
        return self.scenario.platform.sent[self.address]

    @property
    def replies(self):
        return [message.text for message in self.sent]

    @property
    def stream(self):
        return self.scenario.platform.streams[self.address]

    def message(self, text, **fields):
        number = str(next(self.scenario.ids))
        where = {"address": self.address, "group": self.group, "sender": self.sender}
        usual = {"id": number, "message_id": number, "text": text, "time": self.scenario.clock.now_ms()}
        return Incoming(**where | usual | fields)

    async def send(self, text, **fields):
        """Hand the bot a message, without waiting for what comes of it."""
        await self.scenario.platform.gateway.accept([message := self.message(text, **fields)])
        return message

    async def say(self, text, **fields):
        """Send a message or a command, and return the reply to it."""
        message = await self.send(text, **fields)
        return (await until(lambda: [m for m in self.sent if m.reply_to == message.message_id]))[0].text

    async def use(self, tool, /, **arguments):
        """Have the model call a tool, and return the result that it gets."""
        results = []
        self.scenario.model.script(call(tool, **arguments), lambda seen: results.extend(seen.results) or "Done.")
        await self.say("Go ahead")
        return results[0]

    async def expect(self, text):
        return (await until(lambda: [message for message in self.sent if text in message.text]))[-1]

    async def press(self, message, label):
        [button] = [button for row in message.buttons for button in row if label in button.label]
        return await self.say(button.command, pressed=True)
