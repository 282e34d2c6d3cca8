import asyncio

import pytest

from bot import Outgoing
from bot.core.adapter import RetryLater, Undeliverable, Unreachable
from bot.core.chat import File
from bot.core.clock import Clock
from bot.core.config import Config
from bot.store import conversations, outbox
from bot.store.database import Database
from bot.testing import ANA, BO, GROUP, OWNER, until


def refuse(bot, error, when=lambda address, part: True):
    async def on_send(address, part):
        if when(address, part):
            raise error

    bot.platform.on_send = on_send


async def post(bot, person, *texts):
    chat = await bot.host.store.write(conversations.ensure, person.address)
    for text in texts:
        await bot.host.send(chat.id, Outgoing(text=text))


async def test_a_passing_fault_keeps_the_order_and_delays_only_that_chat(bot):
    refuse(bot, RetryLater("Bad Gateway", after=30), lambda address, _: address == bot.ana.address)
    await post(bot, bot.ana, "one", "two", "three")
    await until(lambda: bot.clock.now_ms() + 30_000 in bot.clock.sleepers.values())
    assert "Bad Gateway" in await bot.owner.say("/status")
    bot.platform.on_send = None
    bot.clock.advance(30)
    await bot.settled()
    assert bot.ana.replies == ["one", "two", "three"]


async def test_a_crash_between_parts_repeats_none(bot):
    async def hang_on_second(address, part):
        if part.text == "two":
            reached.set()
            await asyncio.Event().wait()

    reached, bot.platform.on_send = asyncio.Event(), hang_on_second
    await post(bot, bot.ana, "one\ftwo\fthree")
    await reached.wait()
    bot.platform.on_send = None
    await bot.crash()
    await bot.settled()
    assert bot.ana.replies == ["one", "two", "three"]


async def test_parked_messages_arrive_merged_and_marked_when_the_person_writes(bot):
    refuse(bot, Unreachable("blocked"))
    await post(bot, bot.ana, "tea", "rent")
    await bot.settled()
    await bot.restart()
    bot.platform.on_send = None
    assert "2 (blocked)" in await bot.owner.say("/status")
    bot.clock.advance(3600)
    await bot.ana.say("I am back")
    assert bot.ana.replies == [
        "⏳ Delayed, from 03-01 12:00:\n\ntea\n\n⏳ Delayed, from 03-01 12:00:\n\nrent",
        "Noted.",
    ]


async def test_a_message_that_can_never_be_sent_shows_in_status_and_blocks_nothing(bot):
    refuse(bot, Undeliverable("too large"), lambda _, part: part.text == "huge")
    await post(bot, bot.ana, "huge", "small")
    await bot.settled()
    assert bot.ana.replies == ["small"]
    assert "1 (too large)" in await bot.ana.say("/status")
    assert "too large" not in await bot.bo.say("/status")


async def test_a_bug_in_an_adapter_does_not_wedge_the_chat(bot):
    refuse(bot, KeyError("oops"), lambda _, part: part.text == "cursed")
    await post(bot, bot.ana, "cursed", "fine")
    await bot.clock.run_until(lambda: bot.ana.replies == ["fine"])


async def test_what_another_process_queues_is_noticed(bot):
    await bot.ana.say("Hello")
    async with Database.open(Config(data_dir=bot.database.parent), Clock()) as other:
        await other.write(lambda db: outbox.add(db, conversations.find(db, "test:2").id, Outgoing(text="ping")))
    await bot.clock.run_until(lambda: "ping" in bot.ana.replies, step=0.5)


async def test_a_group_that_moves_keeps_its_access_history_and_settings(bot):
    old, new = bot.person(50, GROUP), bot.person(50, -200)
    await old.say("We meet on Friday")
    await bot.person(1, GROUP).say("/style concise")
    for _ in range(2):
        await bot.platform.gateway.moved(old.address, new.address)
    await new.say("When?")
    assert "We meet on Friday" in bot.model.last.prompt and "no preamble" in bot.model.last.prompt
    await bot.person(1, -200).say("/revoke")
    await bot.person(ANA, -200).send("Still on?")
    await bot.settled()
    assert "Still on?" not in bot.model.last.prompt


