import random

import pytest

from bot.builtin.erasure import fragments
from bot.builtin.search import index, indexing
from bot.core.feature import Erasure
from bot.store import conversations


def on_disk(bot):
    return b"".join(file.read_bytes() for file in bot.database.parent.glob("cardloop.db*"))


@pytest.mark.parametrize("gradually", [True, False])
@pytest.mark.parametrize("seed", range(2))
async def test_no_term_stays_on_disk(bot, past, monkeypatch, seed, gradually):
    monkeypatch.setattr(index, "MERGE_PAGES", 2)
    dice, store = random.Random(seed), bot.host.store
    # Stored in capitals and indexed in lower case, so that the index's copy can be told from the event's.
    stored = await past.add(bot.ana, *(f"COMMON {dice.getrandbits(96):024X}0" for _ in range(1500)))
    here = await store.read(conversations.find, bot.ana.address)
    await indexing.catch_up(store, here.id)
    for erased in dice.sample(stored, 3):
        tail, erasure = erased.content.lower()[-18:].encode(), Erasure(here, [erased])
        assert tail in on_disk(bot)
        await store.write(indexing.erase_rest, erasure)
        await (fragments.purge_index(bot.host) if gradually else store.write(index.merge_all))
        await store.scrub()
        assert tail not in on_disk(bot)
    assert bot.sql("SELECT count(*) FROM search_terms WHERE search_terms MATCH ?", f"{here.id}xcommon") == [(1497,)]


async def test_an_indexer_that_read_an_event_cannot_bring_it_back(bot, past):
    [event] = await past.add(bot.ana, "diagnosis")
    store = bot.host.store
    here = await store.read(conversations.find, bot.ana.address)
    documents = await store.read(indexing.prepare, here.id)
    await store.write(indexing.erase_rest, Erasure(here, [event]))
    await store.write(index.add, here.id, documents)
    assert documents and not bot.sql("SELECT * FROM search_terms")


@pytest.mark.parametrize("everything", [True, False])
async def test_forget_takes_the_terms_the_copies_and_the_notes(bot, past, everything):
    [event] = await past.add(bot.ana, "My diagnosis is zq7xylophagia9")
    await past.add(bot.bo, "My diagnosis is mild")
    await bot.ana.say("My diagnosis?")
    assert event.content in bot.model.last.last and event.content in await past.search(bot.ana, "diagnosis")
    await bot.ana.say("/forget all confirm" if everything else f"/forget {event.key:x}")
    await bot.clock.run_until(lambda: b"xylophagia9" not in on_disk(bot))
    assert await past.search(bot.bo, "diagnosis") == ["My diagnosis is mild"]
