import random

import pytest

from bot.core.chat import NOBODY
from bot.core.errors import Refused
from bot.core.model import Message, Request
from bot.features.budget.config import BudgetConfig
from bot.kit.stream import Retrying
from bot.testing import ANA, BO, GROUP, OWNER, STRANGER, Held, Reply, call, tokens, until

DAY = 86_400
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}


def report_usage(bot, usage):
    chunks = bot.model._chunks
    bot.model._chunks = lambda *asked: (
        chunk | {"usage": usage} if "usage" in chunk else chunk for chunk in chunks(*asked)
    )


@pytest.fixture
def metered(start):
    """A bot whose every model call spends 1,100 tokens."""

    async def metered(**budget):
        report_usage(bot := await start(budget=budget, access={"policy": "open"}), USAGE)
        return bot

    return metered


async def is_ignored(person):
    bot, before = person.scenario, (len(person.sent), len(person.scenario.model.requests))
    await person.send("Anyone there?")
    await bot.settled()
    return before == (len(person.sent), len(bot.model.requests))


async def call_in_background(bot):
    ctx = await bot.host.context(1, NOBODY)
    await bot.host.complete(ctx, Request("Summarise.", [Message("user", "Text")]))


async def test_a_group_at_its_cap_gets_one_notice_and_keeps_its_commands(metered):
    bot = await metered(tokens_per_conversation_per_day=2000)
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    assert [await ana.say("One"), await bo.say("Two")] == ["Noted.", "Noted."]

    notice = await ana.say("Three")

    assert "2,000 tokens" in notice and "2027-03-02 00:00 UTC" in notice
    assert len(bot.model.requests) == 2
    assert await is_ignored(bo)
    assert "2,200 of 2,000" in await bo.say("/usage")
    assert "2,000 tokens" in await bo.say("/status")
    assert await bot.ana.say("My own budget") == "Noted."


async def test_the_cap_and_its_notice_survive_crashes(metered):
    bot = await metered(tokens_per_conversation_per_day=1000)
    await bot.ana.say("One")
    await bot.settled()
    await bot.crash()
    assert "has used" in await bot.ana.say("Two")
    await bot.settled()
    await bot.crash()
    assert await is_ignored(bot.ana)


async def test_erasing_the_conversation_does_not_lift_its_cap(metered):
    bot = await metered(tokens_per_conversation_per_day=1000)
    await bot.ana.say("One")
    await bot.ana.say("/forget all confirm")
    await bot.restart()
    assert "has used" in await bot.ana.say("Two")


async def test_the_day_turns_at_the_bots_midnight(start):
    bot = await start(timezone="Asia/Shanghai", budget={"tokens_per_day": 1})
    await bot.ana.say("It is 20:00 here")
    bot.clock.advance(4 * 3600 - 1)
    assert "all my tokens" in await bot.bo.say("Just before")
    bot.clock.advance(1)
    assert await bot.bo.say("Just after") == "Noted."
    assert "Just before" in bot.model.last.prompt
    assert "all my tokens" in await bot.bo.say("A new day has a new notice")


async def test_background_calls_count_and_do_not_use_up_the_notice(metered):
    bot = await metered(tokens_per_conversation_per_day=2000)
    await bot.ana.say("One")
    await call_in_background(bot)
    with pytest.raises(Refused):
        await call_in_background(bot)
    assert "has used" in await bot.ana.say("Two")


async def test_usage_shows_the_split_the_cached_share_and_the_cost(metered):
    bot = await metered(prices={"stand-in": {"input": 10, "output": 50, "cached_input": 1}}, currency="CNY")
    await bot.ana.say("Yesterday")
    bot.clock.advance(DAY)
    await bot.ana.say("Today")
    await call_in_background(bot)

    assert (await bot.ana.say("/usage")).splitlines() == [
        "This conversation",
        "Today: 2,200 tokens",
        "• chat: 1,000 in (40% cached), 100 out · 0.0114 CNY",
        "• background: 1,000 in (40% cached), 100 out · 0.0114 CNY",
        "Last 30 days: 3,300 tokens",
        "• chat: 2,000 in (40% cached), 200 out · 0.0228 CNY",
        "• background: 1,000 in (40% cached), 100 out · 0.0114 CNY",
    ]


async def test_only_an_owner_in_private_sees_the_whole_bot(metered):
    bot = await metered(prices={"another": {"input": 1, "output": 1}})
    await bot.ana.say("One")
    await bot.bo.say("Two")
    whole = await bot.owner.say("/usage")
    assert "The whole bot\nToday: 2,200 tokens" in whole and "no price: fake/stand-in" in whole
    assert "whole bot" not in await bot.person(OWNER, GROUP).say("/usage") + await bot.ana.say("/usage")


