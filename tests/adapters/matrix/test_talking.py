"""What people can do with the bot on Synapse, in plain and encrypted rooms."""

import io
import json

from PIL import Image

from bot import File, Outgoing
from bot.kit.stream import TextDelta
from bot.testing import Held, call
from bot.testing.contract import Errands


async def test_a_private_chat(stage, encrypted):
    ana, bot, model = stage.ana, stage.bot, stage.model
    room = await stage.room(ana, encrypted=encrypted, is_direct=True)

    model.script("**Tea** for <b>two</b>, @room ![x](http://x.test/p)")
    answer = await stage.ask(ana, room, "!important: what shall we drink?", "Tea")
    assert answer.content["formatted_body"].startswith("<p><strong>Tea</strong> for &lt;b&gt;two")
    assert "<img" not in answer.content["formatted_body"] and answer.content["m.mentions"] == {"user_ids": []}
    assert ana.address in (await stage.ask(ana, room, "!whoami", "owner")).text
    await stage.ask(ana, room, "Why that?", "Noted.", reply_to=answer.id)
    assert "**Tea** for" in model.last.last

    in_thread = await stage.ask(ana, room, "An aside", "Noted.", thread=answer.id)
    assert in_thread.relation["event_id"] == answer.id and "what shall we drink" not in model.last.prompt

    model.script("Monday it is.", "Tuesday it is.")
    said = await ana.say(room, "My PIN is 48151623. Book Monday")
    await stage.expect(ana, room, "Monday it is.")
    await ana.edit(room, said, "My PIN is 48151623. Book Tuesday")
    await stage.expect(ana, room, "Tuesday it is.")
    await stage.settled()
    shown = stage.texts(ana, room)
    await ana.client.room_redact(room, said)
    await stage.wait(lambda: not bot.sql("SELECT 1 FROM events WHERE content LIKE '%48151623%'"))
    await stage.settled()
    assert b"48151623" not in bot.database.read_bytes() and stage.texts(ana, room) == shown

    for key, deployed in ("❌", []), ("👍🏽", ["prod"]):
        model.script(call("deploy", target="prod"), f"Over {key}")
        question = await stage.ask(ana, room, "Deploy", "👍 Approve: !approve")
        await ana.react(room, question.id, "🎉")
        await ana.react(room, question.id, key)
        await stage.expect(ana, room, f"Over {key}")
        await stage.wait(lambda question=question: question.earlier)
        assert bot.host.feature(Errands).deployed == deployed and "!approve" not in question.text
    assert ((stage.me, "👍") in ana.reactions) != encrypted

    model.script(call("remind", text="water the fern", when="in 1 hour"), "Set.")
    await stage.ask(ana, room, "Remind me in 1 hour to water the fern", "Set.")
    await bot.restart()
    bot.clock.advance(3601)
    reminder = await stage.expect(ana, room, "💤", step=0.5)
    await ana.react(room, reminder.id, "✅")
    await stage.wait(lambda: reminder.earlier)

    Image.new("RGB", (30, 20)).save(picture := io.BytesIO(), "PNG")
    await ana.upload(room, "What is this?", picture.getvalue(), "m.image", filename="cat.png")
    await stage.wait(lambda: "image_url" in str(model.last.messages) and "What is this?" in model.last.prompt)
    await ana.upload(room, "note.ogg", b"OggS-in", "m.audio", **{"org.matrix.msc3245.voice": {}})
    await stage.wait(lambda: ("note.ogg", b"OggS-in") in bot.host.feature(Errands).received, step=0.5)
    assert bot.sql("SELECT 1 FROM events WHERE json_extract(details, '$.attachments[0].kind') = 'voice'")
    for name, data in ("chart.png", picture.getvalue()), ("memo.ogg", b"OggS-out"), ("big.bin", bytes(2 << 20)):
        await stage.post(ana.address, Outgoing(text="", file=File(name=name, data=data)))
    await stage.expect(ana, room, "I could not send big.bin")
    chart, memo = (each for each in ana.shown(room, stage.me) if each.file)
    assert (chart.content["msgtype"], chart.content["info"]["w"], chart.file) == ("m.image", 30, picture.getvalue())
    assert memo.file == b"OggS-out" and "org.matrix.msc3245.voice" in memo.content

    wire = b"\n".join(path.encode() + body for _, path, body, _ in stage.relay.requests)
    assert [word in wire for word in (b"Tuesday", b"OggS-out", b"chart.png", b"fern")] == [not encrypted] * 4
    kinds = {event["type"] for event in await ana.on_the_server(room, stage.me)}
    assert kinds == ({"m.room.encrypted"} if encrypted else {"m.room.message", "m.reaction"})


