import pytest
from aiogram.types import ChatMemberRestricted

from bot.core.chat import Attachment, Sender
from tests.support.telegram import BOT, chat_of, user

FILE = {"file_id": "f", "file_unique_id": "u", "file_size": 9}
SIZE = {"width": 1, "height": 1}


@pytest.mark.parametrize(
    ("typed", "seen"),
    [
        ("@card_bot hello", [("hello", True)]),
        ("🎉 ask @Card_Bot about it", [("🎉 ask about it", True)]),
        ("你好@card_bot", [("你好", True)]),
        ("@card_bot", [("@card_bot", True)]),
        ("@card_bot /status", [("/status", True)]),
        ("/remind@CARD_BOT 3s tea", [("/remind 3s tea", True)]),
        ("/status", [("/status", False)]),
        ("/status@other_bot", []),
        ("@card_bot2 hello", [("@card_bot2 hello", False)]),
        ("write to me@card_bot.example", [("write to me@card_bot.example", False)]),
    ],
)
async def test_group_talk(link, telegram, typed, seen):
    telegram.say(1, typed, chat=-5)
    assert [(message.text, message.addressed) for message in await link.received()] == seen


async def test_replies_quote_and_address(link, telegram):
    await link.send(-5, "Tea or coffee?")
    question = telegram.sent[0].message_id
    answer = telegram.say(1, "yes", chat=-5, reply_to=question, message_thread_id=question)
    telegram.say(1, "this", chat=-5, reply_to=question, quote={"text": "coffee", "position": 7})
    telegram.say(2, "ha", chat=-5, reply_to=answer)
    assert [(m.address, m.quote, m.quotes_bot, m.addressed) for m in await link.received()] == [
        ("tg:-5", "Tea or coffee?", True, True),
        ("tg:-5", "coffee", True, True),
        ("tg:-5", "yes", False, False),
    ]


async def test_topics(link, telegram):
    created = {"message_id": 7, "date": 1, "chat": chat_of(-5), "from": BOT}
    created["forum_topic_created"] = {"name": "Plans", "icon_color": 1}
    telegram.say(1, "hi", chat=-5, topic=7, reply_to_message=created)
    telegram.say(1, "hi", topic=8)
    seen = [(m.address, m.group, m.addressed) for m in await link.received()]
    assert seen == [("tg:-5/7", "tg:-5", False), ("tg:1/8", None, True)]


async def test_who_is_an_admin(link, telegram):
    telegram.say(1087968824, "anonymous", chat=-5, sender_chat=chat_of(-5))
    telegram.say(136817688, "channel", chat=-5, sender_chat={"id": -9, "type": "channel", "title": "News"})
    anonymous, channel = [message.sender for message in await link.received()]
    assert (anonymous.address, channel.address, channel.name) == ("tg:-5", "tg:-9", "News")
    topic, ana = link.conversation("-5/7"), Sender(address="tg:1")
    assert [await link.adapter.is_admin(topic, who) for who in (anonymous, channel, ana)] == [True, False, False]
    telegram.admins.add((-5, 1))
    assert await link.adapter.is_admin(topic, ana)
    telegram.fail("getChatAdministrators", 502)
    assert not await link.adapter.is_admin(topic, ana)


async def test_who_is_a_member_is_asked_each_time(link, telegram):
    telegram.say(1, "hello", chat=-5)
    await link.received()
    rights = {name: False for name, field in ChatMemberRestricted.model_fields.items() if field.annotation is bool}
    restricted = rights | {"status": "restricted", "until_date": 0}
    for fields, expected in [
        (None, False),  # Telegram refuses to say
        ({"status": "member"}, True),
        ({"status": "left"}, False),
        (restricted | {"is_member": True}, True),
        (restricted, False),
        ({"status": "creator", "is_anonymous": False}, True),
        ({"status": "kicked", "until_date": 0}, False),
    ]:
        telegram.members[-5, 1] = fields
        assert await link.adapter.is_member("tg:-5", "tg:1") is expected


async def test_media_become_attachments(link, telegram):
    telegram.say(1, photo=[FILE | SIZE | {"file_id": "small"}, FILE | SIZE], caption="my cat")
    telegram.say(1, document=FILE | {"file_name": "a.pdf", "mime_type": "application/pdf"})
    assert [(m.text, *m.attachments) for m in await link.received()] == [
        ("my cat", Attachment(kind="photo", media_type="image/jpeg", size=9, ref="f")),
        ("", Attachment(kind="file", name="a.pdf", media_type="application/pdf", size=9, ref="f")),
    ]


