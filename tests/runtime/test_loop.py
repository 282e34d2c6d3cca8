import asyncio
import re

import pytest

from bot import Context, Feature, Refused, tool
from bot.core.errors import StoreError
from bot.kit.stream import TurnDone
from bot.testing import ANA, BO, GROUP, Held, Reply, call, until


async def test_a_message_is_answered_and_remembered_across_a_restart(bot):
    bot.model.script("Hello, Ana.")
    assert await bot.ana.say("你好, I am Ana") == "Hello, Ana."
    before = bot.model.last.prompt
    await bot.restart()
    await bot.ana.say("Who am I?")
    assert bot.model.last.prompt.startswith(before)
    assert "|2027-03-01 Mon 12:00 +00:00|from Ana (member)]\n你好, I am Ana" in before


async def test_people_never_see_each_other(bot):
    await bot.ana.say("My salary is 9000")
    await bot.bo.say("Hello")
    await bot.person(ANA, GROUP).say("Hello all")
    assert [n for n, request in enumerate(bot.model.requests) if "9000" in request.prompt] == [0]


async def test_a_backlog_is_one_turn_with_each_message_at_its_own_time(bot):
    now = bot.clock.now_ms()
    backlog = [bot.ana.message(f"Part {n}", time=now - (3 - n) * 3_600_000) for n in range(3)]
    await bot.platform.gateway.accept(backlog)
    await bot.settled()
    [request] = bot.model.requests
    assert re.findall(r"Mon (\S+) .*\]\nPart", request.last) == ["09:00", "10:00", "11:00"]
    assert "It is now 2027-03-01 Mon 12:00" in request.last
    assert bot.ana.replies == ["Noted."]


