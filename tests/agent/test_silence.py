import pytest

from bot import Input
from bot.kit.stream import TextDelta
from bot.testing import ANA, GROUP


async def unattended(bot, *steps):
    await bot.ana.say("Hello")
    await bot.settled()
    bot.ana.sent.clear()
    bot.ana.stream.clear()
    bot.model.script(*steps)
    await bot.host.wake(1, Input(text="Is the ferry cancelled?", time=bot.clock.now_ms(), source="ferry"))
    await bot.settled()


def streamed(person):
    return "".join(event.text for event in person.stream if isinstance(event, TextDelta))


@pytest.mark.parametrize("answer", ["NO_REPLY", "", "**NO_REPLY**", "`no_reply`.", "<think>No.</think>NO\\_REPLY"])
async def test_a_turn_that_nobody_asked_for_may_stay_silent(bot, answer):
    await unattended(bot, answer)
    assert (bot.ana.replies, streamed(bot.ana)) == ([], "")
    assert ["NO_REPLY" in request.prompt for request in bot.model.requests] == [False, True]
    assert await bot.ana.say("Still there?") == "Noted."


async def test_news_beside_the_marker_is_sent_without_it(bot):
    await unattended(bot, "It is cancelled. Write to NO_REPLY@ferry.example.\n\nNO_REPLY")
    assert bot.ana.replies == [streamed(bot.ana)] == ["It is cancelled. Write to NO_REPLY@ferry.example."]


async def test_a_person_gets_an_answer_and_never_the_marker(bot):
    bot.model.script("NO_REPLY", "Hello.")
    assert await bot.ana.say("Hi") == streamed(bot.ana) == "Hello."
    bot.model.script("I write NO_REPLY to stay silent.")
    assert "NO_REPLY" in await bot.ana.say("What is NO_REPLY for?")


async def test_an_update_that_replies_to_the_bot_in_a_group_may_be_collected_silently(bot):
    ana, reply = bot.person(ANA, GROUP), {"quote": "Stand-up! Reply to this.", "quotes_bot": True}
    bot.model.script("NO_REPLY", "NO_REPLY", "At ten.")
    await ana.send("Done: the parser", **reply)
    await bot.settled()
    assert not ana.replies and "NO_REPLY" in bot.model.last.last
    assert await ana.say("When is the summary?", **reply) == "At ten."
