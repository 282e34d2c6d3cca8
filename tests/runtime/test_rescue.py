"""Content that a provider fails on leaves the context, and nothing else does."""

import itertools

import pytest

from bot import Feature, tool
from bot.testing import ANA, BO, GROUP, OWNER, Reply, call, until

STATUSES = [400, 403, 500, 502]


def ban(bot, status, then="Fine."):
    bot.model.default = lambda seen: Reply("Flagged", status=status) if "taboo" in seen.prompt else then


async def ask(person, text):
    """Let time pass until the turn has ended, and return the last thing said."""
    bot, before = person.scenario, len(person.sent)
    await person.send(text)
    await bot.clock.run_until(lambda: person.sent[before:] and not bot.sql("SELECT 1 FROM turns"))
    await bot.settled()
    return person.replies[-1]


@pytest.mark.parametrize("status", STATUSES)
async def test_an_earlier_message_leaves_and_the_question_is_answered_in_the_same_turn(bot, status):
    for text in ("First words", "Something taboo", "Last words"):
        await bot.ana.say(text)
    ban(bot, status)
    await ask(bot.ana, "The weather?")
    assert bot.ana.replies[3:] == ["Fine."]
    assert all(text in bot.model.last.prompt for text in ("First words", "Last words", "The weather?"))
    assert bot.sql("SELECT 1 FROM events WHERE content = 'Something taboo'")


@pytest.mark.parametrize("status", [400, 500])
async def test_a_remembered_fact_leaves_the_system_prompt(bot, status):
    for fact in "Likes taboo films", "Lives in Oslo":
        await bot.ana.use("memory", action="remember", text=fact)
    await bot.ana.say("/new")
    ban(bot, status)
    assert await ask(bot.ana, "The weather?") == "Fine." and "Lives in Oslo" in bot.model.last.prompt
    calls = len(bot.model.requests)
    assert await bot.ana.say("And tomorrow?") == "Fine." and len(bot.model.requests) == calls + 1
    assert "taboo" in await bot.ana.say("/memory")


@pytest.mark.parametrize("remarks", [2, 60])
async def test_overheard_remarks_leave(bot, remarks):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await bot.person(OWNER, GROUP).say("/listen on")
    await bot.platform.gateway.accept([bo.message(f"taboo {n}", addressed=False) for n in range(remarks)])
    await bo.send("Lunch at noon", addressed=False)
    await bot.settled()
    ban(bot, 400)
    assert await ana.say("The weather?") == "Fine."
    assert any("taboo" in seen.prompt for seen in bot.model.requests) and len(bot.model.requests) < 90
    assert remarks > 2 or "Lunch at noon" in bot.model.last.prompt


@pytest.mark.parametrize("status", [400, 500])
async def test_a_tool_result_leaves_and_the_tool_does_not_run_again(start, status):
    runs = []

    @tool(level="always")
    async def look(what: str) -> str:
        """Look."""
        runs.append(what)
        return {"a": "A taboo page", "b": "A plain page"}[what]

    bot = await start(Feature("f", tools=[look]))
    ban(bot, status)
    bot.model.script(Reply(calls=[("look", {"what": "a"}), ("look", {"what": "b"})]))
    assert await ask(bot.ana, "Read both") == "Fine."
    assert runs == ["a", "b"] and "A plain page" in bot.model.last.prompt and "refused" in bot.model.last.prompt


async def test_the_arguments_of_an_earlier_call_leave(bot):
    bot.model.script(call("recall", query="taboo"))
    await bot.ana.say("Search")
    ban(bot, 400)
    assert await bot.ana.say("The weather?") == "Fine."


async def test_a_note_leaves_and_is_not_gathered_again(start):
    class Noting(Feature):
        async def note(self, ctx):
            return "A taboo fact"

    ban(bot := await start(Noting("noting")), 400)
    assert await bot.ana.say("The weather?") == "Fine."
    assert "The weather?" in bot.model.last.prompt


