import asyncio
import random

import pytest

from bot import Feature, RetryLater, tool
from bot.runtime import yes_or_no
from bot.testing import ANA, BO, GROUP, OWNER, Reply, call, until

YES = ["yes", "Yes, go ahead!", "OK.", "ok 👍🏽", "sure, do it please", "好的", "好，执行吧", "可以！", "嗯嗯", "ｏｋ"]
NO = ["no", "No, thanks.", "don’t do it", "nope", "别", "不用了", "先不要执行", "算了吧"]
MORE = ["no, the other one", "yes but only staging", "ok?", "yes no", "not ok", "yesterday", "don't stop", "thanks"]
MORE += ["好吗", "行了", "别停", "不好", "不可以吗", "可以，但是先备份", "[Forwarded from Bo]\nyes", "yes 👎", "..."]
OWNERS_APPROVE = [{"tool": "deploy", "level": "approve"}]


def test_what_is_a_plain_answer():
    for texts, meaning in (YES, True), (NO, False), (MORE, None):
        assert {text: yes_or_no.read(text) for text in texts} == dict.fromkeys(texts, meaning)


def test_a_yes_with_a_no_or_any_other_word_is_no_yes():
    dice = random.Random(16)
    for _ in range(2000):
        words = [*dice.choices(YES, k=dice.randint(1, 3)), dice.choice([*NO, "later", "if", "not", "另一个", "?"])]
        dice.shuffle(words)
        assert yes_or_no.read(text := dice.choice([" ", ", "]).join(words)) is not True, text


@pytest.fixture
def runs():
    return []


@pytest.fixture
def ops(runs):
    @tool(concurrent=True)
    async def deploy(target: str) -> str:
        """Deploy."""
        runs.append(target)
        return "deployed"

    return Feature("ops", tools=[deploy])


async def question(bot, person):
    bot.model.script(call("deploy", target="prod"))
    await person.send("Deploy")
    asked = await person.expect("/approve")
    await until(lambda: not bot.sql("SELECT 1 FROM outbox"))
    return asked


@pytest.mark.parametrize(("text", "said", "ran"), [("yes, go ahead", "Approved", ["prod"]), ("别", "Denied", [])])
async def test_a_plain_answer_settles_it_and_begins_no_turn(start, ops, runs, text, said, ran):
    bot = await start(ops)
    await question(bot, bot.ana)
    assert said in await bot.ana.say(text)
    await bot.settled()
    assert runs == ran and len(bot.model.requests) == 2 and text not in bot.model.last.prompt
    assert not bot.sql("SELECT 1 FROM state WHERE owner = 'approvals'")


@pytest.mark.parametrize(
    ("text", "fields"), [("no, the other one", {}), ("okay", {"quote": "Tea at five?"}), ("okay", {"time": 1000})]
)
async def test_anything_else_ends_the_wait_and_reaches_the_model(start, ops, runs, text, fields):
    bot = await start(ops)
    await question(bot, bot.ana)
    await bot.ana.send(text, **fields)
    await bot.settled()
    assert not runs and text in bot.model.last.prompt and "Not run" in bot.model.last.prompt


async def test_a_yes_to_a_question_that_has_not_arrived_approves_nothing(start, ops, runs):
    bot, tried = await start(ops), asyncio.Event()

    async def refuse(*_):
        tried.set()
        raise RetryLater("The network is down.")

    bot.platform.on_send = refuse
    bot.model.script(call("deploy", target="prod"))
    await bot.ana.send("Deploy")
    await tried.wait()
    await bot.ana.send("okay")
    await until(lambda: "okay" in bot.model.last.prompt)
    assert not runs


async def test_only_the_yes_of_someone_who_may_decide_counts(start, ops, runs):
    bot = await start(ops, gate=OWNERS_APPROVE)
    ana, owner = bot.person(ANA, GROUP), bot.person(OWNER, GROUP)
    await question(bot, ana)
    assert "Only an owner" in await ana.say("ok")
    await bot.person(BO, GROUP).send("yes")
    await owner.send("yes", addressed=False)
    await owner.send("yes", edited=True)
    assert "Approved" in await owner.say("yes")
    await bot.settled()
    assert runs == ["prod"]


async def test_an_owner_who_has_gone_on_talking_must_reply_to_the_question(start, ops, runs):
    bot = await start(ops, gate=OWNERS_APPROVE)
    asked = await question(bot, bot.ana)
    bot.model.script("Shall I book it?", "Booked.")
    await bot.owner.say("Find me a train")
    assert await bot.owner.say("yes") == "Booked." and not runs
    assert "Approved" in await bot.owner.say("yes", quote=asked.text)
    await until(lambda: runs)


async def test_a_yes_that_could_mean_two_calls_asks_which(start, ops, runs):
    bot = await start(ops)
    bot.model.script(Reply(calls=[*call("deploy", target="a").calls, *call("deploy", target="b").calls]))
    await bot.ana.send("Deploy both")
    await until(lambda: len(bot.ana.sent) == 2 and not bot.sql("SELECT 1 FROM outbox"))
    assert "Several calls" in await bot.ana.say("yes")
    await bot.ana.say("yes", quote=(await bot.ana.expect("target: b")).text)
    await bot.ana.say("no")
    await bot.settled()
    assert runs == ["b"]


@pytest.mark.parametrize(("text", "ran"), [("yes", ["prod"]), ("no", []), ("no, the other one", [])])
async def test_an_answer_that_was_stored_just_before_a_kill_counts(start, ops, runs, text, ran):
    bot = await start(ops)
    await question(bot, bot.ana)
    await bot.host.dispatch.workers.close()
    await bot.host.loops.workers.close()
    await bot.ana.send(text)
    await bot.crash()
    await bot.settled()
    assert runs == ran and not any("Nothing like that" in reply for reply in bot.ana.replies)


async def test_a_yes_written_while_the_bot_was_down_counts(start, ops, runs):
    bot = await start(ops)
    await question(bot, bot.ana)
    await bot.kill()
    written = bot.clock.now_ms() + 5000
    bot.clock.advance(60)
    await bot.start()
    assert "Approved" in await bot.ana.say("yes", time=written)
    await bot.settled()
    assert runs == ["prod"]


async def test_a_yes_after_a_stop_is_an_ordinary_message(start, ops, runs):
    bot = await start(ops)
    await question(bot, bot.ana)
    await bot.ana.say("/stop")
    bot.model.script("Yes to what?")
    assert await bot.ana.say("yes") == "Yes to what?" and not runs


async def test_an_owners_ok_to_a_reminder_approves_nothing(start, ops, runs):
    bot = await start(ops, gate=OWNERS_APPROVE)
    await bot.owner.say("/remind in 1 minute take pills")
    await question(bot, bot.ana)
    bot.clock.advance(61)
    await bot.owner.expect("⏰ take pills")
    assert "Approved" not in await bot.owner.say("ok") and not runs


async def test_an_owners_other_talk_in_the_group_leaves_a_members_call_waiting(start, ops, runs):
    bot = await start(ops, gate=OWNERS_APPROVE)
    asked = await question(bot, bot.person(ANA, GROUP))
    await bot.person(OWNER, GROUP).send("What is the weather?")
    assert "Approved" in await bot.person(OWNER, GROUP).press(asked, "Approve")
    await until(lambda: runs)
