"""A bot that stores 10,000 conversations and a million events, beside an empty one and one with 100 conversations."""

import asyncio
import time
from unittest.mock import patch

from benchmarks import history
from benchmarks.stage import FIRST_GUEST, OWNER, Language, percentile, scratch, served
from bot.builtin.search import index
from bot.core.events import Event, EventType
from bot.store import database, events
from bot.testing import FakeClock, FakeModel, Scenario, until


async def compare(bots, people, rounds):
    language, waits = Language(), {name: [] for name in bots}
    cpu = {name: bot.cpu_seconds for name, bot in bots.items()}
    for name, bot in bots.items():
        yield f"{name}: first reply, s", bot.first_reply_seconds
        yield f"{name}: CPU to start, s", cpu[name]
        yield f"{name}: memory at rest, MB", bot.memory_mb
    for number in range(people * rounds):
        text = language.sentence(12)
        for name, bot in bots.items():  # in alternation, so that the machine's other work falls on both alike
            waits[name].append(await bot.ask(FIRST_GUEST + number % people, text))
    for name, bot in bots.items():
        yield f"{name}: turn p50, ms", percentile(waits[name], 0.5)
        yield f"{name}: turn p95, ms", percentile(waits[name], 0.95)
        yield f"{name}: CPU a turn, ms", (bot.cpu_seconds - cpu[name]) * 1000 / len(waits[name])
        yield f"{name}: memory after the turns, MB", bot.memory_mb
        yield f"{name}: /recall, ms", await bot.ask(FIRST_GUEST, f"/recall {language.sentence(6)}", wanted="")
        yield f"{name}: the owner's /status, ms", await bot.ask(OWNER, "/status", wanted="")
        yield f"{name}: events", bot.count("SELECT count(*) FROM events")
        yield f"{name}: database, MB", bot.database.stat().st_size / 1e6


async def erase(bot):
    """Erasing rewrites the file, and writes wait for that."""
    erasing, waits = asyncio.create_task(bot.ask(FIRST_GUEST, "/forget all confirm", wanted="Erased")), []
    while not erasing.done():
        waits.append(await bot.ask(FIRST_GUEST + 1))
        await asyncio.sleep(0.2)
    yield "large: /forget all, s", erasing.result() / 1000
    yield "large: another chat's longest wait meanwhile, s", max(waits) / 1000


async def background_work(folder, imported):
    """Every write waits for the commit before it, so the longest commit is what background work can add to a turn."""
    commits, commit, language = [], database._commit, Language()

    def timed(*arguments):
        began = time.perf_counter()
        announced = commit(*arguments)
        commits.append((time.perf_counter() - began) * 1000)
        return announced

    def add_history(db):
        for _ in range(imported):
            events.append(db, 2, Event(EventType.INPUT, db.clock.now_ms(), language.sentence(17)))

    async with FakeModel() as model:
        clock = FakeClock()
        clock.ms = int(time.time() * 1000)
        bot = await Scenario(folder, model, clock, {}, ()).start()
        try:
            store, overdue = bot.host.store, "SELECT 1 FROM seen WHERE time < ? LIMIT 1"
            await store.write(add_history)
            with patch.object(database, "_commit", timed):
                clock.advance(10)
                await until(lambda: store.read(lambda db: not index.with_work(db)), timeout=300)
                yield f"large: longest commit while indexing {imported} events, ms", max(commits)
                commits.clear()
                week_ago = clock.ms - 7 * history.DAY_MS
                clock.advance(3600)
                await until(lambda: store.read(lambda db: not db.execute(overdue, (week_ago,)).fetchall()), timeout=300)
                yield "large: longest commit of the hourly housekeeping, ms", max(commits)
        finally:
            await bot.stop()


async def measure(sized):
    """The small store's chats are as long as the large one's, so those two differ only in how many there are."""
    few = sized(100)
    with scratch() as folder, scratch() as unused:
        await history.converse(model := folder / "model.db")
        history.copy(model, folder / "small", few)
        history.copy(model, folder / "large", sized(10_000))
        async for figure in background_work(folder / "large", imported=sized(20_000)):
            yield figure
        async with served(unused):
            pass  # compiles the bytecode
        async with served(folder) as empty, served(folder / "small") as small, served(folder / "large") as large:
            async for figure in compare({"empty": empty, "small": small, "large": large}, few, rounds=3):
                yield figure
            async for figure in erase(large):
                yield figure
            yield "warnings and errors logged", len(empty.complaints + small.complaints + large.complaints)
