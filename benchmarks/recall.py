"""How long recall takes on large histories of made-up words."""

import time
from functools import partial

from benchmarks.stage import Language, milliseconds, percentile, scenario, scenario_turn, scratch
from bot.builtin.search import Indexer, Scope, Search
from bot.core.clock import Clock
from bot.core.events import Event, EventType
from bot.core.storage import Tx
from bot.features.recall import unprompted
from bot.features.recall.embedders import RecallConfig
from bot.features.recall.searcher import Searcher
from bot.loading import config_model, load_features
from bot.store import conversations, events
from bot.store.database import Database

SAMPLES = 200
START_MS = 1_700_000_000_000


def fill(tx: Tx, conversation_id: int, count: int, language: Language) -> list[int]:
    keys = []
    for n in range(count):
        text, when = language.sentence(language.dice.randint(4, 30)), START_MS + n // 20 * 86_400_000 + n % 20 * 60_000
        keys.append(events.append(tx, conversation_id, Event(EventType.INPUT, when, text, speaker="Ana")).key)
    return keys


async def searches(chats, each, chinese):
    language, clock = Language(chinese), Clock()
    with scratch() as folder:
        async with Database.open(config := config_model()(data_dir=folder), clock) as store:
            indexer = Indexer(store, await load_features(store, config))
            keys = {here: await store.write(fill, here, each, language) for here in range(1, chats + 1)}
            began = time.perf_counter()
            for here in keys:
                await indexer.catch_up(here)
            yield "events indexed a second", round(chats * each / (time.perf_counter() - began))
            await store.empty_log()
            yield "database, MB", store.path.stat().st_size / 1e6
            searcher = Searcher(store, indexer, config_model()(recall=RecallConfig(embeddings="off")))

            async def by_key(here):
                await store.read(events.get, here, [language.dice.choice(keys[here])])

            async def search(here):
                await searcher.search(Scope(here, [""]), language.sentence(6), clock.now(), 10)

            async def note(here, wording):
                scope = Scope(here, [""], (EventType.INPUT, EventType.OUTPUT), unseen=True)
                asked = unprompted.Asked(scope, wording.format(language.sentence(6)), "Ana", clock.now())
                await store.read(unprompted.recalled, asked)

            question = partial(note, wording="我说过{}吗？" if chinese else "What did I say about {}?")
            remark = partial(note, wording="{}")
            works = {"by key": by_key, "search": search, "unasked, a question": question, "unasked, a remark": remark}
            for name, work in works.items():
                times = [await milliseconds(work(language.dice.randint(1, chats))) for _ in range(SAMPLES)]
                yield f"{name} p50, ms", percentile(times, 0.5)
                yield f"{name} p95, ms", percentile(times, 0.95)


async def turns(few, many):
    """Whole turns with a stand-in model, in two chats that differ only in how much they have stored."""
    language = Language()
    async with scenario() as bot:
        store, sizes = bot.host.store, {bot.ana: few, bot.bo: many}
        for person, count in sizes.items():
            here = await store.write(conversations.ensure, person.address)
            await store.write(fill, here.id, count, language)
            await bot.host.feature(Search).indexer.catch_up(here.id)
        times = {person: [] for person in sizes}
        for _ in range(SAMPLES // 2):
            for person in sizes:
                times[person].append(await milliseconds(scenario_turn(person, language.sentence(12))))
    for person, count in sizes.items():
        yield f"a turn with {count} events, p50, ms", percentile(times[person], 0.5)


async def measure(sized):
    deep = sized(100_000)
    for chats, each, chinese in (
        (1, 1000, False),
        (1, 1000, True),
        (sized(1000), 1000, False),
        (1, deep, False),
        (1, deep, True),
    ):
        async for label, value in searches(chats, each, chinese):
            yield f"{chats} × {each} events{' in Chinese' if chinese else ''}: {label}", value
    async for figure in turns(1000, deep):
        yield figure
