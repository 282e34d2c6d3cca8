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


async def test_an_ordinary_turn_takes_three_commits(bot, monkeypatch):
    await bot.ana.say("Hello")
    await bot.settled()
    commits, commit = [], database._commit
    monkeypatch.setattr(database, "_commit", lambda *given: commits.append(1) or commit(*given))
    await bot.ana.say("Hello again")
    await bot.settled()
    assert len(commits) == 3
