import asyncio
import threading
from types import SimpleNamespace

import pytest

from bot import Config, Event, EventType
from bot.builtin.backups import Backups, removals
from bot.store import events
from bot.store.database import Database
from bot.testing import FakeClock, until


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
async def store(tmp_path, clock):
    async with Database.open(Config(data_dir=tmp_path), clock) as store:
        yield store


@pytest.fixture
async def backups(store, clock):
    await (backups := Backups(Config())).start(SimpleNamespace(store=store, clock=clock, features=[]))
    return backups


async def test_writes_queue_behind_a_rewrite_and_the_next_one_rests_and_is_shared(store, clock, backups, monkeypatch):
    rewrite, begun, go_on = store._vacuum, [], threading.Event()

    def taking_a_second(db, then):
        begun.append(clock.now_ms())
        go_on.wait()
        rewrite(db, then)
        clock.ms += 1000

    async def erase():
        await store.write(removals.note_fragments)
        await backups.remove_fragments()

    monkeypatch.setattr(store, "_vacuum", taking_a_second)
    first = asyncio.create_task(erase())
    await until(lambda: begun)
    others = asyncio.gather(*(erase() for _ in range(20)))
    go_on.set()
    await first
    await until(lambda: clock.sleepers)
    assert list(clock.sleepers.values()) == [begun[0] + 10_000]
    await store.write(events.append, 1, Event(EventType.INPUT, 0, "while it rests"))
    clock.advance(9)
    await others
    assert len(begun) == 2 and not await store.read(removals.has_fragments)