async def test_unreported_usage_is_estimated(bot):
    report_usage(bot, None)
    await bot.ana.say("word " * 4000)
    await bot.clock.run_until(lambda: bot.sql("SELECT 1 FROM usage"))
    [(prompt, completion)] = bot.sql("SELECT prompt_tokens, completion_tokens FROM usage")
    assert 5000 < prompt < 12_000 and 0 < completion < 20


async def test_every_call_is_counted_once_and_none_starts_past_a_cap(metered):
    bot, rng = await metered(tokens_per_day=5000, tokens_per_conversation_per_day=3000), random.Random(5)
    for _ in range(40):
        await rng.choice([bot.ana, bot.bo, bot.owner]).send("Hello")
        await bot.settled()
        bot.clock.advance(rng.choice([0, 1, 5, DAY / 4]))
        if rng.random() < 0.1:
            await bot.restart()
    await bot.ana.say("/usage")
    await until(lambda: bot.sql("SELECT sum(calls) FROM usage") == [(len(bot.model.requests),)])
    assert max(bot.sql("SELECT calls FROM usage")) == (3,)
    assert max(bot.sql("SELECT sum(calls) FROM usage GROUP BY day")) == (5,)


async def test_a_stopped_call_counts_its_prompt_once(start):
    bot = await start(budget={"tokens_per_conversation_per_day": 5000})
    bot.model.script(held := Held())
    await bot.ana.send("word " * 4000)
    await held.reached.wait()
    await bot.ana.say("/stop")
    await bot.settled()

    assert "has used" in await bot.ana.say("Again")
    await bot.restart()
    assert bot.sql("SELECT calls, completion_tokens FROM usage") == [(1, 0)]


async def test_answers_that_break_off_count_and_the_cap_ends_the_retries(start):
    bot = await start(budget={"tokens_per_day": 50_000})
    bot.model.default = Reply("word" * 30_000, finish="error")
    await bot.ana.send("Write a long report")
    await bot.clock.run_until(lambda: bot.ana.replies)
    assert "all my tokens" in bot.ana.replies[0] and len(bot.model.requests) == 2
    assert bot.sql("SELECT calls, completion_tokens FROM usage") == [(2, 60_000)]


async def test_a_fallbacks_attempts_count_under_its_own_name(start):
    bot = await start(fallback=["spare"])
    bot.model.script(Reply(status=402), Reply("Half", finish="error"))
    await bot.ana.send("Hello")
    await bot.clock.run_until(lambda: bot.ana.replies)
    await bot.restart()
    assert bot.sql("SELECT model, calls FROM usage") == [("spare", 2)]


async def test_an_outage_and_a_stop_during_it_cost_nothing(start):
    bot = await start(budget={"tokens_per_day": 1})
    bot.model.default = Reply(status=429)
    await bot.ana.send("Hello")
    await until(lambda: any(isinstance(event, Retrying) for event in bot.ana.stream))
    await bot.ana.say("/stop")
    bot.model.default = "Back."
    assert await bot.ana.say("Again") == "Back."


# Guests, unattended turns and calls under way


async def test_by_default_a_guest_is_capped_and_members_and_owners_are_not(start):
    bot = await start(access={"policy": "open"})
    report_usage(bot, {"prompt_tokens": 1000, "completion_tokens": 4_000_000})
    guest = bot.person(STRANGER)
    assert await guest.say("One") == "Noted."
    notice = await guest.say("Two")
    assert "200,000 tokens" in notice and f"/allow {guest.address}" in notice
    for person in bot.ana, bot.owner, bot.ana, bot.owner, bot.person(STRANGER + 1):
        assert await person.say("Hello") == "Noted."
    await bot.owner.say(f"/allow {guest.address}")
    assert await guest.say("Three") == "Noted."


@pytest.mark.parametrize(
    ("given", "cap"),
    [
        ({"tokens_per_conversation_per_day": 900_000}, None),
        ({"tokens_per_conversation_per_day": 900_000, "tokens_per_guest_per_day": 200_000}, 200_000),
        ({"tokens_per_day": 900_000}, 200_000),
        ({"tokens_per_guest_per_day": False}, None),  # as YAML reads a bare `off`
    ],
)
def test_the_guests_default_gives_way_to_a_cap_on_conversations(given, cap):
    assert BudgetConfig(**given).guest_cap == cap


