import asyncio
import gc

import pytest

from bot import Feature, tool
from bot.core.chat import File, Outgoing
from bot.testing import Held, Reply, call, until
from tests.adapters.web.support import first, texts


@tool
async def launch() -> str:
    """Launch it."""
    return "Launched."


def parked(web):
    return web.sql("SELECT 1 FROM outbox WHERE status = 'parked'")


async def test_each_answer_is_given_once_and_sessions_are_apart(web):
    for number in range(20):
        web.model.script(f"Answer {number}")
        events = await web.chat(f"Question {number}")
        assert (texts(events), texts(events, "posted")) == ([f"Answer {number}"], [])
    await web.chat("Hello", session="other")
    assert "Question" not in web.model.last.prompt
    await web.settled()
    assert not parked(web)


async def test_a_stream_closes_after_turn_done(web):
    web.model.script("Line\u2028break")
    async with web.stream("/agent/chat/stream", input="Hello") as frames:
        events = [frame async for frame in frames]
    assert (events[0]["type"], events[-1]["type"]) == ("turn_started", "turn_done")
    assert texts(events) == ["".join(texts(events, "text"))] == ["Line\u2028break"]


async def test_a_failed_turn_says_why(web):
    web.model.script(Reply("No such thing.", status=400))
    assert "could not answer" in (await web.chat("Hello"))[-1]["error"]


async def test_a_command_is_answered_without_a_model(web):
    reply, done = await web.chat("/whoami")
    assert "owner" in reply["text"] and (done["type"], done["error"]) == ("turn_done", None)
    assert not reply["failed"] and (await web.chat("/halp"))[0]["failed"]
    assert not web.model.requests


async def test_the_answer_to_a_client_that_left_goes_to_the_next_listener(web):
    web.model.script(held := Held("Worth the wait"))
    async with web.stream("/agent/chat/stream", input="Hello"):
        await held.reached.wait()
    await until(lambda: not web.host.adapters["web"]._audiences.get("web:main"))
    held.release()
    await until(lambda: parked(web))
    await web.crash()
    async with web.stream("/agent/sessions/main/events") as frames:
        assert "Worth the wait" in (await first(frames, "posted"))["text"]


async def test_what_a_plain_request_had_collected_is_kept_when_it_leaves(web):
    web.model.script(held := Held())
    request = asyncio.create_task(web.chat("Hello"))
    await held.reached.wait()
    await web.host.send(web.sql("SELECT id FROM conversations")[0][0], Outgoing(text="Build passed"))
    await until(lambda: not web.sql("SELECT 1 FROM outbox"))
    request.cancel()
    await until(lambda: parked(web))
    held.release()
    await web.settled()
    web.model.script(held := Held("Welcome back."))
    request = asyncio.create_task(web.chat("Back"))
    await held.reached.wait()
    await until(lambda: not web.sql("SELECT 1 FROM outbox"))
    held.release()
    posted = str(texts(await request, "posted"))
    assert "Build passed" in posted and "Late." in posted


async def test_a_client_that_stops_reading_is_dropped_and_loses_nothing(web, monkeypatch):
    monkeypatch.setattr("adapters.web.relay.STALL_SECONDS", 0.2)
    async with web.stream("/agent/sessions/slow/events"):
        [(slow,)] = await until(lambda: web.sql("SELECT id FROM conversations"))
        for _ in range(4):
            await web.host.send(slow, Outgoing(text="", file=File(name="big", data=bytes(5_000_000))))
        await web.host.send(slow, Outgoing(text="The last"))
        assert texts(await web.chat("Hello")) == ["Noted."]
        await until(lambda: web.sql("SELECT 1 FROM outbox WHERE status = 'parked' AND message LIKE '%The last%'"))


async def test_approve_reject_and_cancel(start_web):
    web = await start_web(Feature("rocket", tools=[launch]))
    for verb, ran in ("approve", True), ("reject", False):
        web.model.script(call("launch"), "Done.")
        async with web.stream("/agent/chat/stream", input="Go") as frames:
            request = await first(frames, "approval_request")
            assert (await web.http.post(f"/agent/{verb}", json={"session": "other"})).status_code == 409
            await web.post(f"/agent/{verb}", id=request["id"])
            assert ((await first(frames, "tool_result"))["output"] == "Launched.") is ran
            await first(frames, "turn_done")
    web.model.script(held := Held())
    request = asyncio.create_task(web.chat("Go"))
    await held.reached.wait()
    assert (await web.http.post("/agent/cancel")).json() == {"cancelled": True}
    assert (await request)[-1]["cancelled"]


async def test_a_waiting_message_that_is_withdrawn_ends_its_request(web):
    web.model.script(held := Held())
    running = asyncio.create_task(web.chat("One"))
    await held.reached.wait()
    waiting = asyncio.create_task(web.chat("Two"))
    await until(lambda: web.sql("SELECT 1 FROM inbox"))
    await web.chat("/stop")
    assert (await running)[-1]["cancelled"] and "withdrawn" in (await waiting)[-1]["error"]


async def test_stopping_the_bot_ends_open_streams(web):
    async with web.stream("/agent/sessions/main/events") as frames:
        await web.chat("Hello")
        assert (await first(frames, "message"))["text"] == "Noted."
        bot, web.bot = web.bot, None
        await bot.__aexit__()
        assert [frame["type"] async for frame in frames] == ["turn_done"]


@pytest.fixture
def five_turns_remembered(monkeypatch):
    monkeypatch.setattr("bot.runtime.local.MAX_TURNS_REMEMBERED", 5)


async def test_sessions_leave_nothing_in_memory(five_turns_remembered, web):
    for number in range(20):
        await web.chat("Hello", session=f"s{number}")
    adapter = web.host.adapters["web"]
    await until(lambda: not adapter._audiences, between=gc.collect)
    assert len(adapter._heard) == 5