async def test_a_batch_has_one_sender(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await bot.platform.gateway.accept([ana.message("One"), bo.message("Two")])
    await bot.settled()
    assert [request.last.partition("|from ")[2] for request in bot.model.requests] == [
        "Ana (test:2, member)]\nOne",
        "Bo (test:3, member)]\nTwo",
    ]


async def test_a_message_that_arrives_during_the_answer_waits_and_other_chats_do_not(bot):
    bot.model.script(held := Held("First answer"), "For Bo", "Second answer")
    await bot.ana.send("First")
    await held.reached.wait()
    await bot.ana.send("Second")
    assert await bot.bo.say("Me too") == "For Bo"
    held.release()
    await bot.settled()
    assert bot.ana.replies == ["First answer", "Second answer"]
    assert [message["role"] for message in bot.model.last.messages] == ["system", "user", "assistant", "user"]


async def test_a_redelivered_message_is_answered_once(bot):
    message = await bot.ana.send("Hello")
    await bot.settled()
    await bot.crash()
    await bot.platform.gateway.accept([message])
    await bot.settled()
    assert bot.ana.replies == ["Noted."]


async def test_an_idle_conversation_has_no_task(bot):
    await bot.ana.say("Hello")
    await bot.settled()
    for user in range(50):
        await bot.person(ANA, f"{GROUP}/{user}").send("Hello")
    await bot.settled()
    await until(lambda: not len(bot.host.delivery.workers))
    assert not [task for task in asyncio.all_tasks() if "Workers" in task.get_coro().__qualname__]


async def test_a_crash_in_a_model_call_resumes_from_the_last_step(start):
    runs = []

    @tool(level="always")
    async def pay() -> str:
        """Pay."""
        runs.append(1)
        return "paid"

    bot = await start(Feature("bank", tools=[pay]))
    bot.model.script(call("pay"), held := Held(), "All done")
    await bot.ana.send("Pay the rent")
    await held.reached.wait()
    await bot.crash()
    await bot.settled()
    assert (runs, bot.model.last.results, bot.ana.replies) == ([1], ["paid"], ["All done"])


@pytest.mark.parametrize(
    ("options", "runs_expected", "result"),
    [({"read_only": True}, 2, "finished"), ({"resumable": True}, 2, "finished"), ({}, 1, "outcome is unknown")],
)
async def test_a_crash_in_a_tool(start, options, runs_expected, result):
    runs = []

    @tool(level="always", **options)
    async def work(ctx: Context) -> str:
        """Work."""
        runs.append(ctx.id)
        if len(runs) == 1:
            await asyncio.Event().wait()
        return "finished"

    @tool(level="always")
    async def after() -> str:
        """The next call of the same step."""
        return "ran"

    bot = await start(Feature("f", tools=[work, after]))
    bot.model.script(Reply(calls=[("work", {}), ("after", {})]))
    await bot.ana.send("Go")
    await until(lambda: runs)
    await bot.crash()
    await bot.settled()
    assert runs == runs[:1] * runs_expected
    assert result in bot.model.last.results[0] and bot.model.last.results[1] == "ran"


async def test_a_turn_that_crashes_the_process_three_times_is_set_aside(bot):
    steps = [Held() for _ in range(3)]
    bot.model.script(*steps)
    await bot.ana.send("A poisoned message")
    for step in steps:
        await step.reached.wait()
        await bot.crash()
    await bot.ana.expect("set it aside")
    assert await bot.ana.say("Something else") == "Noted."
    assert "poisoned" not in bot.model.last.prompt
    assert bot.sql("SELECT 1 FROM events WHERE content = 'A poisoned message'")


async def test_clean_restarts_are_not_held_against_a_turn(bot):
    steps = [Held() for _ in range(4)]
    bot.model.script(*steps)
    await bot.ana.send("A slow one")
    for step in steps:
        await step.reached.wait()
        await bot.restart()
    await bot.settled()
    assert bot.ana.replies == ["Noted."]


async def test_a_turn_that_keeps_failing_is_set_aside_and_its_stream_ends_once(start):
    class Broken(Feature):
        calls = 0

        async def before_model(self, ctx, request):
            self.calls += 1
            raise RuntimeError("a bug")

    bot = await start(broken := Broken("broken"))
    assert "set it aside" in await bot.ana.say("Hello")
    assert broken.calls == 3
    assert [bool(event.error) for event in bot.ana.stream if isinstance(event, TurnDone)] == [True]


async def test_a_feature_can_refuse_a_model_call(start):
    class Closed(Feature):
        async def before_model(self, ctx, request):
            raise Refused("Closed for the holidays.")

    bot = await start(Closed("closed"))
    assert "Closed for the holidays." in await bot.ana.say("Hello")
    assert not bot.model.requests


async def test_an_outage_is_announced_once_and_waited_out_across_crashes(bot):
    bot.model.default = Reply(status=503)
    await bot.ana.send("Are you there?")
    for number in range(1, 5):
        await bot.clock.run_until(lambda: bot.sql("SELECT 1 FROM turns WHERE told_of_outage = ?", number))  # noqa: B023
        await until(lambda: not bot.sql("SELECT 1 FROM outbox"))
        await bot.crash()
    assert "/status" in await bot.ana.say("/help")
    bot.model.default = "Yes."
    await bot.clock.run_until(lambda: "Yes." in bot.ana.replies)
    assert sum("not responding" in reply for reply in bot.ana.replies) == 1


async def test_a_rejected_key_is_explained_to_owners_only(bot):
    bot.model.default = Reply(status=401)
    assert "owner" in await bot.ana.say("Hello")
    await bot.bo.say("Hello")
    await bot.settled()
    [notice] = bot.owner.replies
    assert "401" in notice and "401" not in bot.ana.replies[0]
    assert "401" in await bot.owner.say("/status")
    assert "401" not in await bot.ana.say("/status")


async def test_a_message_that_the_provider_refuses_does_not_wedge_the_chat(bot):
    bot.model.default = lambda seen: Reply("Flagged content", status=400) if "taboo" in seen.prompt else "Fine."
    assert "Flagged content" in await bot.ana.say("Something taboo")
    assert await bot.ana.say("The weather, then") == "Fine."


async def test_stop_cancels_the_turn_and_what_was_queued_behind_it(bot):
    bot.model.script(held := Held())
    await bot.ana.send("Think hard")
    await held.reached.wait()
    await bot.ana.send("And harder")
    assert await bot.ana.say("/stop") == "Stopped."
    await bot.settled()
    assert bot.ana.replies == ["Stopped."] and bot.ana.stream[-1] == TurnDone(cancelled=True)
    assert await bot.ana.say("/stop") == "Nothing is running."
    await bot.ana.say("Something easier")
    assert "And harder" in bot.model.last.prompt


async def test_stop_during_a_tool_runs_no_further_tool(start):
    started = []

    @tool(level="always")
    async def slow(name: str) -> str:
        """Never ends."""
        started.append(name)
        await asyncio.Event().wait()

    bot = await start(Feature("f", tools=[slow]))
    bot.model.script(Reply(calls=[("slow", {"name": "a"}), ("slow", {"name": "b"})]))
    await bot.ana.send("Go")
    await until(lambda: started)
    await bot.ana.say("/stop")
    assert await bot.ana.say("Well?") == "Noted."
    unknown, skipped = [message["content"] for message in bot.model.last.messages if message["role"] == "tool"]
    assert started == ["a"] and "unknown" in unknown and "Not run" in skipped


async def test_only_its_sender_or_an_admin_stops_a_turn_in_a_group(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    bot.model.script(held := Held())
    await ana.send("Think hard")
    await held.reached.wait()
    assert "admins" in await bo.say("/stop")
    bot.platform.admins.add("test:3")
    assert await bo.say("/stop") == "Stopped."


async def test_commands_and_messages_in_one_backlog_keep_their_order(bot):
    await bot.ana.say("An old topic")
    await bot.platform.gateway.accept([bot.ana.message(text) for text in ("/new", "/style concise", "A new topic")])
    await bot.settled()
    assert "An old topic" not in bot.model.last.prompt and "no preamble" in bot.model.last.prompt
    assert bot.sql("SELECT 1 FROM events WHERE content = 'An old topic'")


async def test_a_file_without_words_waits_for_them(bot):
    photo = {"attachments": [{"kind": "sticker"}]}
    await bot.ana.send("", **photo)
    await until(lambda: bot.clock.now_ms() + 2000 in bot.clock.sleepers.values())
    await bot.ana.say("What is this?")
    assert len(bot.model.requests) == 1 and "[attached sticker]" in bot.model.last.prompt
    await bot.bo.send("", **photo)
    await bot.clock.run_until(lambda: bot.bo.replies)


async def test_with_the_disk_full_nothing_is_accepted_and_no_answer_is_lost(bot):
    async def limit_pages(pages):
        await bot.host.store.write(lambda db: db.execute(f"PRAGMA max_page_count = {pages}").fetchall())

    bot.model.script(held := Held("A long answer. " * 5000))
    await bot.ana.send("Hello")
    await held.reached.wait()
    await limit_pages(1)
    big = bot.bo.message("x" * 50_000)
    with pytest.raises(StoreError, match="Free some disk space"):
        await bot.platform.gateway.accept([big])
    held.release()
    await until(lambda: bot.clock.now_ms() + 1000 in bot.clock.sleepers.values())
    await limit_pages(1_000_000)
    await bot.platform.gateway.accept([big])
    await bot.clock.run_until(lambda: bot.ana.replies and bot.bo.replies)
    assert sum("Hello" in request.last for request in bot.model.requests) == 1


async def test_new_leaves_behind_the_messages_that_were_still_queued(bot):
    bot.model.script(held := Held())
    await bot.ana.send("Think hard")
    await held.reached.wait()
    await bot.ana.send("More of the old topic")
    await bot.ana.send("", attachments=[{"kind": "sticker"}])
    await bot.ana.say("/new")
    await bot.ana.say("A new topic")
    assert "old topic" not in bot.model.last.prompt and "[attached sticker]" not in bot.model.last.prompt
    assert bot.sql("SELECT 1 FROM events WHERE content = 'More of the old topic'")


async def test_a_stop_that_catches_a_turn_as_it_begins_says_so(bot):
    await bot.ana.say("Hello")
    await bot.settled()
    [(here,)] = bot.sql("SELECT id FROM conversations")
    await bot.ana.send("Think hard")
    await asyncio.sleep(0)
    await asyncio.sleep(0)  # its loop is now claiming it
    assert await bot.host.stop(here)
    assert bot.ana.stream[-1] == TurnDone(cancelled=True)


async def test_a_feature_that_cannot_offer_its_tools_fails_the_turn(start):
    class Broken(Feature):
        def offer(self, ctx):
            raise KeyError

    bot = await start(Broken("f"))
    assert "set it aside" in await bot.ana.say("Hello")
    assert TurnDone(cancelled=True) not in bot.ana.stream


@pytest.mark.parametrize(("stalls", "reply"), [(1, "Noted."), (3, "set it aside")])
async def test_only_crashes_without_progress_count(bot, stalls, reply):
    holds = [Held() for _ in range(4 + stalls)]
    bot.model.script(*(step for held in holds[:4] for step in (call("recall", query="x"), held)), *holds[4:])
    await bot.ana.send("A long job")
    for held in holds:
        await held.reached.wait()
        await bot.crash()
    await bot.settled()
    assert reply in bot.ana.replies[0]


async def test_the_owner_is_told_once_that_a_fallback_stands_in(start):
    bot = await start(fallback=["spare"])
    bot.model.default = lambda seen: "Fine." if seen.body["model"] == "spare" else Reply(status=402)
    for person in bot.ana, bot.bo, bot.ana:
        assert await person.say("Hello") == "Fine."
        bot.clock.advance(7200)
    await bot.settled()
    [notice] = bot.owner.replies
    assert "out of credit" in notice and "out of credit" in await bot.owner.say("/status")
