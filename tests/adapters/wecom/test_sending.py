import random
import re

import pytest

from adapters.wecom.connection import Pacer
from adapters.wecom.rendering import split
from bot.core.adapter import RetryLater
from bot.core.chat import Button, File, Outgoing
from bot.store import conversations
from bot.testing import FakeClock, until
from tests.support.wecom import PUSH, RATE_LIMITED, RESPOND, UNKNOWN_REQUEST


async def post(bot, chat, text="", **fields):
    conversation = await bot.host.store.write(conversations.ensure, f"wecom:{chat}")
    await bot.host.send(conversation.id, Outgoing(text=text, **fields))


async def test_a_reply_that_is_refused_is_pushed(bot, wecom):
    wecom.fail(RESPOND, UNKNOWN_REQUEST)
    await wecom.say("ana", "Hello", group="team")
    await wecom.expect("team", "Noted.")
    assert [bubble.request_id for bubble in wecom.bubbles] == [None]


@pytest.mark.parametrize(
    ("fault", "times", "copies"), [("hang up", 1, 2), (RATE_LIMITED, 1, 1), (6000, 1, 1), (6000, 2, 1)]
)
async def test_a_reply_survives_a_fault_and_is_repeated_only_if_unconfirmed(bot, wecom, fault, times, copies):
    wecom.fail(RESPOND, fault, times)
    await wecom.say("ana", "Hello")
    await bot.clock.run_until(lambda: wecom.bubbles and not bot.sql("SELECT 1 FROM outbox"))
    assert wecom.texts("ana") == ["Noted."] * copies


async def test_a_push_waits_until_someone_has_written_in_the_chat(bot, wecom, ask):
    await post(bot, "team", "Stand-up")
    await bot.settled()
    assert "write to the bot in that chat first" in await bot.owner.say("/status")
    await ask("Hello", group="team")
    assert "Delayed" in await wecom.expect("team", "Stand-up")


async def test_a_push_that_is_refused_again_is_given_up(bot, wecom, ask):
    wecom.fail(PUSH, 60020, times=2)
    await post(bot, "ana", "Tea")
    await bot.settled()
    await ask("Hello")
    assert bot.sql("SELECT status, error FROM outbox WHERE status != 'pending'") == [
        ("failed", "WeCom refused with error 60020.")
    ]


async def test_files_go_in_chunks_and_one_too_large_does_not_block_the_chat(bot, wecom, ask):
    await ask("Hello")
    data, image = random.Random(1).randbytes(1_200_000), b"\x89PNG and so on"
    for name, content in ("big.zip", bytes(21 << 20)), ("empty", b""), ("a.zip", data), ("b.png", image):
        await post(bot, "ana", file=File(name=name, data=content))
    await bot.settled()
    assert [bubble.file for bubble in wecom.bubbles[1:]] == [("file", "a.zip", data), ("image", "b.png", image)]
    assert "20 MB" in await ask("/status")


@pytest.mark.parametrize(("refusals", "files"), [(2, 1), (3, 0)])
async def test_a_refused_upload_is_tried_three_times(bot, wecom, ask, refusals, files):
    await ask("Hello")
    wecom.fail("aibot_upload_media_chunk", 40006, refusals)
    await post(bot, "ana", file=File(name="a.txt", data=b"minutes"))
    await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM outbox WHERE status = 'pending'"), 0.1)
    assert sum(bool(bubble.file) for bubble in wecom.bubbles) == files
    assert ("40006" in await ask("/status")) == (not files)


async def test_a_busy_chat_is_paced_and_holds_up_no_other(bot, wecom, ask):
    wecom.limits_rate = True
    await bot.restart(adapters={"wecom": {"rate_limit": True}})
    await ask("Hello", group="team")
    for number in range(40):
        await post(bot, "team", str(number))
    await until(lambda: bot.host.delivery.stalled)
    await wecom.say("ana", "Hello")
    await wecom.expect("ana", "Noted.")
    assert len(wecom.texts("team")) == 30
    await bot.clock.run_until(lambda: len(wecom.texts("team")) == 41, step=10)
    assert wecom.texts("team")[1:] == [str(number) for number in range(40)]


def test_no_minute_or_hour_exceeds_its_limit():
    clock, chance, times = FakeClock(), random.Random(7), []
    pacer = Pacer(clock, enabled=True)
    while len(times) < 2500:
        try:
            pacer.take("team", preview=chance.random() < 0.3)
            times.append(clock.ms)
        except RetryLater as wait:
            clock.advance(min(wait.after, 5))
    for most, span in (30, 60_000), (1000, 3_600_000):
        assert min(later - earlier for earlier, later in zip(times, times[most:], strict=False)) >= span


def test_buttons_are_shown_as_commands():
    buttons = ((Button(label="Yes", command="/approve 1"), Button(label="No", command="/deny 1")),)
    [part] = split(Outgoing(text="Send /approve 1", buttons=buttons))
    assert part.text == "Send /approve 1\n\nNo: /deny 1"


def test_plain_text_that_markdown_would_hide_is_fenced():
    text = "command: rm *a* [ok](;reboot)\n```"
    assert [part.text for part in split(Outgoing(text=text))] == [f"````\n{text}\n````"]


def test_a_code_block_is_closed_and_opened_again_where_it_is_cut():
    parts = split(Outgoing(text="```python\n" + "print('你好')\n" * 3000 + "```", markdown=True))
    assert len(parts) == 3 and all(part.text.startswith("```") and part.text.endswith("\n```") for part in parts)


@pytest.mark.parametrize("markdown", [True, False])
def test_parts_fit_and_lose_nothing(markdown):
    chance = random.Random(3)
    for _ in range(40):
        bits = chance.choices(["河", "🌊", "a", " ", "\n", "`", "\n```\n", "*"], k=8)
        text = "".join(bit * chance.choice([1, 3, 9000 // len(bit)]) for bit in bits)
        parts = [part.text for part in split(Outgoing(text=text, markdown=markdown))]
        assert all(part.strip() and len(part.encode()) <= 20_480 for part in parts)
        assert re.sub(r"[`\s]", "", "".join(parts)) == re.sub(r"[`\s]", "", text)
