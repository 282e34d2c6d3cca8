import pytest


def on_disk(bot):
    return b"".join(file.read_bytes() for file in bot.database.parent.glob("cardloop.db*"))


@pytest.mark.parametrize("everything", [True, False])
async def test_forget_takes_the_terms_the_copies_and_the_notes(bot, past, everything):
    [event] = await past.add(bot.ana, "My diagnosis is zq7xylophagia9")
    await past.add(bot.bo, "My diagnosis is mild")
    await bot.ana.say("My diagnosis?")
    assert event.content in bot.model.last.last and event.content in await past.search(bot.ana, "diagnosis")
    await bot.ana.say("/forget all confirm" if everything else f"/forget {event.key:x}")
    await bot.clock.run_until(lambda: b"xylophagia9" not in on_disk(bot))
    assert await past.search(bot.bo, "diagnosis") == ["My diagnosis is mild"]
