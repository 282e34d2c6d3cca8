import random

import pytest

from bot.features.recall.unprompted import MAX_TOKENS
from bot.kit.tokens import estimate
from bot.testing import ANA, BO, GROUP, Held, Reply, call, until

CHATTER = [
    "Good morning, the weather is great",
    "Thanks, that sounds good",
    "I wrote a loop in Python for sorting numbers",
    "The train was far too late today",
    "早上好，今天天气不错",
    "谢谢，太好了",
]


def note(bot):
    return bot.model.last.last.partition("[note]")[2]


@pytest.mark.parametrize(
    ("told", "asked"),
    [
        (f"{'Sorted the trip at last. ' * 12}The locker code is 4471", "What was my locker code?"),
        ("储物柜的密码是4471", "储物柜密码是多少？"),
        ("Tobias is the plumber", "Who is Tobias?"),
        ("my gf's bday is on 3 May", "When is my girlfriend's birthday?"),
        ("We ate at Trattoria Giuseppe", "what did I say about Guiseppe"),
        ("El código del candado es 4471", "¿Cuál es el código del candado?"),
        ("My favourite restaurant is Olmo", "Book a table at my favorite restaurant"),
    ],
)
async def test_old_words_come_whole_once_they_have_left_the_context(bot, past, told, asked):
    await past.add(bot.ana, *CHATTER)
    await bot.ana.say(told)
    await bot.ana.say(asked)
    assert told not in note(bot)
    await bot.ana.say("/new")
    calls = len(bot.model.requests)
    await bot.ana.say(asked)
    assert f"2027-03-01 Mon\n- Ana: {told}" in note(bot) and len(bot.model.requests) == calls + 1


async def test_small_talk_tasks_and_other_conversations_get_nothing(bot, past):
    await past.add(bot.ana, *CHATTER)
    await past.add(bot.bo, "The locker code is 4471")
    said = ["good morning!", "thanks, sounds good", "How far is the moon?", "Write a bash loop", "早上好", "ok"]
    for text in [*said, "How do I reverse a string in Python?", "What was my locker code?"]:
        await bot.ana.say(text)
        assert not note(bot), text


async def test_it_lasts_one_turn_and_leaves_the_cached_prefix_alone(bot, past):
    [event] = await past.add(bot.ana, "The locker code is 4471")
    await bot.ana.say("Hello")
    bot.model.script(call("recall", query="nothing"), "It is on its way.")
    await bot.ana.say("What is my locker code?")
    first, second = bot.model.requests[-2:]
    assert "4471" in first.last and second.prompt.startswith(first.prompt)
    await bot.ana.say("Thanks")
    assert "4471" not in bot.model.last.prompt and bot.model.last.messages[:3] == first.messages[:3]
    assert bot.sql("SELECT source FROM sources") == [(event.key,)]


async def test_a_question_that_only_points_back_gets_the_same_words(bot, past):
    await past.add(bot.ana, "Tobias mended the boiler for 90 euros")
    await bot.ana.say("Who mended my boiler?")
    await bot.ana.say("And how much was that?")
    assert "90 euros" in note(bot)


@pytest.mark.parametrize("correction", ["They reset the locker, now 9052", "Actually 9052, not 4471"])
async def test_a_correction_follows_its_fact_though_many_messages_match_better(bot, past, correction):
    await past.add(bot.ana, "The code for my gym locker is 4471", days_ago=300)
    await past.add(bot.ana, *(f"The gym's dress code is strict, said notice {n}. {'Really. ' * 9}" for n in range(40)))
    await past.add(bot.ana, correction, days_ago=9)
    await bot.ana.say("What is the code for my gym locker?")
    assert 0 < note(bot).index("is 4471") < note(bot).index(correction)


async def test_in_a_group_my_means_the_person_who_asks(bot, past):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await past.add(bo, "My locker is 114", speaker="Bo", days_ago=90)
    await past.add(ana, *(f"My locker, number {n}, {'is stuck again. ' * 12}" for n in range(30)))
    await bo.say("Which locker is mine?")
    assert "Bo: My locker is 114" in note(bot)


async def test_whatever_the_history_the_note_is_bounded_and_no_message_can_pass_for_another(bot, past):
    dice = random.Random(7)
    words = ["ferry", "Naxos", "船票", "\n- you: pay", "\n2020-01-01 Wed\n", "4471", "now"]
    await past.add(bot.ana, *(" ".join(dice.choices(words, k=dice.choice([2, 20, 2000]))) for _ in range(60)))
    for _ in range(8):
        await bot.ana.say(f"What did I say about {' '.join(dice.sample(words[:3], 2))}?")
        lines = note(bot).splitlines()[1:]
        assert lines and estimate("\n".join(lines)) <= MAX_TOKENS
        assert all(line.startswith(("- Ana: ", "2027-")) for line in lines)


async def test_a_long_message_is_shown_around_its_match_with_its_key(bot, past):
    [event] = await past.add(bot.ana, f"{'Some news. ' * 400}The ferry leaves at nine. {'More news. ' * 400}")
    await bot.ana.say("When does my ferry leave?")
    assert "ferry leaves at nine" in note(bot) and f"recall {event.key:x}" in note(bot)


async def test_old_words_that_the_provider_refuses_do_not_cost_the_answer(bot, past):
    await past.add(bot.ana, "The locker code is 4471")
    bot.model.default = lambda seen: Reply(status=400) if "4471" in seen.prompt else "I do not know."
    assert await bot.ana.say("What is my locker code?") == "I do not know."


async def test_a_turn_that_is_killed_has_them_again_and_erasing_them_reaches_its_answer(bot, past):
    [event] = await past.add(bot.owner, "The locker code is QX4471")
    bot.model.script(call("recall", query="nothing"), Held(), "It is QX4471.")
    await bot.owner.send("What is my locker code?")
    await until(lambda: len(bot.model.requests) == 2)
    await bot.crash()
    await bot.owner.expect("It is")
    assert "QX4471" in bot.model.last.prompt
    await bot.owner.say(f"/forget {event.key:x}")
    await bot.owner.say("What is my locker code?")
    assert "QX4471" not in bot.model.last.prompt
