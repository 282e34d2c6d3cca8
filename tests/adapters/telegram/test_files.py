import pytest

from bot.core.chat import Attachment, File
from bot.core.errors import CardloopError
from bot.testing import InstantClock

PNG = b"\x89PNG picture"


async def test_a_file_is_fetched_through_a_passing_fault(link, telegram, gateway):
    telegram.upload(1, "a.txt", b"content")
    telegram.upload(1, "b.txt", b"more", media_group_id="9", caption="An album")
    alone, in_album = await link.received()
    assert (alone.more_coming, in_album.more_coming) == (False, True)
    gateway.clock = InstantClock()
    telegram.fail("getFile", 502)
    telegram.fail("download", 502)
    assert await link.adapter.fetch(alone.attachments[0]) == b"content"


async def test_a_download_waits_as_long_as_telegram_asks(link, telegram, gateway):
    gateway.clock, telegram.files["id"] = InstantClock(), b"content"
    telegram.fail("getFile", 429, retry_after=17)
    assert await link.adapter.fetch(Attachment(kind="file", ref="id")) == b"content"
    assert gateway.clock.slept == [17]


async def test_a_failed_download_says_why_without_the_token(link, telegram, gateway):
    gateway.clock, telegram.files["id"] = InstantClock(), b"content"
    telegram.fail("download", 404, times=3)
    with pytest.raises(CardloopError, match="HTTP 404") as raised:
        await link.adapter.fetch(Attachment(kind="file", ref="id"))
    assert telegram.token not in str(raised.value) and raised.value.__context__ is None


@pytest.mark.parametrize("size", [None, 21 << 20])
async def test_a_file_over_the_limit_is_refused(link, telegram, size):
    telegram.files["id"] = bytes(21 << 20)
    with pytest.raises(CardloopError, match="20 MB"):
        await link.adapter.fetch(Attachment(kind="file", ref="id", size=size))


@pytest.mark.parametrize(
    ("name", "data", "kind"),
    [("a.PNG", PNG, "photo"), ("a.png", b"no picture", "document"), ("报告.csv", b"1", "document")],
)
async def test_a_file_arrives_with_its_caption(link, telegram, name, data, kind):
    await link.send("-5/7", "**Here**", markdown=True, file=File(name=name, data=data))
    [sent] = telegram.sent
    assert (sent.text, sent.file, sent.params["message_thread_id"]) == ("Here", (kind, name, data), "7")


@pytest.mark.parametrize(("text", "texts"), [("", [""]), ("😀" * 513, ["", "😀" * 513])], ids=["none", "long"])
async def test_text_too_long_for_a_caption_follows_the_file(link, telegram, text, texts):
    await link.send(1, text, file=File(name="a.txt", data=b"1"))
    assert telegram.texts(1) == texts and telegram.sent[0].file
