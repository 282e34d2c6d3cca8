"""How long recall takes on large histories of made-up words, which follow Zipf's law as real ones do."""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from itertools import accumulate
from pathlib import Path

from bot.core.chat import Conversation
from bot.core.clock import Clock
from bot.core.config import Config, RecallConfig
from bot.core.events import Event, EventType
from bot.core.feature import Erasure
from bot.core.storage import Db
from bot.features.recall import indexing, unprompted
from bot.features.recall.searcher import Searcher
from bot.features.recall.terms import distinctive_terms
from bot.store import conversations, events
from bot.store.database import Database
from bot.store.search import Scope
from tests.support.model import FakeModel
from tests.support.scenario import Scenario

SAMPLES = 200
START_MS = 1_700_000_000_000


class Language:
    def __init__(self, chinese: bool) -> None:
        self.dice, self._space = random.Random(1), "" if chinese else " "
        letters = [chr(0x4E00 + n) for n in range(3000)] if chinese else "abcdefghijklmnopqrstuvwxyz"
        shortest, longest = (1, 2) if chinese else (3, 9)
        self._words = [
            "".join(self.dice.choices(letters, k=self.dice.randint(shortest, longest))) for _ in range(30_000)
        ]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))

    def sentence(self, words: int) -> str:
        return self._space.join(self.dice.choices(self._words, cum_weights=self._weights, k=words))


def fill(db: Db, conversation_id: int, count: int, language: Language) -> list[int]:
    keys = []
    for n in range(count):
        text, when = language.sentence(language.dice.randint(4, 30)), START_MS + n // 20 * 86_400_000 + n % 20 * 60_000
        keys.append(events.append(db, conversation_id, Event(EventType.INPUT, when, text, speaker="Ana")).key)
    return keys


async def measure(name: str, chats: int, each: int, chinese: bool) -> None:
    language, clock = Language(chinese), Clock()

    async def report(what: str, work: Callable[[int], Awaitable[object]]) -> None:
        times = []
        for _ in range(SAMPLES):
            here, began = language.dice.randint(1, chats), time.perf_counter()
            await work(here)
            times.append((time.perf_counter() - began) * 1000)
        print(
            f"{name} {what}: p50 {statistics.median(times):.2f} ms, p95 {statistics.quantiles(times, n=20)[-1]:.2f} ms"
        )

    with tempfile.TemporaryDirectory() as folder:
        async with Database.open(Path(folder), clock) as store:
            keys = {here: await store.write(fill, here, each, language) for here in range(1, chats + 1)}
            began = time.perf_counter()
            for here in keys:
                await indexing.catch_up(store, here)
            print(f"{name} indexing: {chats * each / (time.perf_counter() - began):.0f} events/s")
            await store.scrub()
            print(f"{name} database: {store.path.stat().st_size / 1e6:.0f} MB")
            searcher = Searcher(store, Config(recall=RecallConfig(embeddings="off")))

            def note(here: int) -> Awaitable[object]:
                terms = distinctive_terms(language.sentence(12))[: unprompted.MOST_TERMS]
                return store.read(unprompted.strong_matches, Scope(here, [""]), terms)

            await report("by key", lambda here: store.read(events.get, here, [language.dice.choice(keys[here])]))
            await report(
                "search", lambda here: searcher.search(Scope(here, [""]), language.sentence(6), clock.now(), 10)
            )
            await report("unprompted", note)
            erased = await store.read(events.get, 1, keys[1][:1])
            began = time.perf_counter()
            await indexing.erase_gradually(store, Erasure(Conversation(id=1, address="a:1"), list(erased.values())))
            print(f"{name} erasing one event: {time.perf_counter() - began:.2f} s")


async def measure_turns() -> None:
    """Whole turns with a stand-in model, in two chats that differ only in how much they have stored."""
    language = Language(chinese=False)
    with tempfile.TemporaryDirectory() as folder:
        async with FakeModel() as model:
            bot = await Scenario(Path(folder), model, Clock(), {}, ()).start()
            store, sizes = bot.host.store, {bot.ana: 1000, bot.bo: 100_000}
            for person, count in sizes.items():
                here = await store.write(conversations.ensure, person.address)
                await store.write(fill, here.id, count, language)
                await indexing.catch_up(store, here.id)
            answered = asyncio.Queue[None]()
            bot.platform.on_send = lambda *_: answered.put(None)
            times: dict[int, list[float]] = {count: [] for count in sizes.values()}
            for _ in range(SAMPLES // 2):
                for person, count in sizes.items():
                    began = time.perf_counter()
                    await person.send(language.sentence(12))
                    await answered.get()
                    times[count].append((time.perf_counter() - began) * 1000)
            await bot.stop()
    for count, taken in times.items():
        print(f"turn with {count} events: p50 {statistics.median(taken):.2f} ms")


CASES = {
    "small": (1, 1000, False),
    "wide": (1000, 1000, False),
    "deep": (1, 100_000, False),
    "deep-chinese": (1, 100_000, True),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*CASES, "turns"], action="append")
    for case in parser.parse_args().only or [*CASES, "turns"]:
        asyncio.run(measure_turns() if case == "turns" else measure(case, *CASES[case]))
