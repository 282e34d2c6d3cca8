import pytest

from bot.core.chat import File, Outgoing

GROUP = -100
PICTURE = File(name="chart.png", data=b"\x89PNG picture")


@pytest.fixture
async def post(live):
    """Puts a message in the outbox of a group that the bot serves."""
    live.telegram.say(1, "/allow@card_bot", chat=GROUP)
    await live.caught_up()
    [(group_id,)] = live.sql(f"SELECT id FROM conversations WHERE address LIKE '%:{GROUP}'")
    live.telegram.sent.clear()

    async def post(text, file):
        await live.host.send(group_id, Outgoing(text=text, file=file))
        await live.caught_up()

    return post


async def chat_goes_on(live):
    for _ in range(2):
        live.telegram.say(1, "@card_bot hello", chat=GROUP)
        await live.caught_up()


@pytest.mark.parametrize("caption", ["The figures", "long " * 300 + "end"], ids=["caption", "long text"])
async def test_a_forbidden_file_is_tried_once_and_the_group_is_told_once(live, post, caption):
    live.telegram.forbidden |= {(GROUP, "photos"), (GROUP, "documents")}
    await post(caption, PICTURE)
    await chat_goes_on(live)
    words, notice, *answers = live.telegram.texts(GROUP)
    assert words == caption and "chart.png" in notice and "group's permissions" in notice
    assert answers == ["Noted.", "Noted."]
    assert len(live.telegram.called("sendPhoto")) == len(live.telegram.called("sendDocument")) == 1


async def test_where_only_photos_are_forbidden_a_picture_goes_as_a_file(live, post):
    live.telegram.forbidden.add((GROUP, "photos"))
    await post("", PICTURE)
    assert [sent.file for sent in live.telegram.sent] == [("document", PICTURE.name, PICTURE.data)]


@pytest.mark.parametrize(
    ("status", "description", "advice"),
    [
        (400, "Bad Request: CHAT_SEND_DOCS_FORBIDDEN", "permissions"),
        (403, "Forbidden: CHAT_SEND_MEDIA_FORBIDDEN", "permissions"),
        (413, None, "too large"),
    ],
)
async def test_other_refusals_of_a_file_are_explained_too(live, post, status, description, advice):
    live.telegram.fail("sendDocument", status, description)
    await post("", File(name="a.txt", data=b"1"))
    [notice] = live.telegram.texts(GROUP)
    assert "a.txt" in notice and advice in notice


async def test_a_muted_bot_says_it_when_it_may_write_again(live, post):
    live.telegram.forbidden |= {(GROUP, "documents"), (GROUP, "text messages")}
    await post("", File(name="a.txt", data=b"1"))
    live.telegram.forbidden.clear()
    await chat_goes_on(live)
    assert sum("a.txt" in text for text in live.telegram.texts(GROUP)) == 1


async def test_where_a_long_answer_cannot_go_as_a_file_the_group_is_told_once(live, post):
    live.telegram.forbidden.add((GROUP, "documents"))
    await post("word " * 10_000, None)
    await chat_goes_on(live)
    *opening, notice, _, _ = live.telegram.texts(GROUP)
    assert len(opening) == 2 and "too long for the chat" in notice and "group's permissions" in notice
