import asyncio
from unittest.mock import patch

import pytest

from bot.kit.stream import TextDelta, ToolDispatch
from bot.store import conversations
from bot.testing import Held, Reply, call, until
from tests.support.wecom import RESPOND, SECRET


@pytest.fixture
async def slow(bot, wecom, monkeypatch):
    """A turn in the group whose stream is open, and which waits for `release`."""
    monkeypatch.setattr("adapters.wecom.streams.SLOW_SECONDS", 0)
    bot.model.script(held := Held("The answer."))
    await wecom.say("ana", "Think hard", group="team")
    await until(lambda: wecom.bubbles and held.reached.is_set())
    monkeypatch.setattr("adapters.wecom.streams.SLOW_SECONDS", 1000)
    return held


async def shown(bot, wecom):
    """What the group sees in the end."""
    busy = "SELECT 1 FROM turns UNION SELECT 1 FROM outbox"
    await bot.clock.run_until(lambda: all(bubble.finished for bubble in wecom.bubbles) and not bot.sql(busy), 0.1)
    return wecom.texts("team")


async def test_a_quick_answer_is_one_frame(wecom, ask):
    await ask("Hello")
    assert [bubble.versions for bubble in wecom.bubbles] == [["Noted."]]


async def test_a_slow_answer_grows_and_ends_as_the_stored_text(bot, wecom, slow):
    team = await bot.host.store.read(conversations.find, "wecom:team")
    for piece in f"The {SECRET}", "河" * 9000:
        count = len(wecom.bubbles[0].versions)
        bot.host.adapters["wecom"].observe(team, TextDelta(piece))
        await bot.clock.run_until(lambda count=count: wecom.bubbles[0].versions[count:])
    slow.release()
    assert await shown(bot, wecom) == ["The answer."]
    assert wecom.bubbles[0].versions[:2] == ["…", "The [secret]"]
    assert await bot.host.state("adapter:wecom").get("open_streams") is None


async def test_the_stream_says_what_is_being_done(bot, wecom, slow):
    team = await bot.host.store.read(conversations.find, "wecom:team")
    bot.host.adapters["wecom"].observe(team, ToolDispatch("1", "web_fetch", '{"url": "https://a.example/?k=1"}', True))
    await bot.clock.run_until(lambda: wecom.bubbles[0].versions[1:])
    assert wecom.bubbles[0].versions[1].endswith("`web_fetch a.example`")
    slow.release()
    assert await shown(bot, wecom) == ["The answer."]


async def test_stop_finishes_the_stream(bot, wecom, ask, slow):
    await ask("/stop", group="team")
    assert (await shown(bot, wecom))[0] == "(Interrupted.)"


async def test_a_failure_finishes_the_stream_and_is_explained(bot, wecom, slow):
    slow.reply = Reply(status=400)
    slow.release()
    note, why = await shown(bot, wecom)
    assert note == "(No answer.)" and "I could not answer" in why


async def test_a_stream_is_finished_before_it_expires_and_the_answer_follows(bot, wecom, slow):
    bot.clock.advance(330)
    await bot.clock.run_until(lambda: wecom.bubbles[0].finished, 0.01)
    slow.release()
    assert await shown(bot, wecom) == ["(The answer will follow.)", "The answer."]


async def test_the_answer_is_pushed_if_the_stream_has_expired_early(bot, wecom, slow):
    wecom.stream_ms = 0
    slow.release()
    await wecom.expect("team", "The answer.")
    assert [(bubble.text, bool(bubble.request_id)) for bubble in wecom.bubbles] == [("…", True), ("The answer.", False)]


async def test_an_unconfirmed_last_frame_is_pushed_if_its_stream_is_over(bot, wecom, slow):
    wecom.fail(RESPOND, "silence")
    slow.release()
    await until(lambda: wecom.commands.count(RESPOND) == 2)
    wecom.stream_ms = 0
    await wecom.socket.close()
    await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM outbox"), 0.1)
    assert wecom.texts("team") == ["The answer."]


async def test_a_last_frame_that_never_arrived_is_sent_again(bot, wecom, slow):
    wecom.fail(RESPOND, "silence")
    slow.release()
    await until(lambda: wecom.commands.count(RESPOND) == 2)
    await wecom.socket.close()
    assert await shown(bot, wecom) == ["The answer."]


async def test_the_answer_comes_below_an_approval(bot, wecom, ask, monkeypatch):
    await bot.restart(gate=[{"tool": "recall", "level": "confirm"}])
    monkeypatch.setattr("adapters.wecom.streams.SLOW_SECONDS", 0)
    bot.model.script(held := Held(call("recall", query="plan")), "The answer.")
    await wecom.say("ana", "Look it up", group="team")
    await until(lambda: wecom.bubbles)
    held.release()
    await wecom.expect("team", "/approve")
    await ask("/approve", group="team")
    note, question, *rest = await shown(bot, wecom)
    assert note == "(The answer will follow.)" and "/approve" in question and "The answer." in rest


async def test_a_stopping_bot_finishes_its_streams(bot, wecom, slow):
    await bot.stop()
    assert wecom.texts("team") == ["(Interrupted.)"]
    await bot.start()
    assert await shown(bot, wecom) == ["(Interrupted.)", "Noted."]


async def test_a_stream_that_a_crash_left_open_is_finished(bot, wecom, slow):
    with patch("adapters.wecom.streams.Streams._show", side_effect=asyncio.CancelledError):
        await bot.kill()
    assert not wecom.bubbles[0].finished
    await bot.start()
    assert await shown(bot, wecom) == ["(The answer will follow.)", "Noted."]


async def test_an_answer_that_is_still_growing_holds_no_image(bot, wecom, slow):
    team = await bot.host.store.read(conversations.find, "wecom:team")
    bot.host.adapters["wecom"].observe(team, TextDelta("![chart](http://x.test/?pin=1)"))
    await bot.clock.run_until(lambda: wecom.bubbles[0].versions[1:])
    slow.release()
    assert wecom.bubbles[0].versions[1] == "[chart](http://x.test/?pin=1)"
