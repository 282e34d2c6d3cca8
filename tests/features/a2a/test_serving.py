"""The official SDK's client, against our server."""

import asyncio

import httpx
import pytest
from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_message_text, new_text_message, new_url_message
from a2a.types import CancelTaskRequest, GetTaskRequest, ListTasksRequest, Role, SendMessageRequest, TaskState

from bot import Event, EventType, Feature, Result, tool
from bot.features.a2a import A2AServer, executor
from bot.kit.text import format_key
from bot.store import events
from bot.testing import Held, Reply, call, until

both = pytest.mark.parametrize("name", ["main", "checker"])


@pytest.fixture
async def bot(start_web):
    checker = {"model": "small", "tools": ["exec", "recall"], "a2a": {"description": "Checks facts", "role": "member"}}
    agents = {"main": {"a2a": {}}, "checker": checker, "private": {}}
    return await start_web(agents=agents, gate=[{"tool": "recall", "level": "confirm"}])


async def connect(bot, name, **options):
    return await create_client(f"{bot.url}/a2a/{name}", ClientConfig(httpx_client=bot.http, **options))


def saying(text, context="c1"):
    return SendMessageRequest(message=new_text_message(text, context_id=context, role=Role.ROLE_USER))


async def ask(bot, name, request):
    [news] = [news async for news in (await connect(bot, name, streaming=False)).send_message(request)]
    return news.task


def answer(task):
    return "|".join(get_artifact_text(artifact, "") for artifact in task.artifacts)


async def test_only_served_agents_have_cards_and_everything_needs_the_token(bot):
    card = await A2ACardResolver(bot.http, f"{bot.url}/a2a/checker").get_agent_card()
    assert card.description == "Checks facts" and card.capabilities.streaming
    assert (await A2ACardResolver(bot.http, bot.url).get_agent_card()).name == "main"
    assert (await bot.http.get("/a2a/private/.well-known/agent-card.json")).status_code == 404
    async with httpx.AsyncClient(base_url=bot.url) as stranger:
        assert (await stranger.get("/.well-known/agent-card.json")).status_code == 401
        assert (await stranger.post("/a2a/main", json={})).status_code == 401


