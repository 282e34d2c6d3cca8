"""Messages that arrive while a turn runs."""

import asyncio
import random

import pytest

from bot import Context, Feature, Input, Role, command, tool
from bot.core.config import AgentConfig
from bot.kit.stream import TurnDone
from bot.kit.text import format_key
from bot.runtime.local import Chat
from bot.testing import ANA, BO, GROUP, Held, Reply, call, until


@pytest.fixture
def deleted():
    return []


@pytest.fixture
def slow_command():
    return asyncio.Event()


@pytest.fixture
async def bot(start, deleted, slow_command):
    @tool(level="always")
    async def delete(ctx: Context, name: str) -> str:
        """Delete a file."""
        deleted.append(name)
        return f"Deleted as {ctx.role.name}."

    @tool
    async def shred(name: str) -> str:
        """Delete a file, once approved."""
        deleted.append(name)
        return "Shredded."

    @tool(level="always")
    async def delegate(ctx: Context) -> str:
        """Ask the aide."""
        aide = AgentConfig.model_validate({"memory": {"path": "aide"}, "tools": [{"kind": "tool", "id": "delete"}]})
        return await ctx.host.run_agent(ctx, aide, "Tidy up", "You are an aide.")

    @command("slow", "Take long")
    async def slow(ctx: Context, _: str) -> str:
        await slow_command.wait()
        return "Slow is done."

    return await start(Feature("files", tools=[delete, shred, delegate], commands=[slow]))


async def begin(bot, person, *steps):
    """Start a turn whose first step, a deletion, is held back."""
    bot.model.script(held := Held(call("delete", name="old")), *steps)
    await person.send("Delete the old notes")
    await held.reached.wait()
    return held


async def test_a_correction_stops_the_write_and_joins_the_turn(bot, deleted):
    held = await begin(bot, bot.ana, call("delete", name="other"), "Deleted the other.")
    correction = await bot.ana.send("No, the other one!")
    held.release()
    await bot.settled()
    *_, result, joined = bot.model.requests[1].messages
    assert "new message" in result["content"] and "the other one" in joined["content"]
    assert (deleted, [(m.text, m.reply_to) for m in bot.ana.sent]) == (
        ["other"],
        [("Deleted the other.", correction.message_id)],
    )
    assert len(bot.sql("SELECT DISTINCT turn FROM events")) == 1
    assert [event for event in bot.ana.stream if isinstance(event, TurnDone)] == [TurnDone()]


async def test_a_message_withdraws_the_question_that_waits(bot, deleted):
    bot.model.script(call("shred", name="old"), "Left alone.")
    await bot.ana.send("Shred it")
    question = await bot.ana.expect("May I")
    assert await bot.ana.say("Hm, which file is that?") == "Left alone."
    assert "Nothing like that" in await bot.ana.press(question, "Approve") and not deleted


async def test_a_write_that_was_just_approved_does_not_start(bot, deleted):
    bot.model.script(call("shred", name="old"), "Left alone.")
    await bot.ana.send("Shred it")
    await bot.ana.expect("May I")
    await bot.platform.gateway.accept([bot.ana.message("/approve"), bot.ana.message("Wait, not that file!")])
    await bot.ana.expect("Left alone.")
    assert not deleted


async def test_a_sub_agent_starts_no_write_either(bot, deleted):
    bot.model.script(call("delegate"), held := Held(call("delete", name="old")), "I did nothing.", "Left alone.")
    await bot.ana.send("Tidy up")
    await held.reached.wait()
    await bot.ana.send("Keep the notes")
    held.release()
    await bot.settled()
    assert (deleted, bot.ana.replies) == ([], ["Left alone."]) and "Keep the notes" in bot.model.last.last


async def test_in_a_group_only_the_turns_own_person_joins_it(bot, deleted):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    held = await begin(bot, ana, second := Held(call("delete", name="more")), "For Ana", "For Bo")
    await bo.send("Keep them")
    await ana.send("Chatting with Bo", addressed=False)
    held.release()
    await second.reached.wait()
    await ana.send("That is enough")
    second.release()
    await bot.settled()
    assert (deleted, ana.replies[-2:]) == (["old"], ["For Ana", "For Bo"])
    assert "is enough" in bot.model.requests[2].last and "Keep them" not in bot.model.requests[2].prompt


