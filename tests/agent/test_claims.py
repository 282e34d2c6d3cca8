"""An answer that claims a deed which no tool did is asked for again."""

import pytest

from bot import Feature, tool
from bot.testing import call

REMIND = call("remind", text="tea", when="in 10 minutes")


def choices(bot):
    return [seen.body.get("tool_choice") for seen in bot.model.requests]


@pytest.mark.parametrize(
    ("claim", "name"),
    [
        ("Sure, I’ll remind you at five.", "remind"),
        ("Got it! I have set a reminder for your tea.", "remind"),
        ("**Reminder set** for 17:00.", "remind"),
        ("好的，我会在五点提醒你喝茶。", "remind"),
        ("Your reminder about tea has been cancelled.", "reminders"),
        ("I'll keep that in mind.", "memory"),
        ("记住了。", "memory"),
    ],
)
async def test_a_bare_claim_is_not_delivered_and_a_call_is_required(bot, claim, name):
    bot.model.script(claim, REMIND, "Done.")
    assert (await bot.ana.say("Remind me of tea, and forget the coffee")).startswith("Done.\n\n🔖 Reminder 1")
    assert choices(bot) == [None, "required", None] and f"call {name} now" in bot.model.requests[1].last
    assert len(bot.ana.replies) == 1 and "did not see" not in bot.model.last.prompt


@pytest.mark.parametrize(
    "answer",
    [
        "If you like, I'll remind you.",
        "I have not set a reminder.",
        'In English that is "Fine. I will remind you tomorrow."',
        "You could write:\n> I'll remember this day.",
        "Dear Bo, " + "what a summer it was. " * 30 + "I will remember it.",
        "I remember that you like tea.",
        "Alarm settings are in the Clock app.",
        "No. I'll remind you that bleach and ammonia make a toxic gas.",
    ],
)
async def test_an_offer_a_denial_or_a_quotation_is_no_claim(bot, answer):
    bot.model.script(answer)
    assert await bot.ana.say("Remind me, or remember it") == answer


@pytest.mark.parametrize(
    ("message", "answer"),
    [
        ("Translate: 我明天三点会提醒你", "I will remind you tomorrow at three."),
        ("Write a card so that Bo won't forget us", "Dear Bo,\nI will remember our years together."),
        ("怎么学单词？", "记住了发音，再记拼写。"),
        ("Thanks", "I'll remind you at 17:00."),
    ],
)
async def test_only_a_deed_that_the_message_asks_for_is_doubted(bot, message, answer):
    bot.model.script(answer)
    assert await bot.ana.say(message) == answer and len(bot.model.requests) == 1


async def test_a_true_claim_costs_no_call(bot):
    bot.model.script(REMIND, "I'll remind you.")
    assert (await bot.ana.say("Tea in ten")).startswith("I'll remind you.") and len(bot.model.requests) == 2


@pytest.mark.parametrize(
    "steps",
    [
        [REMIND, "Done.", "I'll remind you."],
        ["Hello.", call("remind", text="tea", when="whenever"), "I'll remind you."],
        ["Hello.", "I'll remind you. At what time?"],
        ["Hello.", call("write_file", path="calendar.txt", content="tea"), "I've added a reminder."],
    ],
    ids=["set earlier", "refused", "asking", "done otherwise"],
)
async def test_no_call_is_forced_where_it_could_double_a_deed_or_invent_its_details(bot, steps):
    bot.model.script(*steps, "Second thoughts.")
    await bot.ana.say("Hello")
    assert await bot.ana.say("Tea in ten") == "Second thoughts." and not any(choices(bot))


async def test_a_turn_is_doubted_once_and_a_false_claim_stays_unconfirmed(bot):
    bot.model.script("I'll remind you.", call("recall", query="tea"), "I'll remind you, truly.")
    assert await bot.ana.say("Tea in ten") == "I'll remind you, truly."


async def test_any_tool_may_name_its_claims(start):
    async def book() -> str:
        """Book a table."""
        return "Booked."

    bot = await start(Feature("tables", tools=[tool(book, level="always", claims="I've booked")]))
    bot.model.script("I've booked it.", call("book"), "I've booked it for two.")
    assert await bot.ana.say("A table, please") == "I've booked it for two."
    with pytest.raises(ValueError, match="book is no regular expression"):
        tool(book, claims="I've (booked")