async def test_a_guests_cap_follows_them_into_groups_and_outlasts_erasure_and_a_crash(metered):
    bot = await metered(tokens_per_guest_per_day=2000)
    guest, in_group = bot.person(STRANGER), bot.person(STRANGER, -200)
    await guest.say("One")
    await in_group.say("Two")
    await guest.say("/forget all confirm")
    await bot.crash()
    assert "As a guest" in await in_group.say("Three")
    assert await is_ignored(in_group)
    assert "As a guest" in await guest.say("Four")
    assert "2,200 of 2,000" in await guest.say("/usage")
    assert await bot.person(STRANGER + 1, -200).say("And me?") == "Noted."
    bot.clock.advance(DAY)
    assert await guest.say("Good morning") == "Noted."


async def test_background_calls_after_a_guests_turn_count_for_that_guest(metered):
    bot = await metered(tokens_per_guest_per_day=2000)
    await bot.person(STRANGER, -200).say("One")
    await call_in_background(bot)
    with pytest.raises(Refused):
        await call_in_background(bot)
    await bot.person(ANA, -200).say("Two")
    await call_in_background(bot)


async def schedule(person, text, **when):
    person.scenario.model.script(call("remind", text=text, run_agent=True, **when), "Will do.")
    await person.say("Schedule it")


async def test_each_scheduled_prompt_past_the_unattended_cap_says_so_once_a_day(metered):
    bot = await metered(unattended_tokens_per_day=2000)
    await schedule(bot.owner, "Check the news", when="every 1 hours")
    await schedule(bot.owner, "Tell me to take my pills", in_seconds=int(4.5 * 3600))
    before = len(bot.owner.replies)
    for _ in range(12):  # until 18:00
        bot.clock.advance(1800)
        await until(lambda: not bot.sql("SELECT 1 FROM reminders WHERE due <= ?", bot.clock.now_ms()))
        await bot.settled()
        await bot.crash()

    first, second, news, pills = bot.owner.replies[before:]
    assert first == second == "Noted."
    assert "“Check the news”" in news and "budget.unattended_tokens_per_day" in news
    assert "“Tell me to take my pills”" in pills
    assert await bot.owner.say("But you still answer me") == "Noted."
    assert "no scheduled prompts" in await bot.owner.say("/status")
    bot.clock.advance(DAY / 2)
    await until(lambda: bot.owner.replies[-1] == "Noted.")


async def test_a_scheduled_prompt_says_so_although_the_chat_knows_of_the_cap(metered):
    bot = await metered(tokens_per_conversation_per_day=2000)
    await schedule(bot.ana, "Tell me to take my pills", in_seconds=60)
    assert "has used" in await bot.ana.say("Hello")
    await bot.clock.run_until(lambda: "my pills" in bot.ana.replies[-1], step=10)
    assert "could not carry out" in bot.ana.replies[-1] and "has used" in bot.ana.replies[-1]


async def test_chats_that_wake_together_pass_the_cap_by_one_call_at_most(start):
    bot = await start(budget={"tokens_per_day": 10_000}, access={"policy": "open"})
    bot.model.default = held = Held()
    people = [bot.person(STRANGER + number) for number in range(30)]
    await bot.platform.gateway.accept([person.message("Good morning") for person in people])
    await until(lambda: bot.sql("SELECT count(*) FROM turns") == [(30,)] and bot.model.requests)
    assert "Model:" in await bot.owner.say("/status")
    held.release()
    await bot.settled()
    assert sum(tokens(seen.prompt) for seen in bot.model.requests[:-1]) < 10_000
    assert all(len(person.replies) == 1 for person in people)


async def test_a_call_under_way_that_costs_nothing_leaves_the_cap_to_the_next(start):
    bot = await start(budget={"tokens_per_day": 100})
    bot.model.script(refused := Held(Reply(status=401)))
    await bot.ana.send("First")
    await refused.reached.wait()
    await bot.bo.send("Second")
    await until(lambda: len(bot.sql("SELECT 1 FROM turns")) == 2)
    refused.release()
    await bot.settled()
    assert bot.bo.replies == ["Noted."]


async def test_the_record_of_notices_is_not_exported(metered):
    bot = await metered(tokens_per_conversation_per_day=1000)
    await bot.ana.say("One")
    assert "has used" in await bot.ana.say("Two")
    assert bot.sql("SELECT 1 FROM state WHERE owner = 'budget'")
    await bot.ana.say("/export")
    assert [message.file.name for message in bot.ana.sent if message.file] == ["cardloop-export-2027-03-01.jsonl"]
