"""Keys that come late or never, and the device through restarts, backups and restores."""

import asyncio
import shutil

import pytest

from bot.cli.restoring import restore
from bot.store import backup
from tests.support.matrix import Person


async def say_without_key(person, room, text):
    """Send a message under a new key, and return the request that would hand that key over."""
    olm = person.client.olm
    olm.create_outbound_group_session(room)
    [(_, key)] = olm.share_group_session_parallel(room, list(person.client.rooms[room].users), True)
    olm.outbound_group_sessions[room].shared = True
    await person.say(room, text)
    return "PUT", f"sendToDevice/m.room.encrypted/{olm.outbound_group_sessions[room].id.encode().hex()}", key


async def test_a_message_waits_for_its_key_and_its_sender_hears_if_none_comes(stage):
    ana, bot, model = stage.ana, stage.bot, stage.model
    room = await stage.room(ana, encrypted=True)
    await stage.ask(ana, room, "Hello", "Noted.")

    handing_over = await say_without_key(ana, room, "first, with a late key")
    ana.client.invalidate_outbound_session(room)
    last = await ana.say(room, "and after it")
    await stage.wait(lambda: last in stage.relay.confirmed)
    await bot.crash()
    rubbish = {"algorithm": "m.olm.v1.curve25519-aes-sha2", "sender_key": "?", "ciphertext": 5}
    await ana.request("PUT", "sendToDevice/m.room.encrypted/rubbish", {"messages": {stage.me: {"*": rubbish}}})
    await ana.request(*handing_over)
    await stage.wait(lambda: "and after it" in model.last.prompt)
    assert 0 < model.last.prompt.find("late key") < model.last.prompt.rfind("and after it")

    await say_without_key(ana, room, "never readable")
    last = await ana.say(room, "nor this")
    await stage.wait(lambda: last in stage.relay.confirmed)  # so that both have waited equally long
    await stage.expect(ana, room, "could not decrypt", step=5)
    ana.client.invalidate_outbound_session(room)
    await stage.ask(ana, room, "Now?", "Noted.")
    assert sum("could not decrypt" in text for text in stage.texts(ana, room)) == 1

    async with Person(stage.synapse, ana.id) as phone:  # a new device of hers can write, and read the answer
        await stage.ask(phone, room, "From my phone", "Noted.")


@pytest.mark.parametrize("is_lost", [False, True], ids=["over the database", "after losing it"])
async def test_the_device_outlasts_a_restore_and_nothing_is_answered_again(stage, tmp_path, is_lost):
    ana, bo, bot, model = stage.ana, stage.bo, stage.bot, stage.model
    model.script(*(f"Answer {number}." for number in range(1, 7)))
    room = await stage.room(ana, encrypted=True)
    await stage.ask(ana, room, "Before the backup", "Answer 1.")
    await stage.settled()
    config, devices = bot.host.config, stage.synapse.devices(stage.me)
    backup.copy(bot.database, copy := tmp_path / "copy.db")

    await bot.restart()  # which makes it send a new key, and so moves its session with Ana on
    await stage.ask(ana, room, "After the backup", "Answer 2.")
    await bot.stop()
    await ana.say(room, "While it was down")
    if is_lost:
        shutil.rmtree(config.data_dir)
    await asyncio.to_thread(restore, config, copy)
    await bot.start()

    await stage.expect(ana, room, "Answer 3.")
    assert "While it was down" in model.last.last and "Before the backup" in model.last.prompt
    ana.client.invalidate_outbound_session(room)
    await stage.ask(ana, room, "Under a new key", "Answer 4.")
    await stage.ask(bo, await stage.room(bo, encrypted=True), "From somebody new", "Answer 5.")
    assert stage.texts(ana, room) == [f"Answer {number}." for number in range(1, 5)]
    assert stage.synapse.devices(stage.me) == devices and len(devices) == 1
    assert not any(path.stat().st_mode & 0o077 for path in (config.data_dir, bot.database, copy))


async def test_the_bot_can_be_reached_after_its_one_time_keys_ran_out(stage):
    ana, [device] = stage.ana, await stage.wait(lambda: stage.relay.position and stage.synapse.devices(stage.me))
    room = await stage.room(ana, encrypted=True)
    await stage.bot.stop()
    wanted = {"one_time_keys": {stage.me: {device: "signed_curve25519"}}}
    while "fallback" not in str(await ana.request("POST", "keys/claim", wanted)):
        pass
    await ana.say(room, "Hello")
    await stage.bot.start()
    await stage.expect(ana, room, "Noted.")
    await stage.wait(lambda: sum("keys/upload" in path for _, path, *_ in stage.relay.requests) == 2)
    assert "fallback" not in str(await ana.request("POST", "keys/claim", wanted))
