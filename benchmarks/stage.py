"""What the benchmarks share: a bot between the test suite's stand-ins, made-up text, and readings from /proc."""

import asyncio
import json
import os
import random
import resource
import sqlite3
import sys
import tempfile
import time
from collections import deque
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from itertools import accumulate
from math import ceil
from pathlib import Path

from bot.core.clock import Clock
from bot.core.config import DATABASE_NAME
from bot.testing import FakeModel, Scenario, merge
from tests.support.telegram import FakeTelegram

ROOT = Path(__file__).parents[1]
CARDLOOP = Path(sys.executable).with_name("cardloop")
OWNER, FIRST_GUEST = 1, 1000
ANSWER = "Noted."
USUAL_DESCRIPTORS = 1024
PATIENCE_SECONDS = 300
DAY_MS = 86_400_000
# An installed bot has its bytecode, whether or not this environment keeps any.
WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(ROOT / "benchmarks/__pycache__/children")}


class Language:
    """Made-up words, which follow Zipf's law as real ones do."""

    def __init__(self, chinese=False):
        self.dice, self._space = random.Random(1), "" if chinese else " "
        letters = [chr(0x4E00 + n) for n in range(3000)] if chinese else "abcdefghijklmnopqrstuvwxyz"
        shortest, longest = (1, 2) if chinese else (3, 9)
        self._words = [
            "".join(self.dice.choices(letters, k=self.dice.randint(shortest, longest))) for _ in range(30_000)
        ]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))

    def sentence(self, words):
        return self._space.join(self.dice.choices(self._words, cum_weights=self._weights, k=words))


def percentile(values, share):
    return sorted(values)[ceil(share * len(values)) - 1]


async def milliseconds(work):
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


def cpu_seconds(pid):
    return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def proc_figure(pid, file, name):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="cardloop-benchmark-") as folder:
        yield Path(folder)


@asynccontextmanager
async def scenario(*features, **config):
    """A bot inside this process, for benchmarks that reach into it."""
    with scratch() as folder:
        async with FakeModel() as model:
            bot = await Scenario(folder, model, Clock(), config, features).start()
            try:
                yield bot
            finally:
                await bot.stop()


async def scenario_turn(person, text):
    """Woken by the answer, where `Person.say` would poll for it."""
    answered = asyncio.Queue()
    person.scenario.platform.on_send = lambda *_: answered.put(None)
    await person.send(text)
    await answered.get()


def plain_answer(seen):
    """Summaries and profile updates are offered no tools."""
    return ANSWER if seen.body.get("tools") else '{"actions": []}'


class _Telegram(FakeTelegram):
    """Hands each awaited answer to its waiter, and keeps no record, which a long run has no room for."""

    def __init__(self):
        super().__init__()
        self.calls, self.sent, self.waiting = deque(maxlen=0), deque(maxlen=0), {}

    async def _api_sendMessage(self, params):
        message = await super()._api_sendMessage(params)
        self._messages.clear()
        wanted, answered = self.waiting.get(message["chat"]["id"], ("", None))
        if answered and not answered.done() and wanted in message["text"]:
            answered.set_result(None)
        return message


class Served:
    """A `cardloop run` process, as Telegram's users and the operating system see it."""

    def __init__(self, folder, telegram, model, pid):
        self.folder, self.telegram, self.model, self.pid = folder, telegram, model, pid
        self.first_reply_seconds = None

    async def ask(self, user, text="hello", wanted=ANSWER):
        """Milliseconds until a message that contains `wanted` reaches the chat."""
        answered = asyncio.get_running_loop().create_future()
        self.telegram.waiting[user] = wanted, answered
        self.telegram.say(user, text)
        return await milliseconds(asyncio.wait_for(answered, PATIENCE_SECONDS))

    async def crowd(self, users, turns):
        """They all write at once, and again when answered. Gives each wait in milliseconds, and turns a second."""

        async def chat(user):
            return [await self.ask(user) for _ in range(turns)]

        began = time.perf_counter()
        chats = await asyncio.gather(*(chat(FIRST_GUEST + number) for number in range(users)))
        waits = [wait for chat in chats for wait in chat]
        return waits, len(waits) / (time.perf_counter() - began)

    @property
    def cpu_seconds(self):
        return cpu_seconds(self.pid)

    @property
    def memory_mb(self):
        return proc_figure(self.pid, "status", "VmRSS") / 1024

    @property
    def descriptors(self):
        return len(list(Path(f"/proc/{self.pid}/fd").iterdir()))

    @property
    def database(self):
        return self.folder / "data" / DATABASE_NAME

    def count(self, query):
        with closing(sqlite3.connect(self.database)) as db:
            return db.execute(query).fetchone()[0]

    @property
    def complaints(self):
        lines = (self.folder / "log").read_text().splitlines()
        return [line for line in lines if "WARNING" in line or "ERROR" in line]


@asynccontextmanager
async def served(folder, **config):
    """`cardloop run` with its defaults and the usual soft limit on descriptors, once it has answered its owner."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # the stand-ins hold the far end of every connection
    async with _Telegram() as telegram, FakeModel(plain_answer) as model:
        model.requests = deque(maxlen=1)
        base = {
            "model": "stand-in",
            "provider": "fake",
            "providers": {"fake": {"api_endpoint": model.url}},
            "adapters": {"telegram": {"api_base": telegram.url, "rate_limit": False}},
            "access": {"owners": [f"telegram:{OWNER}"], "policy": "open"},
            "budget": {"tokens_per_guest_per_day": 10**12},  # counted, but months of a guest's talk pass in minutes
            "recall": {"embeddings": "off"},  # as without the extra, whose model would be a download
        }
        (folder / "cardloop.yaml").write_text(json.dumps(merge(base, config)))
        environment = os.environ | WITH_BYTECODE | {"TELEGRAM_BOT_TOKEN": telegram.token}
        began = time.perf_counter()
        with (folder / "log").open("w") as log:
            command = "sh", "-c", f'ulimit -Sn {USUAL_DESCRIPTORS} && exec "$0" run', CARDLOOP
            process = await asyncio.create_subprocess_exec(
                *command, cwd=folder, env=environment, stdout=log, stderr=log
            )
        ended = asyncio.create_task(process.wait())
        try:
            bot = Served(folder, telegram, model, process.pid)
            await asyncio.wait([ended, asyncio.create_task(bot.ask(OWNER))], return_when=asyncio.FIRST_COMPLETED)
            if ended.done():
                raise RuntimeError(f"The bot did not start:\n{(folder / 'log').read_text()}")
            bot.first_reply_seconds = time.perf_counter() - began
            yield bot
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
            await ended