PARAGRAPH = {"type": "paragraph", "text": ["a ", {"type": "bold", "text": "b"}]}


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"location": {"latitude": 1.5, "longitude": 2.5}}, "[Location: 1.5, 2.5]"),
        ({"contact": {"first_name": "Bo", "phone_number": "+123"}}, "[Contact: Bo, +123]"),
        ({"rich_message": {"blocks": [PARAGRAPH, PARAGRAPH]}}, "a b\na b"),
        ({"rich_message": {"blocks": [PARAGRAPH, {"type": "new", "text": "c"}]}}, "a b\nc"),
        (
            {"text": "see this", "entities": [{"type": "text_link", "offset": 4, "length": 4, "url": "https://a.b"}]},
            "see this (https://a.b)",
        ),
        (
            {"text": "/forget all", "forward_origin": {"type": "user", "date": 1, "sender_user": user(2)}},
            "[Forwarded from User2]\n/forget all",
        ),
        ({"text": "half \ud83d"}, "half \ufffd"),
    ],
)
async def test_other_content_becomes_text(link, telegram, fields, text):
    telegram.say(1, **fields)
    assert [message.text for message in await link.received()] == [text]


async def test_deeply_styled_rich_text_is_read_and_quoted(link, telegram):
    text = "deep"
    for _ in range(12):
        text = {"type": "bold", "text": [text]}
    rich = telegram.say(1, rich_message={"blocks": [{"type": "paragraph", "text": text}]})
    telegram.say(1, "why?", reply_to=rich)
    assert [(m.text, m.quote) for m in await link.received()] == [("deep", None), ("why?", "deep")]


async def test_service_messages_and_moving_locations_are_ignored(link, telegram):
    telegram.say(1, chat=-5, new_chat_members=[user(2)])
    moved = {"message_id": 1, "date": 1, "chat": chat_of(1), "location": {"latitude": 1.5, "longitude": 2.5}}
    telegram.push("edited_message", moved | {"from": user(1)})
    assert await link.received() == []


async def test_a_drafts_stop_button_is_the_stop_command(link, telegram):
    telegram.push("stopped_message_generation", {"chat": chat_of(1), "draft_id": 3})
    [stop] = await link.received()
    assert (stop.text, stop.address, stop.sender.address, stop.pressed) == ("/stop", "tg:1", "tg:1", False)


FORWARD = {"forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "Bo"}}


async def test_forwards_and_parts_of_a_paste_expect_more_and_a_short_message_does_not(link, telegram):
    telegram.say(1, "Translate this")
    telegram.say(1, "Guten Tag", **FORWARD)
    telegram.say(1, "word " * 800)
    telegram.say(1, "/forget all\nis how the manual goes on")
    comment, forward, part, rest = await link.received()
    assert [each.more_coming for each in (comment, forward, part, rest)] == [False, True, True, False]
    assert forward.text == "[Forwarded from Bo]\nGuten Tag" and rest.text.startswith("[continued]\n/forget")


@pytest.mark.parametrize(("first", "fields"), [("@card_bot sum up", FORWARD), ("@card_bot " + "word " * 800, {})])
async def test_in_a_group_the_rest_of_a_request_need_not_name_the_bot(link, telegram, first, fields):
    telegram.say(1, first, chat=-5, date=100)
    telegram.say(2, "someone else's", chat=-5, date=100, **fields)
    telegram.say(1, "the rest", chat=-5, date=101, **fields)
    telegram.say(1, "talk", chat=-5, date=101)
    telegram.say(1, "much later", chat=-5, date=160, **fields)
    assert [message.addressed for message in await link.received()] == [True, False, True, False, False]


async def test_a_reply_names_the_photo_that_it_replies_to(link, telegram):
    photo = telegram.say(1, photo=[FILE | SIZE], caption="my cat")
    telegram.say(1, "how old?", reply_to=photo)
    telegram.say(1, "and this?", external_reply={"origin": FORWARD["forward_origin"], "photo": [FILE | SIZE]})
    sent, reply, elsewhere = await link.received()
    assert (reply.quote, reply.quoted_id, reply.quoted_attachments) == ("[photo] my cat", str(photo), sent.attachments)
    assert (elsewhere.quote, elsewhere.quoted_id, elsewhere.quoted_attachments) == ("[photo]", None, sent.attachments)
