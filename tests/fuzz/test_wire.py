"""What arrives from platforms and jobs is read or skipped, and what leaves for a platform fits it and is all there."""

import json
import re
from contextlib import suppress

from hypothesis import strategies as st
from telegramify_markdown import utf16_len

from adapters.telegram import rendering as telegram
from adapters.wechat import rendering as wechat
from adapters.wechat.receiving import read_update
from adapters.wecom import rendering as wecom
from adapters.wecom.frames import Frame, Message
from bot.core.chat import Outgoing
from bot.kit import splitting
from bot.kit.text import readable
from tests.fuzz.inputs import damaged, fuzz, soup

MARKDOWN = soup(
    "word¦茶¦😀¦ ¦\n¦\n\n¦*¦**¦_¦~~¦||¦`¦\n```\n¦\n```py\n¦\n~~~~\n¦\n> ¦\n- ¦\n1. ¦\n##### ¦\n    ¦[¦](https://example.com)¦"
    "![¦]: ¦[^1]¦<b>¦<¦&amp;¦&#0;¦&#xD83D;¦$¦\\(¦\\)¦\\frac{¦|¦\n|a|b|\n|-|-|\n¦\n---\n",
    most=14,
)
LONG_MARKDOWN = st.lists(st.tuples(MARKDOWN, st.sampled_from([1, 1, 1, 40, 700])), min_size=1, max_size=3).map(
    lambda runs: "".join(text * times for text, times in runs)
)
MEDIA = {
    "media": {"full_url": "https://example.com/a", "aes_key": "a2V5"},
    "aeskey": "00",
    "len": "3",
    "file_name": "a",
}
WECHAT = {
    "message_id": 7,
    "from_user_id": "ana",
    "create_time_ms": 1_800_000_000_000,
    "context_token": "token",
    "item_list": [
        {"text_item": {"text": "Tea"}, "ref_msg": {"svr_id": 6, "message_item": {"image_item": MEDIA}}},
        {"msg_id": "8", "file_item": MEDIA},
    ],
}
ITEMS = [
    {"msgtype": "text", "text": {"content": "@Bot Tea"}},
    {"msgtype": "image", "image": {"url": "u", "aeskey": "k"}},
]
WECOM = {
    "cmd": "aibot_msg_callback",
    "headers": {"req_id": "1"},
    "body": {"msgid": "1", "chatid": "g", "from": {"userid": "ana"}, "mixed": {"msg_item": ITEMS}, "quote": ITEMS[0]},
}


def count_words(pieces):
    return "".join(pieces).replace("\n", "").count("word")


@fuzz(text=LONG_MARKDOWN, markdown=st.booleans())
def test_telegram_parts_fit_and_their_entities_lie_inside_them(text, markdown):
    parts = telegram.split(Outgoing(text=text, markdown=markdown))
    for part in parts:
        assert part.text.strip() and utf16_len(part.text) <= telegram.MAX_UNITS
        assert len(part.entities) <= telegram.MAX_ENTITIES
        assert all(0 <= each.offset < each.offset + each.length <= utf16_len(part.text) for each in part.entities)
    assert parts or not text.strip()


@fuzz(text=LONG_MARKDOWN, markdown=st.booleans())
def test_wechat_parts_fit(text, markdown):
    pieces = [part.content for part in wechat.split(Outgoing(text=text, markdown=markdown))]
    assert all(piece.strip() and utf16_len(piece) <= wechat.MAX_UNITS + 100 for piece in pieces)
    assert count_words(pieces) == text.count("word") or "![" in text  # an image's title is dropped


@fuzz(text=LONG_MARKDOWN, markdown=st.booleans())
def test_wecom_parts_fit_and_keep_every_word(text, markdown):
    pieces = [part.text for part in wecom.split(Outgoing(text=text, markdown=markdown))]
    assert all(piece.strip() and len(piece.encode()) <= 20_480 for piece in pieces)
    assert len(re.findall("[word]", "".join(pieces))) == len(re.findall("[word]", text))


@fuzz(text=LONG_MARKDOWN, most=st.integers(200, 400), encoding=st.sampled_from(["utf-8", "utf-16-le"]))
def test_splitting_changes_only_spaces_and_fences(text, most, encoding):
    pieces = splitting.pack(splitting.markdown_lines(text), most, encoding)
    assert all(len(piece.encode(encoding)) <= most + 200 for piece in pieces)
    assert re.sub(r"[\s`~]", "", "".join(pieces)) == re.sub(r"[\s`~]", "", text)


@fuzz(raw=damaged(WECHAT))
def test_a_wechat_message(raw):
    if update := read_update(raw, "scanner"):
        assert update.message_id and update.from_user_id and (update.text.strip() or update.attachments)
        assert update.model_dump_json() and all(each.model_dump_json() for each in update.attachments)


@fuzz(raw=damaged(WECOM))
def test_a_wecom_frame(raw):
    message = None
    with suppress(ValueError):
        message = Message.model_validate(Frame.parse(json.dumps(raw)).body)
    if message:
        assert message.addressed_words("Bot").encode() or message.words() or list(message.attachments())
        assert all(each.model_dump_json() for each in message.attachments())


@fuzz(printed=soup("\x1b[¦\x1b]¦\x1b¦31¦;¦m¦\x07¦\x1b\\¦\r¦\r\n¦\x9b¦ok¦茶"), stray=st.binary(max_size=3))
def test_a_jobs_output_is_plain_and_keeps_its_later_lines(printed, stray):
    text = readable(printed.encode() + stray + b"\nthe end")
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text)
    assert text.endswith("\nthe end") and readable(text.encode()) == text
