"""Which rooms the bot enters, and who can read what it says there."""

import re

from bot import Outgoing
from bot.testing import Held, call
from tests.support.matrix import ENCRYPTION


async def test_a_stranger_is_paired_without_the_bot_entering_their_room(stage):
    ana, eve = stage.ana, await stage.person("eve")
    home = await stage.room(ana, encrypted=False, name="Assistant", is_direct=True)
    await stage.expect(ana, await stage.room(ana, encrypted=False, name="Team"), "not switched on in this group")
    theirs = await eve.create_room(stage.me, encrypted=True, is_direct=True)
    await eve.say(theirs, "Said before the bot came")

    [offered] = await stage.wait(lambda: list(eve.client.invited_rooms), eve)
    await eve.join(offered)
    [code] = re.findall(r"/allow (\w+)", (await stage.expect(eve, offered, "/allow")).text)
    assert eve.client.rooms[offered].encrypted and not stage.is_in(theirs, eve)

    await stage.ask(ana, home, f"!allow {code}", "may now use")
    await stage.wait(lambda: stage.is_in(theirs, eve), eve)
    await stage.ask(eve, theirs, "Hello", "Noted.")
    assert len(stage.model.requests) == 1 and "Said before" not in stage.model.last.prompt
    await stage.ask(eve, offered, "And here?", "Noted.")

    for room in theirs, offered:
        await eve.client.room_leave(room)
    await stage.post(eve.address, Outgoing(text="Are you there?"))
    await stage.wait(lambda: stage.bot.sql("SELECT 1 FROM outbox WHERE status = 'parked'"), eve, step=0.5)
    assert not eve.client.invited_rooms


async def test_a_third_person_makes_a_private_room_a_group(stage, encrypted):
    ana, bo, bot, model = stage.ana, stage.bo, stage.bot, stage.model
    room = await stage.room(ana, encrypted=encrypted, is_direct=True)
    model.script(call("write_file", path="diary.txt", content="lupus"), "The lupus is noted.")
    secret = await stage.ask(ana, room, "I have lupus", "lupus")
    model.script(Held(), "More on lupus.")
    await ana.say(room, "Tell me more")
    await stage.wait(lambda: len(model.requests) == 3)

    await bot.kill()
    await ana.client.room_invite(room, bo.id)
    await bo.join(room)
    await bot.start()

    [new] = await stage.wait(lambda: list(ana.client.invited_rooms), step=0.1)
    await ana.join(new)
    await stage.expect(ana, new, "More on lupus.")
    await stage.expect(ana, room, "I treat it as a group")
    await stage.ask(ana, room, "!allow", "may now use")
    model.script(call("read_file", path="diary.txt"), call("recall", query="I have"), "No idea.")
    await stage.ask(bo, room, "What is this about?", "No idea.", to=stage.me, reply_to=secret.id)
    assert "lupus" not in model.last.prompt

    await bo.client.room_leave(room)
    assert room in (await stage.ask(ana, room, "!whoami", "owner")).text
    assert [text for text in stage.texts(ana, room) if "lupus" in text] == [secret.text]
    await stage.ask(ana, new, "What do I have?", "Noted.")
    assert "I have lupus" in model.last.prompt


async def test_a_send_heeds_what_no_sync_has_told_the_bot_yet(stage):
    ana, bo, bot, relay = stage.ana, stage.bo, stage.bot, stage.relay
    room, group = await stage.room(ana, encrypted=False), await stage.room(ana, bo, encrypted=False)
    await stage.settled()
    relay.fails_syncs = True

    for each, address in (room, ana.address), (group, f"matrix:{group}"):
        await ana.request("PUT", f"rooms/{each}/state/m.room.encryption/", ENCRYPTION["content"])
        await stage.post(address, Outgoing(text="Sealed"))
        await stage.expect(ana, each, "Sealed")
    assert not any(b"Sealed" in body for _, _, body, _ in relay.requests)

    await stage.settled()
    await ana.client.room_invite(room, bo.id)
    await stage.post(ana.address, Outgoing(text="Your results"))
    await stage.wait(lambda: "is changing" in str(bot.host.delivery.stalled))
    relay.fails_syncs = False
    [new] = await stage.wait(lambda: list(ana.client.invited_rooms), step=0.5)
    await ana.join(new)
    await stage.expect(ana, new, "Your results", step=0.5)
    assert "Your results" not in stage.texts(ana, room)


async def test_only_a_real_redaction_forgets_and_two_private_rooms_are_kept_apart(stage):
    ana, bot, model = stage.ana, stage.bot, stage.model
    sealed, plain = await stage.room(ana, encrypted=True), await stage.room(ana, encrypted=False)
    edit = await ana.edit(sealed, await ana.say(sealed, "A zither"), "Two zithers")
    await stage.wait(lambda: bot.sql("SELECT 1 FROM events WHERE content LIKE '%Two zithers%'"))
    await ana.send(sealed, {"redacts": edit}, "m.room.redaction")
    await stage.settled()
    model.script(call("deploy", target="prod"))
    await stage.ask(ana, plain, "Deploy", "!approve")
    await stage.ask(ana, plain, "!deny", "Noted.")
    assert "Two zithers" in model.last.prompt
    await stage.post(ana.address, Outgoing(text="Unasked"))
    await stage.expect(ana, sealed, "Unasked")
    await ana.client.room_redact(sealed, edit)
    await stage.wait(lambda: not bot.sql("SELECT 1 FROM events WHERE content LIKE '%zither%'"))


async def test_every_part_of_an_answer_goes_to_the_private_room_that_asked(stage):
    ana = stage.ana
    sealed, plain = await stage.room(ana, encrypted=True), await stage.room(ana, encrypted=False)
    for room, other in (sealed, plain), (plain, sealed):
        stage.model.script(held := Held(f"{'Words and words. ' * 1000}\n\nThe end in {room}"))
        await ana.say(room, "Tell me a lot")
        await held.reached.wait()
        await stage.ask(ana, other, "!whoami", "owner")
        held.release()
        await stage.settled(step=0.5)
        assert len(stage.texts(ana, room)) > 1 and stage.texts(ana, room)[-1].endswith(f"The end in {room}")
