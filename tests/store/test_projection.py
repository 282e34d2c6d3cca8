import random
from contextlib import suppress

from bot.core.events import Entry, EventType
from bot.core.model import Message
from bot.store import database, projection


async def test_a_long_context_is_reused_but_never_stale_and_erasure_reaches_the_reused_entries(bot):
    for number in range(projection.REMEMBERED_FROM // 2 + 1):
        await bot.owner.say(f"Note {number} is QX{number}4471")

    def change(tx):  # as another process might, and to the same length
        tx.execute("UPDATE projection SET text = replace(text, 'QX0', 'QZ0')")

    await bot.host.store.write(change)
    await bot.owner.say("And?")
    assert "QZ04471" in bot.model.last.prompt and "QX14471" in repr(projection._built[1])

    [(key,)] = bot.sql("SELECT key FROM events WHERE content LIKE '%QX14471'")
    await bot.owner.say(f"/forget {key:x}")
    assert "QX14471" not in repr(projection._built.get(1))


async def test_the_context_reads_as_it_is_stored_after_any_change_or_rollback(bot):
    await bot.ana.say("Hello")
    await bot.settled()
    rng = random.Random(1)

    def stored(tx):
        return tx.execute("SELECT key, text FROM projection ORDER BY key").fetchall()

    def change(tx):
        key = rng.randrange(1, 60)
        if rng.random() < 0.3:
            tx.execute("DELETE FROM projection WHERE key = ?", (key,))
        else:
            projection.put(tx, 1, Entry(key, None, EventType.INPUT, Message("user", rng.choice("ab"))))
        assert [(entry.key, entry.message.text) for entry in projection.load(tx, 1)] == stored(tx)
        if rng.random() < 0.2:
            raise LookupError

    for _ in range(200):
        with suppress(LookupError):
            await bot.host.store.write(change)
    assert len(projection._built[1].entries) >= projection.REMEMBERED_FROM


async def test_an_ordinary_turn_takes_three_commits(bot, monkeypatch):
    await bot.ana.say("Hello")
    await bot.settled()
    commits, commit = [], database._commit
    monkeypatch.setattr(database, "_commit", lambda *given: commits.append(1) or commit(*given))
    await bot.ana.say("Hello again")
    await bot.settled()
    assert len(commits) == 3
