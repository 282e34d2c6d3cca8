"""What the person gets from a turn: words beside calls, and the bot's own confirmation of deeds."""

import pytest

from bot import Feature, Result, tool
from bot.agent.reply import is_for_the_person
from bot.testing import Held, Reply, call

RECIPE = "Rub the butter into the flour, add the apples, and bake for 40 minutes."
NOTE = ("write_file", {"path": "shopping.txt", "content": "apples"})
REMIND = call("remind", text="tea", when="in 10 minutes")


async def test_words_beside_calls_arrive_once_and_in_order(bot):
    bot.model.script(Reply(RECIPE, [NOTE]), call("send_file", path="shopping.txt", caption="List"), "Noted.")
    await bot.ana.say("How do I make a crumble?")
    assert bot.ana.replies == [RECIPE, "List", "Noted."]


async def test_words_that_the_model_repeats_are_not_sent_again(bot):
    bot.model.script(Reply(RECIPE, [NOTE]), Reply(RECIPE, [NOTE]), f"{RECIPE}\n\nEnjoy.")
    await bot.ana.say("How do I make a crumble?")
    assert bot.ana.replies == [RECIPE, "Enjoy."]


@pytest.mark.parametrize(
    ("remark", "answer"),
    [(f"{RECIPE}\n\nLet me save that.", f"{RECIPE}\n\nSaved."), (RECIPE, f"{RECIPE} Saved.")],
)
async def test_a_repeat_is_cut_though_the_words_around_it_differ(bot, remark, answer):
    bot.model.script(Reply(remark, [NOTE]), answer)
    await bot.ana.say("How do I make a crumble?")
    assert bot.ana.replies == [remark, "Saved."]


async def test_a_crash_does_not_repeat_them(bot):
    bot.model.script(Reply(RECIPE, [NOTE]), held := Held(), "Noted.")
    await bot.ana.send("How do I make a crumble?")
    await held.reached.wait()
    await bot.ana.expect(RECIPE)
    await bot.restart()
    await bot.settled()
    assert bot.ana.replies == [RECIPE, "Noted."]


async def test_a_model_that_has_said_it_all_may_end_in_silence(bot):
    bot.model.script(Reply(RECIPE, [NOTE]), "", "")
    await bot.ana.send("How do I make a crumble?")
    await bot.settled()
    assert bot.ana.replies == [RECIPE] and len(bot.model.requests) == 3


@pytest.mark.parametrize("lookup", [("recall", {"query": "oven"}), ("reminders", {})])
async def test_silence_after_a_lookup_is_no_answer(bot, lookup):
    bot.model.script(Reply(RECIPE, [lookup]), "", "Your oven runs hot.")
    assert await bot.ana.say("How do I make a crumble?") == "Your oven runs hot."


async def test_a_program_gets_them_with_the_answer(bot):
    bot.model.script(Reply(RECIPE, [NOTE]), "Noted.")
    assert await bot.bot.conversation("app:ana").ask("How do I make a crumble?") == f"{RECIPE}\n\nNoted."


async def test_an_announcement_stays_a_preview(bot):
    bot.model.script(Reply("Sure, let me look.", [("recall", {"query": "oven"})]), "Nothing there.")
    await bot.ana.say("What did I say about the oven?")
    assert bot.ana.replies == ["Nothing there."]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Let me check that…",
        "OK! I'll look it up:",
        "好的，我查一下。",
        "稍等",
        "One moment, please.",
        "Checking the file now",
        "我来帮你设置提醒",
    ],
)
def test_announcements(text):
    assert not is_for_the_person(text)


@pytest.mark.parametrize(
    "text",
    [
        "Paris.",
        "It is 42. Let me save that.",
        "Let me see: 12 eggs",
        "巴黎。我来记一下",
        "Running 3 times a week is plenty.",
        "Setting the oven to 180 °C will do.",
        "I'll note that, and the capital is Canberra.",
        "Let me save it but mind the nuts",
        "我看第二个方案更好",
        "我查过了是五点",
    ],
)
def test_short_answers_are_no_announcements(text):
    assert is_for_the_person(text)


async def test_a_deed_is_confirmed_from_the_record_in_the_same_message(bot):
    bot.model.script(REMIND, call("memory", action="remember", text="Likes *green* tea"), "Done, at noon!")
    answer, reminder, memory = (await bot.ana.say("Tea in ten, and note that I like it green")).split("\n\n")
    assert (answer, memory) == ("Done, at noon!", r"🔖 Remembered: Likes \*green\* tea")
    assert reminder.startswith("🔖 Reminder 1 is set for") and reminder.endswith("tea") and len(bot.ana.sent) == 1
    await bot.ana.say("Thanks")
    assert "🔖" not in bot.model.last.prompt, "the model would learn to write confirmations itself"


async def test_a_bare_claim_cannot_look_like_a_confirmation(bot):
    bot.model.script(call("remind", text="tea", when="whenever"), "Done.\n\n🔖 Reminder 1 is set")
    assert "🔖" not in await bot.ana.say("Remind me about tea")


async def test_a_deed_is_confirmed_though_the_turn_then_fails_or_is_stopped(bot):
    bot.model.script(REMIND, Reply("Unpaid", status=402), REMIND, held := Held())
    await bot.ana.send("Remind me about tea")
    await bot.ana.expect("🔖 Reminder 1 is set")
    await bot.ana.send("Once more")
    await held.reached.wait()
    await bot.ana.say("/stop")
    await bot.ana.expect("🔖 Reminder 2 is set")


async def test_any_tool_can_have_its_deed_confirmed(start):
    @tool(level="always")
    async def book() -> Result:
        """Book a table."""
        return Result("ok", confirmation="Table booked for 8.")

    bot = await start(Feature("f", tools=[book]))
    bot.model.script(call("book"), "")
    assert await bot.ana.say("Book it") == "🔖 Table booked for 8."
