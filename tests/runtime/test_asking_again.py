"""Edits of the last message, and /retry."""

import pytest

from bot import Feature, tool
from bot.kit.text import format_key
from bot.testing import ANA, BO, GROUP, Held, Reply, call


@pytest.fixture
def paid():
    return []


@pytest.fixture
async def bot(start, paid):
    @tool(level="always")
    async def pay(what: str) -> str:
        """Pay."""
        paid.append(what)
        return "Paid."

    return await start(Feature("bank", tools=[pay]))


async def answered(person, text, **fields):
    message = await person.send(text, **fields)
    await person.scenario.settled()
    return message


async def edit(person, original, text):
    await person.send(text, edited=True, message_id=original.message_id, time=original.time)


async def test_only_a_real_change_to_the_last_message_is_answered(bot):
    older, last = await answered(bot.ana, "Hello"), await answered(bot.ana, "Capital of Austria?", quote="Geography")
    for message, text in (older, "Hi"), (last, last.text), (last, "/new"):
        await edit(bot.ana, message, text)
        await bot.settled()
    assert len(bot.model.requests) == 2
    bot.model.script(held := Held(), "Canberra.")
    await edit(bot.ana, last, "Capital of Australia?")
    await held.reached.wait()
    await bot.crash()
    await bot.settled()
    assert (bot.ana.replies[2:], bot.ana.sent[-1].reply_to) == (["Canberra."], last.message_id)
    assert all(words in bot.model.last.last for words in ("edit of", "Australia", "Geography", "afresh"))


@pytest.mark.parametrize("step", ["Vienna.", call("pay", what="Austria")])
async def test_an_edit_during_its_own_turn_joins_it(bot, paid, step):
    bot.model.script(held := Held(step), "Canberra.")
    message = await bot.ana.send("Austria")
    await held.reached.wait()
    await edit(bot.ana, message, "Australia")
    held.release()
    await bot.settled()
    assert (bot.ana.replies, paid) == (["Canberra."], []) and "Australia" in bot.model.last.last


async def test_an_edit_withdraws_the_question_that_waits(start):
    @tool
    async def shred() -> str:
        """Shred."""
        return "Shredded."

    bot = await start(Feature("office", tools=[shred]))
    bot.model.script(call("shred"), "Kept.")
    message = await bot.ana.send("Shred it")
    await bot.ana.expect("May I")
    await edit(bot.ana, message, "Keep it")
    await bot.ana.expect("Kept.")
    assert "Shredded" not in bot.model.last.prompt


async def test_stop_leaves_a_waiting_edit_unanswered(bot):
    bot.model.script(held := Held())
    message = await bot.ana.send("Austria")
    await held.reached.wait()
    await edit(bot.ana, message, "Australia")
    await answered(bot.ana, "/stop")
    assert bot.ana.replies == ["Stopped."]


async def test_an_edit_does_not_pay_twice(bot, paid):
    bot.model.script(call("pay", what="rent"), "Done.", Reply(calls=[("pay", {"what": w}) for w in ("rent", "gas")]))
    await edit(bot.ana, await answered(bot.ana, "Pay the rent"), "Pay the rent and the gas")
    question = await bot.ana.expect("May I")
    assert paid == ["rent"] and "gas" in question.text
    await bot.ana.press(question, "Approve")
    await bot.settled()
    assert paid == ["rent", "gas"]


async def test_retry_answers_afresh_without_the_earlier_answer_in_sight(bot):
    assert "no request" in await bot.ana.say("/retry")
    bot.model.script("A poor poem.", "A better one.")
    await bot.platform.gateway.accept([bot.ana.message("Write a poem"), bot.ana.message("About quinces")])
    await bot.settled()
    await answered(bot.ana, "/retry")
    prompt = bot.model.last.prompt
    assert bot.ana.replies[-2:] == ["Answering that afresh.", "A better one."] and "poor" not in prompt
    assert all(f"[asked again] {text}" in prompt for text in ("Write a poem", "About quinces"))


async def test_retry_never_repeats_a_write_and_asks_about_one_like_it(bot, paid):
    bot.model.script(call("pay", what="rent"), "Done.")
    await answered(bot.ana, "Pay the rent")
    for _ in range(2):
        bot.model.script(call("pay", what="rent"))
        await answered(bot.ana, "/retry")
        assert "Not run again" in bot.model.last.results[-1]
        await bot.crash()
    bot.model.script(call("pay", what="the rent"))
    await bot.ana.send("/retry")
    question = await bot.ana.expect("May I")
    assert paid == ["rent"]
    await bot.ana.press(question, "Approve")
    await bot.settled()
    assert paid == ["rent", "the rent"]


async def test_retry_waits_for_a_stop_and_then_takes_the_request_up(bot):
    bot.model.script(held := Held(), "At last.")
    await bot.ana.send("Think hard")
    await held.reached.wait()
    assert "/stop" in await bot.ana.say("/retry")
    await bot.ana.say("/stop")
    await answered(bot.ana, "/retry")
    assert bot.ana.replies[-1] == "At last." and "Stopped on request" not in bot.model.last.prompt


async def test_in_a_group_retry_takes_the_senders_own_request(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await answered(ana, "Ana's question")
    await answered(bo, "Bo's question")
    await answered(ana, "Mere talk", addressed=False)
    await answered(ana, "/retry")
    assert "[asked again] Ana's question" in bot.model.last.last


async def test_forgetting_a_request_takes_its_retry_too(bot):
    bot.model.default = "Noted, quincetree."
    await answered(bot.ana, "The code is quincetree")
    await answered(bot.ana, "/retry")
    await answered(bot.ana, f"/forget {format_key(bot.sql('SELECT min(key) FROM events')[0][0])}")
    assert "quincetree" not in str(bot.sql("SELECT * FROM events") + bot.sql("SELECT * FROM projection"))


async def test_retry_asks_before_any_write_once_the_request_has_had_one(bot, paid):
    bot.model.script(call("pay", what="rent"), "Done.")
    await answered(bot.ana, "Pay the rent")
    bot.model.script(call("write_file", path="paid.txt", content="rent"))
    await bot.ana.send("/retry")
    assert "write_file" in (await bot.ana.expect("May I")).text
