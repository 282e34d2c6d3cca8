import asyncio
import io
import json
import random
import shutil
from datetime import UTC

import pytest

from bot.builtin.search import Index, Scope, Search, holders, keys
from bot.builtin.transfer.importing import import_history
from bot.builtin.transfer.reading import BadFile, HistoryFile
from bot.builtin.transfer.records import Times
from bot.cli.restoring import restore
from bot.kit.terms import all_terms
from bot.store import backup
from tests.support.disk import files_with


async def load(bot, *messages, to=None):
    """Import pairs of a text and its search keys, a second apart."""
    rows = [
        {"id": number, "time": 1_700_000_000 + number, "speaker": "Ana", "text": text, "search_keys": words}
        for number, (text, words) in enumerate(messages)
    ]
    file = io.BytesIO("\n".join(map(json.dumps, rows)).encode())
    history = HistoryFile(file, Times(UTC), bot.host.config.entry_agent.memory.path, "telegram")
    tally = await import_history(bot.host.store, to or bot.ana.address, "en", history.events(), lambda tally: None)
    await bot.host.feature(Search).indexer.catch_up(1)
    return tally


def key_of(bot, text):
    return bot.sql("SELECT min(key) FROM events WHERE instr(content, ?)", text)[0][0]


@pytest.mark.parametrize("words", ["zebrafish 宠物", " zebrafish\n宠物 ", ["zebrafish", None, "宠物"]])
async def test_keys_find_a_message_and_show_only_in_an_export(bot, words):
    await load(bot, ("We got Bubbles today", words), ("Nothing more", None), ("Nor here", []))
    for query in "zebrafish", "宠物":
        assert "Bubbles" in (found := await bot.ana.say(f"/recall {query}")) and query not in found
    assert "zebrafish" not in await bot.ana.use("recall", key=f"{key_of(bot, 'Bubbles'):x}")
    assert bot.sql("SELECT length FROM searchable WHERE key = ?", key_of(bot, "Bubbles")) == [(20,)]
    lines = map(json.loads, (await bot.ana.export())["history.jsonl"].splitlines())
    assert [line["search_keys"] for line in lines if "search_keys" in line] == ["zebrafish 宠物"]


@pytest.mark.parametrize("words", [{"a": 1}, True, [["a"]], "a " * 1001], ids=["object", "flag", "nested", "long"])
async def test_bad_keys_are_named(bot, words):
    with pytest.raises(BadFile, match=r'Line 2: "search_keys"'):
        await load(bot, ("One", "fine"), ("Two", words))
    assert not bot.sql("SELECT 1 FROM events")


@pytest.mark.parametrize("seed", range(2))
async def test_new_keys_replace_old_ones_and_erasure_takes_none_for_the_messages_own(bot, seed):
    dice, store, pool = random.Random(seed), bot.host.store, ["ferry", "plum", "violin", "otter", "渡轮"]
    texts = [" ".join(dice.sample(pool, 2)) for _ in range(12)]
    for _ in range(3):
        given = [" ".join(dice.sample(pool, 2)) for _ in texts]
        await load(bot, *zip(texts, given, strict=True))
        stored = [key for (key,) in bot.sql("SELECT key FROM events ORDER BY key")]
        for word in pool:
            term = all_terms(word)[-1]
            found = await store.read(lambda tx, term=term: Index(tx, Scope(1, [""])).frequencies([term]))
            assert found[term] == sum(word in text + words for text, words in zip(texts, given, strict=True))
            saying = [key for key, text in zip(stored, texts, strict=True) if word in text]
            assert await store.read(holders.holding_all, 1, [term], 99) == saying


@pytest.mark.parametrize("restored", [False, True])
async def test_forgetting_takes_the_keys_and_what_others_have_from_them(bot, tmp_path, restored):
    await load(
        bot,
        ("The clinic says it is 9xlupux9", "7xillnesx7"),
        ("That is awful", "9xlupux9, clinic, 7xillnesx7, sympathy"),
        ("Will it pass?", ""),
        *((f"Filler {number}", "") for number in range(keys.NEARBY)),
        ("The clinic has moved", ""),
        ("I read up on it", "9xlupux9 clinic research"),
    )
    secret, written = key_of(bot, "9xlupux9"), key_of(bot, "pass")
    await bot.host.store.write(keys.put, 1, {written: "5xautoimmunx5"}, [secret, written])
    backup.copy(bot.database, inside := bot.database.parent / backup.FOLDER / "copy.db")
    shutil.copy(inside, outside := tmp_path / "outside.db")
    await bot.ana.say(f"/forget {secret:x}")
    if restored:
        config = bot.host.config
        await bot.stop()
        await asyncio.to_thread(restore, config, outside)
        await bot.start()
    assert [files_with(bot, word) for word in ("xlupux9", "xillnesx7", "xautoimmunx5")] == [[], [], []]
    assert bot.sql("SELECT words FROM search_keys ORDER BY key") == [("sympathy",), (None,), ("clinic research",)]
    assert "That is awful" in await bot.ana.say("/recall sympathy")
    await bot.ana.say("/forget all confirm")
    assert not files_with(bot, "sympath")


async def test_an_export_says_what_keys_were_written_from_so_that_erasure_still_takes_them(bot):
    await load(bot, ("The clinic has news", ""), ("Will it pass?", ""), ("We got Bubbles", "zebrafish"))
    seen = [key_of(bot, "clinic"), key_of(bot, "pass")]
    await bot.host.store.write(keys.put, 1, {seen[1]: "5xautoimmunx5"}, seen)
    for source, target in (bot.ana, bot.bo), (bot.bo, bot.owner):
        file = io.BytesIO((await source.export())["history.jsonl"])
        history = HistoryFile(file, Times(UTC), bot.host.config.entry_agent.memory.path, "telegram")
        await import_history(bot.host.store, target.address, "en", history.events(), lambda tally: None)
    assert "Will it pass" in await bot.owner.say("/recall 5xautoimmunx5")
    [(key,)] = bot.sql("SELECT max(key) FROM events WHERE instr(content, 'clinic')")
    await bot.owner.say(f"/forget {key:x}")
    assert set(bot.sql("SELECT words FROM search_keys WHERE conversation_id = 3")) == {(None,), ("zebrafish",)}
