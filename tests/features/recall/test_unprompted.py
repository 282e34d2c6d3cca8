import pytest


@pytest.mark.parametrize(
    ("told", "asked"),
    [("The locker code is 4471", "What was my locker code?"), ("储物柜的密码是4471", "储物柜密码是多少？")],
)
async def test_a_strong_match_is_attached_once_it_has_left_the_context(bot, told, asked):
    await bot.ana.say(told)
    await bot.ana.say(asked)
    assert "[note]" not in bot.model.last.last
    await bot.ana.say("/new")
    await bot.ana.say(asked)
    assert told in bot.model.last.last
    await bot.ana.say(asked)
    assert bot.model.last.prompt.count(told) == 1


async def test_weak_matches_and_other_conversations_stay_silent(bot, past):
    await past.add(bot.ana, "The locker code is 4471")
    await past.add(bot.bo, "Python tutorial for sorting numbers")
    for text in "Write Python code for sorting numbers", "What is it?", "thanks":
        await bot.ana.say(text)
        assert "[note]" not in bot.model.last.last


async def test_at_most_three_cards_are_attached(bot, past):
    await past.add(bot.ana, *(f"Naxos ferry number {n}" for n in range(6)))
    await bot.ana.say("The Naxos ferry?")
    assert bot.model.last.last.count("Naxos ferry number") == 3
