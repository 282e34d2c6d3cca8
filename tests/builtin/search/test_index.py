import random
from pkgutil import resolve_name

import pytest

from bot import Erasure, Event, EventType, tool
from bot.builtin.search import Index, Originals, Scope, Search, ShapesSearch, index, indexing
from bot.bundled import BUNDLED
from bot.store import conversations, events
from bot.testing import call


def on_disk(bot):
    return b"".join(file.read_bytes() for file in bot.database.parent.glob("cardloop.db*"))


async def add(bot, *texts):
    def write(tx):
        chat = tx.open_conversation(bot.ana.address)
        return [events.append(tx, chat.id, Event(EventType.INPUT, 0, text, speaker="Ana")) for text in texts]

    return await bot.host.store.write(write)


@pytest.mark.parametrize("gradually", [True, False])
@pytest.mark.parametrize("seed", range(2))
async def test_no_term_stays_on_disk(bot, monkeypatch, seed, gradually):
    monkeypatch.setattr(index, "MERGE_PAGES", 2)
    dice, store, search = random.Random(seed), bot.host.store, bot.host.feature(Search)
    # Stored in capitals and indexed in lower case, so that the index's copy can be told from the event's.
    stored = await add(bot, *(f"COMMON {dice.getrandbits(96):024X}0" for _ in range(1500)))
    here = await store.read(conversations.find, bot.ana.address)
    await search.indexer.catch_up(here.id)
    for erased in dice.sample(stored, 3):
        tail, erasure = erased.content.lower()[-18:].encode(), Erasure(here, [erased])
        assert tail in on_disk(bot)
        await store.write(search.erase_rows, erasure)
        await (search.purge() if gradually else store.write(index.merge_all))
        await store.empty_log()
        assert tail not in on_disk(bot)
    assert bot.sql("SELECT count(*) FROM search_terms WHERE search_terms MATCH ?", f"{here.id}xcommon") == [(1497,)]


async def test_an_indexer_that_read_an_event_cannot_bring_it_back(bot):
    [event] = await add(bot, "diagnosis")
    store, search = bot.host.store, bot.host.feature(Search)
    here = await store.read(conversations.find, bot.ana.address)
    documents = await store.read(indexing.prepare, Originals([]), here.id)
    await store.write(search.erase_rows, Erasure(here, [event]))
    await store.write(index.add, here.id, documents)
    assert documents and not bot.sql("SELECT * FROM search_terms")


async def test_a_feature_keeps_its_routine_and_its_copies_out_of_searches(start):
    @tool(read_only=True)
    async def replay(word: str) -> str:
        """Repeat what was said."""
        return "copied"

    class Quiet(ShapesSearch):
        copying_tools = ("replay",)

        def is_routine(self, event):
            return event.content == "heartbeat"

    bot = await start(Quiet("quiet", tools=[replay]))
    bot.model.script(call("replay", word="argument"), "heartbeat")
    await bot.ana.say("ferry")
    await bot.host.feature(Search).indexer.catch_up(1)
    terms = ["ferri", "argument", "copi", "heartbeat"]
    found = await bot.host.store.read(lambda tx: Index(tx, Scope(1, [""])).frequencies(terms))
    assert found == {"ferri": 1, "argument": 0, "copi": 0, "heartbeat": 0}


async def test_the_index_is_kept_and_erased_without_recall(start, monkeypatch):
    builtin = [name for name in BUNDLED if name.startswith("bot.builtin.")]
    monkeypatch.setattr("bot.loading.bundled_features", lambda config: [resolve_name(name)(config) for name in builtin])
    bot = await start()
    await bot.ana.say("ZQ7XYLOPHAGIA9")
    await bot.clock.run_until(lambda: b"xylophagia9" in on_disk(bot))
    await bot.ana.say("/forget all confirm")
    assert b"xylophagia9" not in on_disk(bot) and not bot.sql("SELECT * FROM searchable")