async def test_an_impatient_shutdown_leaves_no_send_running(bot):
    sending = asyncio.Event()

    async def hang(address, part):
        sending.set()
        await asyncio.Event().wait()

    bot.platform.on_send, workers = hang, bot.host.delivery.workers
    await bot.ana.send("Hello")
    await sending.wait()
    closing = asyncio.create_task(workers.close(grace=60))
    await asyncio.sleep(0)
    closing.cancel()
    await asyncio.wait([closing])
    assert not len(workers)


# Long answers


def pages(count):
    return "\f".join(f"page {number}" for number in range(count))


async def test_past_five_messages_an_answer_goes_as_its_beginning_and_a_file(bot):
    bot.model.script(pages(5), pages(6))
    await bot.ana.say("Five")
    await bot.ana.say("Six")
    await bot.settled()
    *texts, last = bot.ana.sent
    assert [message.text for message in texts] == [f"page {number}" for number in (0, 1, 2, 3, 4, 0, 1)]
    assert (last.file.name, last.file.data.decode()) == ("answer.txt", pages(6)) and "whole text" in last.text


async def test_a_crash_before_the_file_sends_only_the_file(bot):
    async def hang_on_file(address, part):
        if part.file:
            reached.set()
            await asyncio.Event().wait()

    reached, bot.platform.on_send = asyncio.Event(), hang_on_file
    await post(bot, bot.ana, pages(100))
    await reached.wait()
    bot.platform.on_send = None
    await bot.crash()
    await bot.settled()
    assert [message.file and message.file.data.decode() for message in bot.ana.sent] == [None, None, pages(100)]


async def test_an_adapter_that_sends_no_files_gets_every_part(bot):
    bot.host.adapters["test"].sends_files = False
    await post(bot, bot.ana, pages(8))
    await bot.settled()
    assert "\f".join(bot.ana.replies) == pages(8)


async def test_a_long_caption_costs_neither_the_file_nor_the_words(bot):
    chat = await bot.host.store.write(conversations.ensure, bot.ana.address)
    await bot.host.send(chat.id, Outgoing(text=pages(8), file=File(name="a.png", data=b"picture")))
    await bot.settled()
    assert [message.file.data.decode() for message in bot.ana.sent] == ["picture", pages(8)]


@pytest.mark.parametrize(("who", "drops"), [(ANA, True), (OWNER, True), (BO, False)])
async def test_stop_drops_the_rest_of_ones_own_answer_and_an_admins_of_anyones(bot, who, drops):
    async def hold_second(address, part):
        if part.text == "page 1":
            reached.set()
            await released.wait()

    ana, reached, released = bot.person(ANA, GROUP), asyncio.Event(), asyncio.Event()
    bot.platform.on_send = hold_second
    bot.model.script(pages(5))
    await ana.send("Tell me everything")
    await reached.wait()
    await post(bot, ana, "⏰ tea")
    await bot.person(who, GROUP).send("/stop")
    await until(lambda: not bot.sql("SELECT 1 FROM inbox"))
    released.set()
    await bot.settled()
    reply = "Stopped. I will not send the rest." if drops else "Nothing is running."
    assert ana.replies == [*pages(2 if drops else 5).split("\f"), "⏰ tea", reply]


async def test_a_reply_that_is_read_ahead_follows_what_the_rest_of_its_commit_did(bot):
    store, chat = bot.host.store, await bot.host.store.write(conversations.ensure, bot.ana.address)

    def reply(text):
        return bot.host.delivery.persist_and_send(chat.id, lambda tx: tx.send(chat.id, Outgoing(text=text)))

    await asyncio.gather(reply("withdrawn"), store.write(lambda tx: tx.execute("DELETE FROM outbox").rowcount))
    await asyncio.gather(reply("one"), store.write(lambda tx: tx.send(chat.id, Outgoing(text="two"))))
    await bot.settled()
    assert [message.text for message in bot.ana.sent] == ["one", "two"]
