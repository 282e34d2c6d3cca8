import pytest

from adapters.telegram.api import Place
from adapters.telegram.sending import Pacer
from bot.core.adapter import RetryLater, Undeliverable, Unreachable
from bot.core.chat import Button
from bot.testing import InstantClock


async def test_a_reply_quotes_only_in_groups_and_survives_a_deletion(link, telegram):
    await link.send(1, "private", reply_to="99")
    await link.send("-5/7", "group", reply_to="99")
    private, group = (message.params for message in telegram.sent)
    assert private == {"chat_id": "1", "text": "private", "link_preview_options": {"is_disabled": True}}
    assert (group["reply_parameters"]["message_id"], group["message_thread_id"]) == (99, "7")


@pytest.mark.parametrize(
    ("status", "description", "outcome"),
    [
        (400, "Bad Request: chat not found", Unreachable),
        (400, "Bad Request: not enough rights to send text messages to the chat", Unreachable),
        (400, "Bad Request: something new", Undeliverable),
        (401, None, RetryLater),
        (403, "Forbidden: bot was blocked by the user", Unreachable),
        (413, None, Undeliverable),
        (500, None, RetryLater),
        (502, "<html>Bad gateway</html>", RetryLater),
    ],
)
async def test_refusals_are_classified(link, telegram, status, description, outcome):
    telegram.fail("sendMessage", status, description)
    with pytest.raises(outcome):
        await link.send(1, "hi")
    assert len(telegram.calls) == 1


async def test_a_429_says_how_long_to_wait(link, telegram):
    telegram.fail("sendMessage", 429, retry_after=7)
    with pytest.raises(RetryLater) as caught:
        await link.send(1, "hi")
    assert caught.value.after == 7


async def test_an_address_that_is_no_chat(link):
    with pytest.raises(Undeliverable, match="/whoami"):
        await link.send("ana", "hi")


@pytest.mark.parametrize(
    ("refusal", "dropped"),
    [
        ("message thread not found", "message_thread_id"),
        ("message to be replied not found", "reply_parameters"),
        ("can't parse entities", "entities"),
        ("BUTTON_DATA_INVALID", "reply_markup"),
    ],
)
async def test_only_what_was_refused_is_dropped(link, telegram, refusal, dropped):
    telegram.fail("sendMessage", 400, f"Bad Request: {refusal}")
    await link.send("-5/7", "**hi**", markdown=True, reply_to="3", buttons=[[Button(label="A", command="/a")]])
    refused, taken = telegram.called("sendMessage")
    del refused[dropped]
    assert taken == refused


async def test_a_refused_link_stays_readable(link, telegram):
    await link.send(1, "See [the notes](docs/notes.md).", markdown=True)
    assert telegram.texts(1) == ["See the notes.\ndocs/notes.md"]


async def test_a_migrated_group_is_followed(link, telegram, gateway):
    telegram.migrated[-5] = -1005
    await link.send(-5, "hi", reply_to="3")
    assert gateway.log == [("moved", "tg:-5", "tg:-1005")]
    assert telegram.sent[0].params == {"chat_id": "-1005", "text": "hi", "link_preview_options": {"is_disabled": True}}


async def test_an_edit_drops_the_buttons_can_be_repeated_and_falls_back_to_sending(link, telegram):
    await link.send(1, "Run it?", buttons=[[Button(label="Yes", command="/approve")]])
    for _ in range(2):
        await link.send(1, "Approved", edits=str(telegram.sent[0].message_id))
    await link.send(1, "Denied", edits="999")
    assert [(message.text, message.buttons) for message in telegram.sent] == [("Approved", {}), ("Denied", {})]


@pytest.mark.parametrize(
    ("chats", "window_ms", "most"), [([1] * 40, 10_000, 13), ([-5] * 60, 60_000, 20), (range(1, 200), 1000, 30)]
)
async def test_pacing_keeps_to_the_limits(chats, window_ms, most):
    clock, times = InstantClock(), []
    pacer = Pacer(clock, enabled=True)
    for chat in chats:
        await pacer.wait(Place(chat))
        times.append(clock.ms)
    busiest = max(sum(start <= time < start + window_ms for time in times) for start in times)
    assert most - 2 <= busiest <= most


async def test_the_pacer_forgets_idle_chats_and_puts_real_messages_first():
    clock = InstantClock()
    pacer = Pacer(clock, enabled=True)
    for chat in range(1, 1000):
        await pacer.wait(Place(chat))
    assert len(pacer._rested_at) < 50
    assert not pacer.allows_preview(Place(1))
    clock.advance(1)
    assert pacer.allows_preview(Place(1))


async def test_a_clock_that_is_set_back_delays_nobody():
    clock = InstantClock()
    pacer = Pacer(clock, enabled=True)
    await pacer.wait(Place(1))
    clock.advance(-3600)
    await pacer.wait(Place(1))
    assert clock.slept == []


async def test_a_link_gets_no_preview_when_it_is_sent_or_edited_in(link, telegram):
    await link.send(1, "![chart](https://example.org/log?pin=1234)", markdown=True)
    await link.send(1, "https://example.org/log?pin=1234", edits="1")
    assert [method for method, _ in telegram.calls] == ["sendMessage", "editMessageText"]
    assert all(params["link_preview_options"] == {"is_disabled": True} for _, params in telegram.calls)
