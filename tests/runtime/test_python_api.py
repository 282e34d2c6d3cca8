import asyncio

import pytest

from bot import Bot, CardloopError, Context, Feature, Refused, Role, tool
from bot.store import inbox, outbox
from bot.testing import FakeModel, Held, Reply, call, until


@pytest.fixture
async def model():
    async with FakeModel() as model:
        yield model


@pytest.fixture
def config(tmp_path, model):
    file = tmp_path / "cardloop.yaml"
    file.write_text(f"model: m\nprovider: fake\nproviders: {{fake: {{api_endpoint: '{model.url}'}}}}\n")
    return file


async def events_until(chat, kind):
    seen = []
    async for event in chat.events():
        seen.append(event)
        if event.type == kind:
            break
    return seen


@tool(level="approve")
async def deploy(ctx: Context, target: str) -> str:
    """Deploy."""
    await ctx.send(f"Deploying {target}")
    return "ok"


async def test_a_program_chats_approves_and_hears_pings(config, model):
    model.script(call("deploy", target="prod"), "It is live.")
    async with Bot.from_config(config, features=[Feature("ops", tools=[deploy])]) as bot:
        chat = bot.conversation("app:ana")
        assert chat.state == "idle"
        await chat.send("Deploy and keep an eye on it")
        *_, request = await events_until(chat, "approval_request")
        assert (request.name, chat.state) == ("deploy", "awaiting_approval")
        await chat.approve(request.id)
        events = await events_until(chat, "turn_done")
        assert await chat.ask("/whoami") == "You: app:ana\nRole: member\nThis chat: app:ana"
        events += await events_until(chat, "posted")
    assert [event.text for event in events if event.type == "message"] == ["It is live."]
    posted = [event.message.text for event in events if event.type == "posted"]
    assert "Deploying prod" in posted and "It is live." not in posted


async def test_ask_raises_when_there_is_no_answer(config, model):
    model.default = Reply("No such thing", status=400)
    async with Bot.from_config(config) as bot:
        chat = bot.conversation("app:ana", role=Role.OWNER)
        with pytest.raises(Refused, match="No such thing"):
            await chat.ask("One")
        with pytest.raises(Refused, match="Did you mean /help"):
            await chat.ask("/halp")
        model.script(held := Held())
        asking = asyncio.create_task(chat.ask("Two"))
        await held.reached.wait()
        assert chat.state == "running" and await chat.cancel()
        with pytest.raises(Refused, match="stopped"):
            await asking


async def test_an_answer_finished_while_nobody_listened_is_kept(config, model):
    model.script(held := Held(), "Sorry for the wait.")
    async with Bot.from_config(config) as bot:
        await bot.conversation("app:ana").send("Hello")
        await held.reached.wait()
    async with Bot.from_config(config) as bot:
        await until(lambda: len(model.requests) == 2 and not len(bot._runtime.loops.workers))
        [posted] = await events_until(bot.conversation("app:ana"), "posted")
    assert "Sorry for the wait." in posted.message.text


async def test_only_one_bot_runs_on_a_data_folder(config):
    async with Bot.from_config(config):
        with pytest.raises(CardloopError, match="already running"):
            await Bot.from_config(config).__aenter__()
    async with Bot.from_config(config) as bot:
        assert await bot.conversation("app:ana").ask("Hello") == "Noted."


async def test_a_features_service_is_restarted_and_can_wake_a_conversation(start):
    class Flaky(Feature):
        starts = 0

        async def serve(self, host):
            self.starts += 1
            if self.starts == 1:
                raise OSError("not yet")

    @tool(read_only=True)
    async def later(ctx: Context) -> str:
        """Come back to it."""
        await ctx.state("flaky").set("count", 1)
        await ctx.wake("The oven is hot", source="oven")
        return "ok"

    bot = await start(flaky := Flaky("flaky", tools=[later]))
    await bot.clock.run_until(lambda: flaky.starts == 2)
    await bot.ana.use("later")
    await bot.settled()
    assert "|system: oven]\nThe oven is hot" in bot.model.last.last and bot.ana.replies == ["Done.", "Noted."]
    assert [await bot.host.state("flaky", chat).get("count") for chat in (1, 2, None)] == [1, None, None]


async def test_a_chat_outlives_its_bot_only_to_be_read(config):
    async with Bot.from_config(config) as bot:
        chat = bot.conversation("app:ana")
        await chat.ask("Hello")
    assert [event.type async for event in chat.events()][-1] == "turn_done"
    with pytest.raises(CardloopError, match="has stopped"):
        await chat.send("Still there?")


async def test_an_answer_is_not_kept_for_a_chat_that_had_it_and_left(config):
    async with Bot.from_config(config) as bot:
        assert await bot.conversation("app:ana").ask("Hello") == "Noted."
        await until(lambda: not len(bot._runtime.loops.workers) and not len(bot._runtime.delivery.workers))
        assert await bot._runtime.store.read(outbox.undelivered, None) == []


async def test_ask_returns_when_its_queued_message_is_withdrawn(config, model):
    model.script(held := Held())
    async with Bot.from_config(config) as bot:
        chat = bot.conversation("app:ana")
        await chat.send("One")
        await held.reached.wait()
        asking = asyncio.create_task(chat.ask("Two"))
        await until(lambda: bot._runtime.store.read(inbox.count_waiting, 1))
        await chat.send("/stop")
        with pytest.raises(Refused, match="withdrawn"):
            await asking


async def test_a_service_that_fails_as_it_is_stopped_does_not_hold_up_the_stop(start):
    class Clumsy(Feature):
        starts = 0

        async def serve(self, host):
            self.starts += 1
            try:
                await asyncio.Event().wait()
            finally:
                raise OSError("tripped on the way out")

    bot = await start(clumsy := Clumsy("clumsy"))
    await until(lambda: clumsy.starts)
    await bot.stop()
    assert clumsy.starts == 1