async def test_a_turn_that_no_person_began_is_not_joined(bot, deleted):
    await bot.ana.say("Hello")
    bot.model.script(held := Held(call("delete", name="old")), "Tidied.", "Hi.")
    await bot.host.wake(1, Input(text="Tidy", time=0, source="clock", sender=bot.ana.sender, role=Role.MEMBER))
    await held.reached.wait()
    await bot.ana.send("Hi")
    held.release()
    await bot.settled()
    assert (deleted, bot.ana.replies[1:]) == (["old"], ["Tidied.", "Hi."])


async def test_a_message_behind_a_command_stops_the_write_but_does_not_overtake(bot, deleted, slow_command):
    held = await begin(bot, bot.ana, "Fine.")
    for text in "/slow", "/style concise", "No, keep them":
        await bot.ana.send(text)
    held.release()
    await until(lambda: bot.sql("SELECT 1 FROM events WHERE content LIKE 'Not run%'"))
    slow_command.set()
    await bot.settled()
    assert (deleted, bot.ana.replies[-1]) == ([], "Fine.") and "no preamble" in bot.model.requests[1].prompt


async def test_a_joined_messages_role_is_a_ceiling(bot):
    held = await begin(bot, bot.owner, call("delete", name="other"))
    await bot.host.wake(1, Input(text="The other", time=0, sender=bot.owner.sender, role=Role.MEMBER))
    held.release()
    await bot.settled()
    assert bot.model.last.results[-1] == "Deleted as MEMBER."


async def test_both_callers_get_the_answer(bot):
    chat = Chat(bot.host, "app:ana", "Ana", Role.OWNER)
    bot.model.script(held := Held(call("delete", name="old")), "Both.")
    first = asyncio.create_task(chat.ask("One"))
    await held.reached.wait()
    second = asyncio.create_task(chat.ask("Two"))
    await until(lambda: bot.sql("SELECT 1 FROM inbox"))
    held.release()
    assert await asyncio.gather(first, second) == ["Both.", "Both."]


async def test_a_forward_that_follows_its_comment_replaces_the_answer_being_written(bot):
    bot.model.script(held := Held("Translate what?"), "Good day")
    await bot.ana.send("Translate this")
    await held.reached.wait()
    await bot.ana.send("Guten Tag", more_coming=True)
    held.release()
    await bot.clock.run_until(lambda: bot.ana.replies)
    assert bot.ana.replies == ["Good day"] and "Translate what?" not in bot.model.last.prompt


@pytest.mark.parametrize("has_joined", [False, True])
async def test_a_correction_survives_a_kill(bot, deleted, has_joined):
    held = await begin(bot, bot.ana, after := Held() if has_joined else call("delete", name="old"), "Kept.")
    await bot.ana.send("No, keep them")
    if has_joined:
        held.release()
        await after.reached.wait()
    await bot.crash()
    await bot.settled()
    assert (deleted, bot.ana.replies) == ([], ["Kept."]) and bot.model.last.prompt.count("keep them") == 1


@pytest.mark.parametrize("forgets", [False, True])
async def test_stop_and_forget_work_on_a_joined_message(bot, forgets):
    held = await begin(bot, bot.ana, after := Held())
    await bot.ana.send("The code is quincetree")
    held.release()
    await after.reached.wait()
    [(key,)] = bot.sql("SELECT key FROM events WHERE content LIKE '%quincetree'")
    await bot.ana.say(f"/forget {format_key(key)}" if forgets else "/stop")
    await bot.settled()
    assert TurnDone(cancelled=True) in bot.ana.stream
    await bot.ana.say("Hello")
    assert ("quincetree" in bot.model.last.prompt) is not forgets


@pytest.mark.parametrize("seed", range(4))
async def test_every_write_was_chosen_in_sight_of_every_message_sent_before_it(bot, deleted, seed):
    chance, sent, allowed = random.Random(seed), 1, []
    steps = [Held(Reply(calls=[("delete", {"name": str(number)})])) for number in range(8)]
    bot.model.script(*steps)
    await bot.ana.send("word0")
    for number, step in enumerate(steps):
        await step.reached.wait()
        assert all(f"word{n}" in bot.model.last.prompt for n in range(sent))
        for _ in range(more := chance.choice([0, 0, 1, 2])):
            await bot.ana.send(f"word{sent}")
            sent += 1
        allowed += [] if more else [str(number)]
        step.release()
    await bot.settled()
    assert (deleted, bot.ana.replies) == (allowed, ["Noted."])
