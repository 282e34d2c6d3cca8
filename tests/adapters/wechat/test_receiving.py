import base64
import json
import socket

import pytest

from adapters.wechat import media
from adapters.wechat.receiving import UNREADABLE
from bot.core.chat import File, Outgoing
from bot.testing import until

KEY = bytes(range(16))


def text(words, **fields):
    return {"type": 1, "text_item": {"text": words}} | fields


def file(found, **fields):
    return {"type": 4, "file_item": {"media": found, "file_name": "notes.txt"} | fields}


def saved(wechat):
    return [path.read_bytes() for path in wechat.folder.glob("data/workspaces/*/received/*")]


async def test_the_cursor_and_the_newest_context_token_survive_a_crash(wechat):
    await wechat.ask("One")
    await wechat.ask("Two")
    await wechat.kill()
    polls = len(wechat.ilink.cursors)
    await wechat.start()
    await wechat.post("ping")
    assert wechat.phone.sent[-1].context_token == wechat.phone.inbound[-1]["context_token"]
    assert await wechat.ask("Three") == ["Noted."] and all(wechat.ilink.cursors[polls:])
    assert not any(wechat.ilink.token in value for (value,) in wechat.sql("SELECT value FROM state"))


async def test_nothing_is_confirmed_until_it_is_stored(wechat):
    wechat.sql("CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT RAISE(ABORT, 'full'); END")
    wechat.phone.say("Hello")
    await wechat.clock.run_until(lambda: len(wechat.ilink.cursors) >= 3 and wechat.host.problems())
    assert wechat.phone.confirmed == 0
    wechat.sql("DROP TRIGGER full")
    assert await wechat.clock.run_until(lambda: wechat.phone.texts) == ["Noted."]


@pytest.mark.parametrize("fault", [500, b"[]", {"ret": -7}, {"msgs": "none"}, {"msgs": [None, 7, {}]}])
async def test_messages_flow_after_a_bad_poll(wechat, fault):
    await wechat.kill()
    wechat.ilink.faults["getupdates"].append(fault)
    await wechat.start()
    wechat.phone.say("Hello")
    assert await wechat.clock.run_until(lambda: wechat.phone.texts) == ["Noted."]


@pytest.mark.parametrize("odd", [b"\xe6\xb2", b"\x0b"], ids=["half a character", "a control character"])
async def test_one_odd_byte_does_not_cost_the_whole_poll(wechat, odd):
    await wechat.ask("Hello")
    await wechat.kill()
    poll = json.dumps({"msgs": [{"message_id": 5, "item_list": [text("pasted_text")]}]}).encode()
    wechat.ilink.faults["getupdates"].append(poll.replace(b"pasted_", b"pasted" + odd))
    await wechat.start()
    await until(lambda: "pasted" in wechat.model.last.last)


@pytest.mark.parametrize("field", ["message_id", "from_user_id", "create_time_ms", "message_type", "context_token"])
@pytest.mark.parametrize("value", [None, {"odd": 1}])
async def test_a_message_with_a_missing_or_malformed_field_is_answered(wechat, field, value):
    await wechat.ask("Hello")
    assert await wechat.after(wechat.phone.say("Half a pair \ud83d", **{field: value})) == ["Noted."]
    assert "Half a pair" in wechat.model.last.prompt


async def test_the_model_is_told_of_what_cannot_be_read_and_echoes_are_ignored(wechat):
    assert await wechat.after(wechat.phone.send({"type": 99, "card_item": {}})) == ["Noted."]
    assert UNREADABLE in wechat.model.last.prompt
    assert await wechat.after(wechat.phone.say("Noted.", message_type=2)) == []
    assert await wechat.after(wechat.phone.say("Hi all", group_id="1@chatroom")) == []


async def test_a_voice_message_is_its_transcript(wechat):
    await wechat.after(wechat.phone.send({"type": 3, "voice_item": {"text": "明天开会", "playtime": 900}}))
    assert "明天开会" in wechat.model.last.prompt


