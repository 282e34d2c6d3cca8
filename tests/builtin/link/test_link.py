import re

import pytest

from bot.core.adapter import Unreachable
from bot.testing import ANA, GROUP, call, until
from tests.support.wechat import ADDRESS

DAY = 86_400


async def code_from(person):
    return re.search(r"/link \S+", await person.say("/link"))[0]


async def link(wechat, person):
    [reply] = await wechat.ask(await code_from(person))
    assert f"now linked with {person.address}" in reply


async def remember_on_wechat(wechat, name, text):
    wechat.model.script(call("memory", action="remember", name=name, text=text), "Done.")
    await wechat.ask(text)


async def test_linked_chats_share_profile_and_zone_but_not_role_or_history(wechat):
    await wechat.owner.use("memory", action="remember", name="diet", text="Eats no meat")
    await wechat.owner.say("The vault is behind the painting")
    await remember_on_wechat(wechat, "diet", "Allergic to nuts")
    await wechat.ask("/timezone Asia/Shanghai")
    await link(wechat, wechat.owner)
    await wechat.owner.expect(f"now linked with {ADDRESS}")

    await wechat.owner.say("Dinner?")
    assert "Allergic to nuts" in wechat.model.last.prompt
    await wechat.ask("Dinner?")
    assert "Eats no meat" in wechat.model.last.prompt and "vault" not in wechat.model.last.prompt
    assert "Shanghai" in await wechat.owner.say("/timezone")
    assert "Role: member" in (await wechat.ask("/whoami"))[0]
    assert "nuts" not in await wechat.bo.say("/memory")


async def test_unlinking_leaves_each_chat_what_was_learned_in_it(wechat):
    await link(wechat, wechat.ana)
    await wechat.ana.use("memory", action="remember", name="diet", text="Eats no meat")
    await remember_on_wechat(wechat, "pet", "Has a cat")
    await wechat.ana.say("/timezone Europe/Berlin")
    assert "no longer linked" in (await wechat.ask("/unlink"))[0]
    await wechat.ana.expect("no longer linked")
    here, [there] = await wechat.ana.say("/memory"), await wechat.ask("/memory")
    assert ["meat" in here, "a cat" in here, "meat" in there, "a cat" in there] == [True, False, False, True]
    await wechat.ana.say("/timezone Asia/Tokyo")
    assert "Berlin" in (await wechat.ask("/timezone"))[0]
    assert "not linked" in await wechat.ana.say("/unlink")


async def test_a_code_is_private_short_lived_and_good_once(wechat):
    assert "Only private chats" in await wechat.person(ANA, GROUP).say("/link")
    code = await code_from(wechat.ana)
    assert "another platform" in await wechat.bo.say(code)
    wechat.clock.advance(601)
    assert "expired" in (await wechat.ask(code))[0]

    code = await code_from(wechat.ana)
    await wechat.crash()
    assert "now linked" in (await wechat.ask(code.replace("-", "　").replace("1", "１")))[0]
    await wechat.ask("/unlink")
    assert "used" in (await wechat.ask(code))[0]


async def test_a_code_that_a_group_has_seen_is_void(wechat):
    code = await code_from(wechat.ana)
    assert "Only private chats" in await wechat.person(ANA, GROUP).say(code)
    assert "wrong, used or expired" in (await wechat.ask(code))[0]


async def test_guesses_are_limited_even_across_a_restart(wechat):
    code = await code_from(wechat.ana)
    for guess in range(5):
        assert "wrong" in (await wechat.ask(f"/link {guess}"))[0]
    await wechat.restart()
    assert "Too many" in (await wechat.ask(code))[0]
    wechat.clock.advance(3601)
    await link(wechat, wechat.ana)


async def test_a_reminder_that_wechat_refuses_goes_to_the_linked_chat_once(wechat):
    await link(wechat, wechat.ana)
    assert "24 hours" not in (await wechat.ask("/remind 3d pay the rent"))[0]
    wechat.clock.advance(3 * DAY)
    ping = await wechat.ana.expect("pay the rent")
    assert "could not reach you on wechat" in ping.text and not ping.buttons
    await wechat.settled()
    await wechat.crash()
    await wechat.ana.say("What was that?")
    assert "pay the rent" in wechat.model.last.prompt
    assert await wechat.ask("Back") == ["Noted."]
    assert sum("pay the rent" in reply for reply in wechat.ana.replies) == 1


async def test_when_both_chats_refuse_nothing_bounces_or_is_lost(wechat):
    async def blocked(address, part):
        raise Unreachable("blocked")

    await link(wechat, wechat.ana)
    wechat.clock.advance(2 * DAY)
    wechat.platform.on_send = blocked
    await wechat.post("first")
    await wechat.post("second")
    wechat.platform.on_send = None
    assert "second" in (await wechat.ask("Back"))[0]
    await wechat.ana.say("Back")
    await until(lambda: sum("first" in reply for reply in wechat.ana.replies) == 1)


async def test_nothing_goes_to_a_chat_that_has_been_shut_out(wechat):
    await link(wechat, wechat.ana)
    await wechat.owner.say(f"/revoke {wechat.ana.address}")
    assert "24 hours" in (await wechat.ask("/remind 3d rent"))[0]
    wechat.clock.advance(2 * DAY)
    await wechat.post("secret")
    assert not any("secret" in reply for reply in wechat.ana.replies)


async def test_an_owner_whose_wechat_login_expires_is_told_in_the_linked_chat(wechat):
    await wechat.restart(access={"owners": [ADDRESS]})
    await link(wechat, wechat.ana)
    wechat.ilink.expire(wechat.phone)
    assert "cardloop login wechat" in (await wechat.ana.expect("has expired")).text


@pytest.mark.parametrize("zone_chosen_in", ["the chat with the code", "the other chat"])
async def test_linking_moves_repeating_reminders_to_the_shared_zone(wechat, zone_chosen_in):
    async def on_wechat(text):
        return (await wechat.ask(text))[0]

    chooser, follower = wechat.ana.say, on_wechat
    if zone_chosen_in == "the other chat":
        chooser, follower = follower, chooser
    await chooser("/timezone Tokyo")
    await chooser("/remind every day 8:00 tea")
    await follower("/remind every day 9:00 cake")
    [reply] = await wechat.ask(await code_from(wechat.ana))
    assert "Asia/Tokyo" in reply and "keep their time of day" in reply
    assert "08:00 (Asia/Tokyo)" in await chooser("/reminders")
    assert "09:00 (Asia/Tokyo)" in await follower("/reminders")


async def test_a_forwarded_message_is_erased_with_the_chat_that_it_came_from(wechat):
    await link(wechat, wechat.ana)
    wechat.clock.advance(2 * DAY)
    await wechat.post("The code is 4711")
    await wechat.ana.expect("4711")
    await wechat.settled()
    await wechat.ask("/forget all confirm")
    await wechat.ana.say("What was the code?")
    assert "4711" not in wechat.model.last.prompt
