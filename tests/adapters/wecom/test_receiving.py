import base64
import json

import pytest

from adapters.wecom.frames import Message
from bot.testing import Held, until

PNG = b"\x89PNG\r\n\x1a\n" + bytes(24)


def saved(bot):
    return [path.read_bytes() for path in (bot.folder / "data" / "workspaces").glob("*/received/*")]


@pytest.mark.parametrize(
    ("typed", "name", "meant"),
    [
        ("@Bot /status", None, "/status"),
        ("@小助手\u2005／help", None, "／help"),
        ("/status @Bot", None, "/status"),
        ("@Bot ask @Bo", None, "ask @Bo"),
        ("@Bot what does /new do", None, "what does /new do"),
        ("@Bot", None, "@Bot"),
        ("@Bot你好", None, "@Bot你好"),
        ("@Team Bot /status", "Team Bot", "/status"),
        ("@Bo @Bot hello", "@Bot", "@Bo  hello"),
    ],
)
def test_the_mention_is_taken_out(typed, name, meant):
    body = {"chattype": "group", "chatid": "c", "from": {"userid": "u"}, "text": {"content": typed}}
    assert Message.model_validate(body).addressed_words(name) == meant


async def test_only_a_configured_admin_enables_a_skill(bot, ask):
    assert "wecom:Bo" in await ask("/whoami", "Bo", group="team")
    assert "admin" in await ask("/skills enable standup", "Bo", group="team")
    await bot.restart(adapters={"wecom": {"admins": ["wecom:Bo", "CY"]}})
    assert await ask("/skills enable standup", "Bo", group="team") == "standup is on."
    assert "admin" in await ask("/skills disable standup", "ana", group="team")
    assert await ask("/skills disable standup", "cy", group="team") == "standup is off."


async def test_a_mixed_message_a_quote_and_a_transcript_reach_the_model(bot, wecom, ask):
    items = [{"msgtype": "text", "text": {"content": "@Cardloop what is this"}}, wecom.media("image", "a.png", PNG)]
    quote = {"msgtype": "text", "text": {"content": "the old plan"}}
    await ask(group="team", msgtype="mixed", mixed={"msg_item": items}, quote=quote)
    prompt = bot.model.last.prompt
    assert "what is this" in prompt and "the old plan" in prompt and "@Cardloop" not in prompt
    assert base64.b64encode(PNG).decode() in prompt
    await ask(msgtype="voice", voice={"content": "明天开会"})
    assert "明天开会" in bot.model.last.last


async def test_a_quoted_file_is_saved(bot, wecom, ask):
    await ask("Read this", group="team", quote=wecom.media("file", "plan.txt", b"the plan"))
    assert saved(bot) == [b"the plan"]


async def test_a_file_outlasts_its_url_while_it_waits_for_its_turn(bot, wecom):
    bot.model.script(held := Held(), "Read.")
    await wecom.say("ana", "Think hard")
    await held.reached.wait()
    await wecom.say("ana", **wecom.media("file", "plan.txt", b"the plan"))
    await until(lambda: bot.sql("SELECT 1 FROM inbox"))
    bot.clock.advance(600)
    held.release()
    await wecom.expect("ana", "Read.")
    assert saved(bot) == [b"the plan"] and len(wecom.downloads) == 1


@pytest.mark.parametrize(("away", "outcome"), [(60, "plan.txt"), (600, "links last five minutes")])
async def test_after_a_restart_a_file_is_fetched_while_its_url_lasts(bot, wecom, away, outcome):
    await wecom.say("ana", **wecom.media("file", "plan.txt", b"the plan"))
    await until(lambda: bot.sql("SELECT 1 FROM inbox"))
    await bot.kill()
    bot.clock.advance(away)
    await bot.start()
    await wecom.expect("ana", "Noted.")
    assert outcome in bot.model.last.prompt and saved(bot) == [b"the plan"] * (away < 300)


async def test_only_files_from_people_who_are_let_in_are_downloaded(bot, wecom, ask):
    await wecom.say("eve", **wecom.media("file", "a.txt", b"a stranger's"))
    await wecom.say("ana", "Read this", group="elsewhere", quote=wecom.media("file", "b.txt", b"an outside group's"))
    await wecom.expect("eve", "This bot is private")
    await ask("Read this", "eve", group="team", quote=wecom.media("file", "c.txt", b"the team's"))
    assert saved(bot) == [b"the team's"] and len(wecom.downloads) == 1


async def test_a_download_is_tried_again(bot, wecom, ask):
    wecom.fail("download", 503)
    await ask(**wecom.media("video", "clip.mp4", b"frames"))
    assert saved(bot) == [b"frames"]


@pytest.mark.parametrize(
    ("size", "damage", "why"),
    [
        (10, {"aeskey": "c2hvcnQ"}, "cannot be decrypted"),
        (10, {"aeskey": "密钥"}, "cannot be decrypted"),
        (10, {"aeskey": None}, "cannot be decrypted"),
        (10, {"url": None}, "did not hand the file over"),
        (21 << 20, {}, "at most 20 MB"),
    ],
)
async def test_a_file_that_cannot_be_had_is_explained(bot, wecom, ask, size, damage, why):
    await ask(msgtype="file", file=wecom.media("file", "plan.txt", bytes(size))["file"] | damage)
    assert why in bot.model.last.prompt and not saved(bot)


async def test_odd_messages_are_still_answered(bot, ask):
    await ask(msgtype="location", location={"lat": 1})
    assert "type location whose content cannot be read" in bot.model.last.last
    await ask(msgtype="text", text=None, mixed=7, quote="what")
    assert "cannot be read" in bot.model.last.last
    await ask("half \ud83d", msgid=None, chattype=None)
    assert "half \ufffd" in bot.model.last.last
    await ask("/whoami", msgid=2**64 - 2)
    assert f"wecom:{2**64 - 1}" in await ask("/whoami", 2**64 - 1, group="team", msgid=2**64 - 1)


async def test_a_message_with_unescaped_control_characters_is_read(bot, wecom):
    body = {"msgid": "raw", "from": {"userid": "ana"}, "msgtype": "text", "text": {"content": "pasted_text"}}
    frame = json.dumps({"cmd": "aibot_msg_callback", "body": body})
    await wecom.push(frame.replace("pasted_text", "pasted\x0btext"))
    await until(lambda: bot.model.requests)
    assert "pasted\x0btext" in bot.model.last.last


async def test_frames_that_mean_nothing_are_skipped(bot, wecom, ask):
    callback, event = {"cmd": "aibot_msg_callback"}, {"event": {"eventtype": "enter_chat"}}
    for frame in "", "{", "[]", "[" * 100_000, {}, {"cmd": 3, "headers": 4}, {"errcode": "x"}, callback:
        await wecom.push(frame)
    await wecom.push({"cmd": "aibot_event_callback", "body": event})
    await wecom.say("ana", "no sender", **{"from": {}})
    await wecom.say("ana", "no group", chattype="group")
    assert await ask("Hello") == "Noted."
    assert len(bot.model.requests) == 1 and wecom.commands.count("aibot_subscribe") == 1


async def test_messages_flow_again_after_an_oversized_frame(bot, wecom, ask):
    await wecom.say("ana", "x" * (1 << 20))
    await bot.clock.run_until(lambda: wecom.commands.count("aibot_subscribe") == 2)
    assert await ask("Hello") == "Noted."
