import asyncio

import pytest

from bot.kit.stream import ApprovalRequest, Retrying, TextDelta, ToolDispatch, ToolResult, TurnDone, TurnStarted
from bot.testing import until


@pytest.fixture
def show(link, monkeypatch):
    monkeypatch.setattr("adapters.telegram.previews.SLOW_SECONDS", 0)

    def show(chat, *events):
        for event in events:
            link.adapter.observe(link.conversation(chat), event)

    return show


@pytest.fixture
def ticks(gateway):
    async def ticks(seconds):
        for _ in range(seconds):
            await until(lambda: any(not sleeper.done() for sleeper in gateway.clock.sleepers))
            gateway.clock.advance(1)
        await until(lambda: any(not sleeper.done() for sleeper in gateway.clock.sleepers))

    return ticks


async def test_a_fast_turn_costs_one_call_and_no_task(link, telegram, show):
    tasks = asyncio.all_tasks()
    show(1, TurnStarted(1, ("7",)), TextDelta("hi"))
    assert asyncio.all_tasks() == tasks
    show(1, TurnDone())
    await link.send(1, "hi")
    assert [method for method, _ in telegram.calls] == ["sendMessage"]


@pytest.mark.parametrize("restart", [Retrying("server_error", 1, 1), ToolDispatch("1", "recall", "{}", True)])
async def test_a_slow_private_turn_shows_typing_then_drafts(telegram, gateway, show, ticks, restart):
    show(1, TurnStarted(0, ("7",)))
    await ticks(0)
    assert len(telegram.called("sendChatAction")) == 1
    for event in (TextDelta("**Let** me"), TextDelta(" look"), restart, TextDelta("Found")):
        show(1, event)
        await ticks(2)
    await ticks(20)
    drafts = telegram.called("sendMessageDraft")
    between = "" if isinstance(restart, Retrying) else "⏳ Working, step 1: recall"
    assert [draft.get("text", "") for draft in drafts] == ["Let me", "Let me look", between, "Found", "Found"]
    assert {(draft["draft_id"], draft["can_stop"]) for draft in drafts} == {("1", "true")}
    show(1, TurnDone())
    await until(lambda: not gateway.clock.sleepers)


async def test_a_group_sees_only_typing_and_none_during_an_approval(telegram, show, ticks):
    show("-5/7", TurnStarted(1, ("7",)), TextDelta("Well"))
    await ticks(5)
    assert telegram.calls == [("sendChatAction", {"chat_id": "-5", "message_thread_id": "7", "action": "typing"})] * 2
    show("-5/7", ApprovalRequest("1", "exec", "{}", "approve"))
    await ticks(10)
    assert len(telegram.calls) == 2
    show("-5/7", ToolResult("1", "exec", "", False, False))
    await ticks(1)
    assert len(telegram.calls) == 3


async def test_a_server_without_drafts_is_noticed_once(telegram, gateway, show, ticks):
    telegram.fail("sendMessageDraft", 404, times=9)
    for chat in (1, 2):
        show(chat, TurnStarted(chat, ("7",)), TextDelta("Well"))
        await ticks(2)
        show(chat, TurnDone())
    assert [method for method, _ in telegram.calls] == ["sendMessageDraft", "sendChatAction", "sendChatAction"]


@pytest.mark.parametrize(("status", "parameters"), [(429, {"retry_after": 4}), (502, {})])
async def test_previews_pause_after_a_failure_and_go_on(telegram, show, ticks, status, parameters):
    telegram.fail("sendMessageDraft", status, **parameters)
    show(1, TurnStarted(1, ("7",)), TextDelta("Well"))
    await ticks(3)
    assert len(telegram.calls) == 1
    await ticks(3)
    assert len(telegram.called("sendMessageDraft")) == 2


async def test_the_draft_says_what_is_being_done_and_no_argument_but_a_host(telegram, show, ticks):
    show(1, TurnStarted(1, ("7",)))
    for event in (
        ToolDispatch("1", "web_fetch", '{"url": "https://ana:hunter2@example.org/a?key=hunter2"}', True),
        ToolDispatch("2", "exec", '{"command": "login hunter2"}', False),
        TextDelta("Done"),
    ):
        show(1, event)
        await ticks(2)
    assert [draft["text"] for draft in telegram.called("sendMessageDraft")] == [
        "⏳ Working, step 1: web_fetch example.org",
        "⏳ Working, step 2: exec",
        "Done",
    ]


async def test_a_turn_that_nobody_asked_for_shows_no_work(telegram, show, ticks):
    show(1, TurnStarted(1, ()), ToolDispatch("1", "recall", "{}", True))
    show(2, TurnStarted(2, ("7",)))
    await ticks(2)
    assert {str(params["chat_id"]) for _, params in telegram.calls} == {"2"}


async def test_in_a_crowd_only_some_chats_get_a_typing_sign(telegram, show, ticks, monkeypatch):
    monkeypatch.setattr("adapters.telegram.previews.MAX_SHOWN", 2)
    for chat in 1, 2, 3:
        show(chat, TurnStarted(chat, ("7",)))
    await ticks(0)
    assert len(telegram.called("sendChatAction")) == 2
