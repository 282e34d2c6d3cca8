import re

import pytest

from bot import tool
from bot.core.chat import Button, Outgoing
from bot.core.errors import ConfigError
from bot.core.feature import Feature
from bot.core.host import Context
from bot.testing import call, until

DAY = 86_400


def story(lines):
    return "\n".join(f"p{number:04}x {'河' * 90}" for number in range(lines))


def marks(texts):
    return re.findall(r"p\d{4}x", "".join(texts))


async def test_progress_spends_no_quota(wechat):
    @tool
    async def dig(ctx: Context) -> str:
        """Dig."""
        for step in range(14):
            ctx.progress(f"step {step}")
        await until(lambda: wechat.phone.typing)
        return "found"

    wechat.features = [Feature("digging", tools=[dig])]
    wechat.config["gate"] = [{"tool": "dig", "level": "always"}]
    await wechat.restart()
    wechat.model.script(call("dig"), "Gold.")
    assert await wechat.ask("Dig") == ["Gold."]
    await until(lambda: wechat.phone.typing == [1, 2])


async def test_a_reminder_beyond_the_window_is_warned_of_held_and_delivered_late(wechat):
    assert "24 hours" not in (await wechat.ask("/remind 2h stretch"))[0]
    assert "24 hours" in (await wechat.ask("/remind 3d rent"))[0]
    wechat.clock.advance(3 * DAY)
    await until(lambda: len(wechat.sql("SELECT 1 FROM outbox WHERE status = 'parked'")) == 2)
    await wechat.crash()
    assert "24 hours" in await wechat.owner.say("/status")
    held, answer = await wechat.ask("Back")
    assert "stretch" in held and "rent" in held and "Late" in held and answer == "Noted."
    assert not wechat.phone.refused


async def test_a_reminder_is_warned_of_from_12_hours_and_still_tried_on_time(wechat):
    assert "/link" not in (await wechat.ask("/remind 11h stretch"))[0]
    assert "/link" in (await wechat.ask("/remind 13h rent"))[0]
    wechat.clock.advance(DAY * 13 / 24 + 1)
    await until(lambda: sum("rent" in text for text in wechat.phone.texts) == 2)


async def test_held_messages_with_buttons_are_merged_and_keep_their_commands(wechat):
    await wechat.post(
        *(Outgoing(text=f"tea {n}", buttons=[[Button(label="Done", command=f"/x {n}")]]) for n in range(12))
    )
    held, answer = await wechat.ask("Hello")
    assert all(f"tea {n}\n\nDone: /x {n}" in held for n in range(12)) and answer == "Noted."


async def test_a_backlog_leaves_quota_for_the_answer_and_goes_on_later(wechat, monkeypatch):
    monkeypatch.setattr("bot.runtime.delivery.MAX_PARTS", 20)  # or it would go as a file
    await wechat.post(story(200))
    first = await wechat.ask("Hello")
    assert len(first) == 8 and first[-1] == "Noted."
    await wechat.clock.run_until(lambda: len(wechat.phone.sent) == 10, step=30)
    await wechat.settled()
    await wechat.ask("More")
    assert marks(wechat.phone.texts) == marks([story(200)])


async def test_an_answer_that_outruns_the_quota_goes_on_when_the_person_writes(wechat, monkeypatch):
    monkeypatch.setattr("bot.runtime.delivery.MAX_PARTS", 20)  # or it would go as a file
    wechat.model.script(story(230))
    first = await wechat.ask("A long story")
    assert len(first) == 10 and "until you write" in first[-1]
    await wechat.crash()
    rest = await wechat.ask("Go on")
    assert marks(first + rest) == marks([story(230)]) and rest[-1] == "Noted."
    assert not wechat.phone.refused


async def test_a_throttle_inside_the_window_is_retried_rarely_until_it_passes(wechat):
    await wechat.ask("Hello")
    wechat.phone.quota = 0
    await wechat.post("tea")
    await wechat.clock.run_until(lambda: len(wechat.phone.refused) == 3, step=10)
    first, second, third = (refused.time for refused in wechat.phone.refused)
    assert second - first >= 60_000 and third - second >= 240_000
    await wechat.settled()
    wechat.phone.quota = 5
    await wechat.clock.run_until(lambda: "tea" in wechat.phone.texts[-1], step=60)
    assert wechat.phone.texts[-1].count("Delayed") == 1


async def test_a_clock_set_back_does_not_delay_the_retry(wechat):
    await wechat.ask("Hello")
    wechat.phone.quota = 0
    await wechat.post("tea")
    await wechat.clock.run_until(lambda: wechat.phone.refused)
    await wechat.settled()
    wechat.phone.quota = 5
    wechat.clock.set_back(20 * 3600)
    began = wechat.clock.now_ms()
    await wechat.clock.run_until(lambda: "tea" in wechat.phone.texts[-1], step=10)
    assert wechat.clock.now_ms() - began < 19 * 3600_000


async def test_a_message_that_comes_again_earns_no_quota_and_no_answer(wechat):
    await wechat.after(message := wechat.phone.say("Hello"))
    await wechat.post(*"123456789")
    assert await wechat.after(wechat.phone.deliver(message)) == []
    await wechat.post("one too many")
    assert len(wechat.phone.sent) == 10 and not wechat.phone.refused


async def test_sends_are_spaced(wechat):
    wechat.ilink.throttles = True
    await wechat.restart(adapters={"wechat": {"rate_limit": True}})
    wechat.model.script(story(60))
    wechat.phone.say("A story")
    await wechat.clock.run_until(lambda: len(wechat.phone.sent) == 4, step=0.25)
    assert not wechat.phone.refused


@pytest.mark.parametrize("fault", [502, b"<html>", {"ret": -1}])
async def test_a_passing_fault_is_retried(wechat, fault):
    wechat.ilink.faults["sendmessage"].append(fault)
    wechat.phone.say("Hello")
    assert await wechat.clock.run_until(lambda: wechat.phone.texts) == ["Noted."]


async def test_an_error_under_http_200_is_not_counted_as_sent(wechat):
    wechat.ilink.faults["sendmessage"].append({"ret": 0, "errcode": -3, "errmsg": "invalid argument"})
    assert await wechat.ask("Hello") == []
    assert "could not be delivered: 1 (WeChat's error -3" in (await wechat.ask("/status"))[0]


@pytest.mark.parametrize(
    "change", [{"access": {"allow": ["wechat:123@chatroom"]}}, {"adapters": {"wechat": {"groups": ["family"]}}}]
)
async def test_a_group_in_the_configuration_is_explained(wechat, change):
    with pytest.raises(ConfigError, match=r"Personal WeChat has no groups.*WeCom"):
        await wechat.restart(**change)