async def test_a_room_with_threads(stage, encrypted):
    ana, bo, cy, bot, model = stage.ana, stage.bo, await stage.person("cy"), stage.bot, stage.model
    room = await stage.room(bo, ana, cy, encrypted=encrypted, name="Crew")
    adapter, group = bot.host.adapter("matrix"), f"matrix:{room}"

    talk = await cy.say(room, "The boat leaves at nine")
    await ana.edit(room, talk, "The boat is cancelled")  # not hers to edit
    await cy.send(room, {"msgtype": "m.notice", "body": f"{stage.me}: I am another bot"})
    await cy.send_raw(
        room, "m.room.message", {"msgtype": "m.file", "body": "x", "url": 5, "m.relates_to": [], "info": 1}
    )
    await cy.say(room, "Bots are fun, and bot is a word")
    asked = await cy.say(room, "Bot: when do we leave?", to=stage.me)
    answer = await stage.expect(cy, room, "Noted.")
    assert len(model.requests) == 1 and answer.relation == {"m.in_reply_to": {"event_id": asked}}
    assert "leaves at nine" in model.last.prompt and "Bot:" not in model.last.last and "Cy" in model.last.last
    assert "cancelled" not in model.last.prompt and "another bot" not in model.last.prompt
    await stage.ask(cy, room, "Are you sure?", "Noted.", reply_to=answer.id)

    root = await cy.say(room, "Packing list")
    in_thread = await stage.ask(cy, room, f"{stage.me} add the zither", "Noted.", thread=root)
    assert in_thread.relation["event_id"] == root and in_thread.relation["rel_type"] == "m.thread"
    assert "Packing list" in model.last.last and "leaves at nine" not in model.last.prompt
    await bo.client.room_redact(room, in_thread.relation["m.in_reply_to"]["event_id"])  # as a moderator
    await stage.wait(lambda: not bot.sql("SELECT 1 FROM events WHERE content LIKE '%zither%'"))

    await stage.ask(cy, room, "!listen off", "Only this group's admins")
    await stage.ask(bo, room, "!listen off", "I store only")  # he created the room, and so is in no list of levels
    levels = await bo.request("GET", where := f"rooms/{room}/state/m.room.power_levels/")
    await bo.request("PUT", where, levels | {"users": {cy.id: 50}})
    await stage.ask(cy, room, "!listen on", "I store the talk")

    assert await adapter.is_member(group, cy.address)
    await cy.client.room_leave(room)
    assert not await adapter.is_member(group, cy.address) and await adapter.is_member(group, ana.address)
    await bo.look()
    await stage.ask(bo, room, "Is Cy gone?", "Noted.", to=stage.me)
    if encrypted:  # she must not have the key of what is said after she left
        *earlier, last = (event["content"].get("session_id") for event in await bo.on_the_server(room, stage.me))
        assert last not in earlier

    upgraded = (await bo.request("POST", f"rooms/{room}/upgrade", {"new_version": "12"}))["replacement_room"]
    await bo.client.room_invite(upgraded, stage.me)
    await stage.wait(lambda: stage.is_in(upgraded, bo), bo)
    await stage.ask(bo, upgraded, "Still with us?", "Noted.", to=stage.me)
    assert "leaves at nine" in model.last.prompt
    await bo.client.room_kick(upgraded, stage.me)
    assert not await adapter.is_member(f"matrix:{upgraded}", bo.address)


async def test_a_slow_answer_is_streamed_into_one_message_even_across_a_crash(stage):
    ana, bot, model = stage.ana, stage.bot, stage.model
    room = await stage.room(ana, encrypted=True)

    async def stream(text):
        chat = await bot.host.store.read(lambda tx: tx.find_conversation(ana.address))
        bot.host.adapter("matrix").observe(chat, TextDelta(text))

    model.script(held := Held(), "Once upon a time, the end.")
    await ana.say(room, "Tell a story")
    await stage.wait(lambda: held.reached.is_set() and ana.client.rooms[room].typing_users == [stage.me])
    await stream("Once upon half-a-secr")
    draft = await stage.expect(ana, room, "Once upon …", step=1)
    for _ in range(50):
        await stream(" a time")
    await stage.wait(lambda: draft.earlier, step=1)
    await bot.crash()
    await stage.expect(ana, room, "the end.")
    await stage.settled()
    assert stage.texts(ana, room) == [draft.text] and len(draft.earlier) <= 3
    await stage.ask(ana, room, "Say more", "Noted.", reply_to=draft.id)
    assert "the end." in model.last.last

    model.script(held := Held())
    await ana.say(room, "Another")
    await stage.wait(held.reached.is_set)
    await stream("In a hole ")
    draft = await stage.expect(ana, room, "In a hole", step=1)
    await stage.ask(ana, room, "!stop", "Stopped.")
    await stage.wait(lambda: draft.id not in ana.messages and not ana.client.rooms[room].typing_users)
    assert "In a hole" not in json.dumps(bot.sql("SELECT * FROM state"))