async def test_a_card_leaves_the_archive_and_the_others_stay(bot):
    for text in ("First words", "Something taboo", *"abcdefgh"):
        await bot.owner.say(text)
    await bot.owner.say("/compact")
    assert "taboo" in bot.sql("SELECT block FROM archives")[0][0]
    ban(bot, 400)
    assert await bot.owner.say("The weather?") == "Fine."
    assert "First words" in bot.sql("SELECT block FROM archives")[0][0]


async def test_messages_that_are_refused_only_together_lose_the_older(bot):
    await bot.ana.say("Charcoal")
    await bot.ana.say("Sulphur")
    bot.model.default = lambda seen: Reply(
        status=400 if "Charcoal" in seen.prompt and "Sulphur" in seen.prompt else 200, text="Fine."
    )
    assert await bot.ana.say("The weather?") == "Fine."
    assert "Sulphur" in bot.model.last.prompt


async def test_history_that_the_model_declines_to_read_leaves(bot):
    await bot.ana.say("Something taboo")
    bot.model.default = lambda seen: Reply(finish="content_filter") if "taboo" in seen.prompt else "Fine."
    assert await bot.ana.say("The weather?") == "Fine."


@pytest.mark.parametrize("status", STATUSES)
async def test_a_question_that_is_at_fault_is_set_aside_and_the_history_stays(bot, status):
    await bot.ana.say("First words")
    ban(bot, status)
    assert str(status) in await ask(bot.ana, "Something taboo")
    before = len(bot.model.requests)
    assert await bot.ana.say("The weather?") == "Fine."
    assert len(bot.model.requests) == before + 1 and "First words" in bot.model.last.prompt


async def test_the_rest_of_a_backlog_is_answered(bot):
    ban(bot, 400)
    await bot.platform.gateway.accept([bot.ana.message("Something taboo"), bot.ana.message("The weather?")])
    await bot.settled()
    assert bot.ana.replies == ["Fine."] and "The weather?" in bot.model.last.prompt


async def test_a_message_that_was_stopped_before_it_was_found_out_leaves_later(bot):
    ban(bot, 500)
    await bot.ana.send("Something taboo")
    await until(lambda: bot.model.requests)
    await bot.ana.say("/stop")
    assert await ask(bot.ana, "The weather?") == "Fine."


async def test_an_outage_that_hid_a_failing_message_does_not_outlast_the_provider(bot):
    bot.model.default = Reply(status=500)
    await bot.ana.send("Something taboo")
    await bot.clock.run_until(lambda: bot.ana.replies)
    ban(bot, 500)
    await bot.clock.run_until(lambda: "fails on this message" in bot.ana.replies[-1], step=15)


async def test_a_500_that_no_part_explains_is_not_waited_out_for_ever(bot):
    bot.model.default = lambda seen: Reply(status=500) if seen.tools else "Fine."
    assert "fails on this message" in await ask(bot.ana, "Hello")


@pytest.mark.parametrize("pattern", [[500], [500] * 4 + [200] + [500] * 3])
async def test_a_real_outage_takes_nothing_out(bot, pattern):
    await bot.ana.say("First words")
    statuses = itertools.cycle(pattern)
    bot.model.default = lambda seen: Reply("Fine.", status=500 if seen.tools else next(statuses))
    await bot.ana.send("The weather?")
    await bot.clock.run_until(lambda: len(bot.model.requests) > 30, step=15)
    bot.model.default = "Back."
    await bot.clock.run_until(lambda: "Back." in bot.ana.replies, step=15)
    assert "First words" in bot.model.last.prompt and "The weather?" in bot.model.last.prompt


@pytest.mark.parametrize("status", [403, 404])
async def test_a_gateways_passing_refusal_leaves_the_question_in_the_context(bot, status):
    bot.model.default = Reply(status=status)
    assert str(status) in await bot.ana.say("Plan the trip")
    bot.model.default = "Fine."
    await bot.ana.say("Try again")
    assert "Plan the trip" in bot.model.last.prompt


async def test_a_setting_that_fails_every_request_costs_no_history(bot):
    await bot.ana.say("First words")
    bot.model.default = Reply("Bad setting", status=400)
    assert "Bad setting" in await bot.ana.say("Hello")
    bot.model.default = "Fine."
    await bot.ana.say("Again")
    assert "First words" in bot.model.last.prompt