async def test_quotes_are_found_by_id_until_they_are_forgotten(wechat):
    async def quoted(**reference):
        await wechat.after(wechat.phone.send(text("This?", ref_msg=reference)))
        query = "SELECT details ->> 'quote' FROM events WHERE type = 'external_input' ORDER BY key DESC"
        return wechat.sql(query)[0][0]

    wechat.model.script("The door is blue.")
    await wechat.after(question := wechat.phone.say("Which door?", message_id=2**64 - 1))
    ids = question["message_id"], str(wechat.phone.sent[-1].id)
    await wechat.restart()
    assert [await quoted(svr_id=id) for id in ids] == ["Which door?", "The door is blue."]
    assert await quoted(message_item=text("embedded"), title="x") == "embedded"
    await wechat.ask("/forget all confirm")
    assert ["door" in await quoted(svr_id=id) for id in ids] == [False, False]


async def test_ids_are_also_found_inside_items(wechat):
    await wechat.after(wechat.phone.send(text("Which door?", msg_id=77), message_id=None))
    await wechat.after(wechat.phone.send(text("This?", ref_msg={"message_item": {"msg_id": "77"}})))
    assert "Which door?" in wechat.model.last.last


async def test_a_quoted_file_is_saved(wechat):
    quote = {"message_item": file(wechat.ilink.media(b"minutes"))}
    await wechat.after(wechat.phone.send(text("Read this", ref_msg=quote)))
    assert saved(wechat) == [b"minutes"] and "did not pass on" not in wechat.model.last.last


async def test_a_connection_that_never_opens_is_reported_and_not_taken_for_an_empty_poll(wechat, monkeypatch):
    monkeypatch.setattr("adapters.wechat.api.CONNECT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as mute:  # it never answers the handshake
        await wechat.restart(adapters={"wechat": {"api_base": f"https://127.0.0.1:{mute.getsockname()[1]}"}})
        await wechat.clock.run_until(wechat.host.problems)
        assert "cannot be reached" in await wechat.owner.say("/status")


@pytest.mark.parametrize("form", ["hex key", "raw key", "image key", "plain image"])
async def test_files_and_images_are_decrypted(wechat, form):
    found = wechat.ilink.media(b"minutes", KEY)
    if form == "plain image":
        wechat.ilink.files[found["encrypt_query_param"]] = b"minutes"
    item = {
        "hex key": file(found),
        "raw key": file(found | {"aes_key": base64.b64encode(KEY).decode()}),
        "image key": {"type": 2, "image_item": {"media": found | {"aes_key": "AAAA"}, "aeskey": KEY.hex()}},
        "plain image": {"type": 2, "image_item": {"media": found | {"aes_key": None}}},
    }[form]
    await wechat.after(wechat.phone.send(item, text("Read it")))
    assert saved(wechat) == [b"minutes"]


@pytest.mark.parametrize(
    ("change", "size", "why"),
    [
        ({"aes_key": base64.b64encode(bytes(16)).decode()}, 7, "cannot be decrypted"),
        ({"aes_key": None}, 7, "cannot be decrypted"),
        ({"encrypt_query_param": "gone"}, 7, "HTTP 404"),
        ({"encrypt_query_param": None}, 7, "did not say where"),
        ({}, 2000, "at most"),
    ],
)
async def test_a_file_that_cannot_be_had_is_explained(wechat, monkeypatch, change, size, why):
    monkeypatch.setattr(media, "MAX_BYTES", 1000)
    item = file(wechat.ilink.media(b"x" * size, KEY) | change, len="7")
    assert (await wechat.after(wechat.phone.send(item, text("Read it"))))[-1] == "Noted."
    assert why in wechat.model.last.prompt and not saved(wechat)


async def test_files_and_images_are_sent_encrypted(wechat):
    await wechat.ask("Hello")
    wechat.ilink.faults["upload"].append(503)
    image, notes = File(name="a.png", data=b"\x89PNG..."), File(name="纪要.txt", data=bytes(32))
    await wechat.post(Outgoing(text="", file=image), Outgoing(text="Here", file=notes))
    sent = [message.file or message.text for message in wechat.phone.sent[1:]]
    assert sent == [("image", None, image.data), "Here", ("file", notes.name, notes.data)]
    wechat.ilink.faults["upload"].append(403)
    await wechat.post(Outgoing(text="", file=notes), "after")
    await until(lambda: wechat.phone.texts[-1] == "after")
    assert "did not take the file" in await wechat.owner.say("/status")