@both
async def test_the_answer_streams(bot, name):
    bot.model.script("The bridge is 412 metres long. 桥很长。")
    news = [each async for each in (await connect(bot, name)).send_message(saying("How long?"))]
    chunks = [get_artifact_text(each.artifact_update.artifact) for each in news if each.HasField("artifact_update")]
    assert len(chunks) > 3 and "".join(chunks) == "The bridge is 412 metres long. 桥很长。"
    assert news[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED
    as_configured = {"main": ("stand-in", False), "checker": ("small", True)}[name]
    assert (bot.model.last.body["model"], "exec" in bot.model.last.tools) == as_configured


@both
async def test_a_caller_that_does_not_stream_gets_the_answer_in_one_part(bot, name):
    bot.model.script("The bridge is 412 metres long.")
    [artifact] = (await ask(bot, name, saying("How long?"))).artifacts
    assert [part.text for part in artifact.parts] == ["The bridge is 412 metres long."]


@both
async def test_each_context_is_its_own_conversation_and_outlasts_a_restart(bot, name):
    await ask(bot, name, saying("My code is 4417", "上下文 / one"))
    await bot.restart()
    await ask(bot, name, saying("What is it?", "上下文 / two"))
    assert "4417" not in bot.model.last.prompt
    assert answer(await ask(bot, name, saying("What is it?", "上下文 / one"))) == "Noted."
    assert "4417" in bot.model.last.prompt


@both
async def test_an_approval_is_asked_for_and_given_in_the_context(bot, name):
    bot.model.script(Reply("Let me look.", calls=[("recall", {"query": "bridge"})]), "Nothing there.")
    client = await connect(bot, name)
    async for news in client.send_message(saying("Look it up")):
        if "/approve" in get_message_text(news.status_update.status.message):
            await ask(bot, name, saying("/approve"))
    assert answer(await client.get_task(GetTaskRequest(id=news.status_update.task_id))).startswith("Nothing there.")
    assert "Nothing found" in bot.model.last.last


@both
async def test_cancelling_stops_the_turn(bot, name):
    bot.model.script(held := Held(call("recall", query="more")))
    client = await connect(bot, name, streaming=False, polling=True)
    [news] = [news async for news in client.send_message(saying("Think"))]
    await held.reached.wait()
    assert (await client.cancel_task(CancelTaskRequest(id=news.task.id))).status.state == TaskState.TASK_STATE_CANCELED
    await until(lambda: not bot.sql("SELECT 1 FROM turns"))
    assert answer(await ask(bot, name, saying("Still there?"))) == "Noted."


async def test_a_message_that_is_cancelled_in_the_queue_gets_no_turn(bot):
    bot.model.script(held := Held("The first answer."))
    client = await connect(bot, "main", streaming=False, polling=True)
    [first] = [news async for news in client.send_message(saying("Think"))]
    await held.reached.wait()
    (queued := saying("Never mind")).message.context_id = first.task.context_id
    [second] = [news async for news in client.send_message(queued)]
    await until(lambda: bot.sql("SELECT 1 FROM inbox"))
    await client.cancel_task(CancelTaskRequest(id=second.task.id))
    await until(lambda: bot.sql("SELECT 1 FROM inbox WHERE json_extract(input, '$.answer') = 'none'"))
    held.release()
    await until(lambda: not bot.sql("SELECT 1 FROM inbox UNION SELECT 1 FROM turns"))
    assert len(bot.model.requests) == 1


async def test_a_served_sub_agent_distrusts_what_it_read_in_an_earlier_round(start_web):
    @tool(read_only=True, sends=True)
    async def browse() -> Result:
        """Browse."""
        return Result("A page", outside=True)

    bot = await start_web(Feature("f", tools=[browse]), agents={"main": {}, "aide": {"tools": ["browse"], "a2a": {}}})
    bot.model.script(call("browse"), "Read.", call("browse"), lambda seen: seen.results[-1])
    assert answer(await ask(bot, "aide", saying("Read"))) == "Read."
    again = asyncio.create_task(ask(bot, "aide", saying("Again")))
    [(here,)] = bot.sql("SELECT id FROM conversations")
    await until(lambda: bot.host.controller.awaits_approval(here))
    await ask(bot, "aide", saying("/deny"))
    assert "rejected" in answer(await again)


async def test_a_refused_command_fails_the_task(bot):
    assert (await ask(bot, "main", saying("/help"))).status.state == TaskState.TASK_STATE_COMPLETED
    status = (await ask(bot, "main", saying("/halp"))).status
    assert status.state == TaskState.TASK_STATE_FAILED and "Did you mean" in get_message_text(status.message)


@both
async def test_a_models_error_fails_the_task(bot, name):
    bot.model.script(Reply("No such thing.", status=422))
    status = (await ask(bot, name, saying("Hello"))).status
    assert status.state == TaskState.TASK_STATE_FAILED and "No such thing" in get_message_text(status.message)


async def test_files_blanks_and_huge_messages_are_rejected(bot):
    file = SendMessageRequest(message=new_url_message(f"{bot.url}/a.pdf", role=Role.ROLE_USER))
    for request in file, saying(" "), saying("x" * 100_001):
        assert (await ask(bot, "main", request)).status.state == TaskState.TASK_STATE_REJECTED
    assert "error" in (await bot.http.post("/a2a/main", content=b"{not json")).json()
    assert not bot.model.requests


async def test_only_recent_tasks_are_held(bot, monkeypatch):
    monkeypatch.setattr(executor, "MAX_TASKS", 2)
    tasks = [await ask(bot, "main", saying("Hello")) for _ in range(3)]
    client = await connect(bot, "main")
    assert answer(await client.get_task(GetTaskRequest(id=tasks[1].id))) == "Noted."
    with pytest.raises(Exception, match="not found"):
        await client.get_task(GetTaskRequest(id=tasks[0].id))


async def test_our_own_client_hands_our_server_its_events(bot):
    remote = {"url": f"{bot.url}/a2a/checker", "token_env": "CARDLOOP_TOKEN"}
    far = {"agent": "far", "description": "Far", "async": False, "event_params": ["event_keys"], "remote": remote}
    await bot.restart(agents={"main": {"tools": [far]}}, adapters={"web": {"port": bot.port}})
    bot.model.script(call("far", request="Check it"), "It holds.", "Done.")
    await bot.ana.say("The bridge is 412 metres long")
    assert "412 metres" in bot.model.requests[1].last and bot.model.last.results[0].endswith("\nIt holds.")


@both
async def test_stopping_the_bot_ends_the_stream(bot, name):
    bot.model.script(held := Held())
    client = await connect(bot, name)

    async def listen():
        return [news async for news in client.send_message(saying("Think"))]

    listening = asyncio.create_task(listen())
    await held.reached.wait()
    stopping, bot.bot = bot.bot, None
    await stopping.__aexit__()
    assert (await listening)[-1].status_update.status.state in (
        TaskState.TASK_STATE_FAILED,
        TaskState.TASK_STATE_CANCELED,
    )


@both
async def test_an_answer_under_way_does_not_outlast_forget(bot, name):
    bot.model.script(held := Held("It is zanzibar."))
    asking = asyncio.create_task(ask(bot, name, saying("My word is zanzibar")))
    await held.reached.wait()
    assert "Erased" in answer(await ask(bot, name, saying("/forget all confirm")))
    held.release()
    assert (await asking).status.state == TaskState.TASK_STATE_CANCELED
    assert not bot.sql("SELECT content FROM events")
    assert "zanzibar" not in str(await (await connect(bot, name)).list_tasks(ListTasksRequest()))


@both
async def test_erasing_a_context_drops_its_tasks_and_no_others(bot, name):
    await ask(bot, name, saying("Hello", "gone"))
    kept = await ask(bot, name, saying("Hello", "kept"))
    (await bot.http.delete(f"/agent/sessions/a2a.{name}.gone")).raise_for_status()
    listed = await (await connect(bot, name)).list_tasks(ListTasksRequest())
    assert [task.id for task in listed.tasks] == [kept.id]


def rounds_shown(bot):
    return [message["content"] for message in bot.model.last.messages[1:-1]]


async def test_a_sub_agent_sees_its_last_answered_rounds_and_the_context_stays_empty(bot):
    bot.model.script("A1", "A2", Reply("No such thing.", status=422), "A4", "A5")
    for number in range(1, 7):
        await ask(bot, "checker", saying(f"Q{number}"))
    assert rounds_shown(bot) == ["Q2", "A2", "Q4", "A4", "Q5", "A5"]
    await until(lambda: not bot.sql("SELECT 1 FROM projection UNION SELECT 1 FROM outbox"))


async def test_rounds_that_were_stored_outside_the_loop_are_still_shown(bot):
    def store_round(tx):
        conversation_id = tx.open_conversation("web:a2a.checker.c1").id
        turn = events.next_key(tx)
        events.append(tx, conversation_id, Event(EventType.INPUT, 1, "Q1", turn, turn))
        reply = events.append(tx, conversation_id, Event(EventType.OUTPUT, 2, "A1", turn=turn))
        tx.state("subagents", conversation_id).set("rounds", [turn, reply.key])
        tx.execute("DELETE FROM feature_versions WHERE feature = 'a2a'")

    await bot.host.store.write(store_round)
    await bot.restart()
    await ask(bot, "checker", saying("Q2"))
    await ask(bot, "checker", saying("Q3"))
    assert rounds_shown(bot) == ["Q1", "A1", "Q2", "Noted."]


async def test_a_round_is_kept_even_if_the_bot_stops_right_after_it(bot, monkeypatch):
    monkeypatch.setattr(A2AServer, "after_turn", Feature.after_turn)
    await ask(bot, "checker", saying("Q1"))
    await ask(bot, "checker", saying("Q2"))
    assert rounds_shown(bot) == ["Q1", "Noted."]


async def test_a_sub_agents_turn_is_not_run_again_after_a_crash(bot):
    bot.model.script(held := Held())
    client = await connect(bot, "checker", streaming=False, polling=True)
    assert [update async for update in client.send_message(saying("Pay the bill"))]
    await held.reached.wait()
    await bot.crash()
    await until(lambda: not bot.sql("SELECT 1 FROM turns"))
    assert answer(await ask(bot, "checker", saying("Hello"))) == "Noted."
    assert len(bot.model.requests) == 2 and rounds_shown(bot) == []


async def test_a_sub_agent_gets_other_commands_as_text_and_only_messages_sent_over_a2a(bot):
    assert answer(await ask(bot, "checker", saying("/help"))) == "Noted."
    assert bot.model.last.body["model"] == "small" and "/help" in bot.model.last.last
    await bot.chat("Hello", session="a2a.checker.c1")
    assert bot.model.last.body["model"] == "stand-in"


async def test_forgetting_a_message_takes_its_round_and_interrupts_the_turn_that_was_shown_it(bot):
    bot.model.script("It is zanzibar.", "A2", held := Held())
    await ask(bot, "checker", saying("My word is zanzibar"))
    await ask(bot, "checker", saying("Q2"))
    [(key,)] = bot.sql("SELECT min(key) FROM events")
    asking = asyncio.create_task(ask(bot, "checker", saying("Q3")))
    await held.reached.wait()
    assert "Erased" in answer(await ask(bot, "checker", saying(f"/forget {format_key(key)}")))
    assert "interrupted" in get_message_text((await asking).status.message)
    await ask(bot, "checker", saying("Q4"))
    assert rounds_shown(bot) == ["Q2", "A2"]
    assert not bot.sql("SELECT 1 FROM events WHERE content LIKE '%zanzibar%'")
