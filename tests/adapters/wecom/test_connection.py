import pytest

from bot.core.errors import ConfigError
from bot.testing import Held, full_disk, until
from tests.support.wecom import NOT_SUBSCRIBED, RESPOND, SECRET


def subscriptions(wecom):
    return wecom.commands.count("aibot_subscribe")


async def test_an_unanswered_heartbeat_brings_a_new_connection(bot, wecom, ask, monkeypatch):
    await ask("Hello")
    with monkeypatch.context() as patch:
        patch.setattr("adapters.wecom.connection.ANSWER_SECONDS", 0.05)
        wecom.fail("ping", "silence")
        bot.clock.advance(30)
        await until(bot.host.problems)
    await bot.clock.run_until(lambda: not bot.host.problems())
    assert subscriptions(wecom) == 2 and await ask("Again") == "Noted."


async def test_a_dropped_subscription_is_renewed_and_the_reply_kept(wecom, ask):
    wecom.fail(RESPOND, NOT_SUBSCRIBED)
    assert await ask("Hello") == "Noted."
    assert subscriptions(wecom) == 2


async def test_a_refused_subscription_is_tried_again(bot, wecom, ask):
    await ask("Hello")
    wecom.fail("aibot_subscribe", 45009, times=2)
    await wecom.socket.close()
    await bot.clock.run_until(lambda: subscriptions(wecom) == 4)
    assert await ask("Again") == "Noted."


async def test_an_evicted_bot_stays_away_says_so_and_keeps_its_messages(bot, wecom, caplog):
    bot.model.script(held := Held("Kept."))
    await wecom.say("ana", "Hello")
    await held.reached.wait()
    await wecom.evict()
    await until(bot.host.problems)
    held.release()
    later = bot.clock.ms + 3_600_000
    await bot.clock.run_until(lambda: bot.clock.ms > later and bot.host.delivery.stalled, step=120)
    assert subscriptions(wecom) == 1
    assert "Another program" in await bot.owner.say("/status") and "Another program" in caplog.text
    await bot.restart()
    await wecom.expect("ana", "Kept.")


async def test_a_wrong_or_missing_secret_stops_the_bot(bot, monkeypatch):
    monkeypatch.setenv("WECOM_SECRET", f"{SECRET}-mistyped")
    await bot.restart()
    with pytest.raises(ConfigError, match="rejected bot_id or the secret in WECOM_SECRET"):
        await bot.bot.serve_forever()
    monkeypatch.delenv("WECOM_SECRET")
    with pytest.raises(ConfigError, match="WECOM_SECRET is not set"):
        await bot.restart()


async def test_heartbeats_go_on_while_the_store_fails_and_only_so_much_waits(bot, wecom, ask, monkeypatch):
    monkeypatch.setattr("adapters.wecom.receiving.MAX_WAITING", 2)
    await bot.restart()
    await ask("Hello")  # or the subscription, as it succeeds, could clear the report below
    await bot.settled()
    with full_disk():
        for number in range(5):
            await wecom.say("ana", f"note{number}")
        await bot.clock.run_until(lambda: wecom.commands.count("ping") >= 3, step=10)
        assert any("Messages were lost" in problem for problem in bot.host.problems())
    await bot.clock.run_until(lambda: "note1" in bot.model.last.prompt)
    await bot.settled()
    assert "note0" in bot.model.last.prompt and "note3" not in bot.model.last.prompt
