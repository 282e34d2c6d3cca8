"""Groups from end to end, through the real adapter."""

from zoneinfo import ZoneInfo

import pytest

from bot.builtin.transfer.importing import import_history
from bot.builtin.transfer.records import Times
from bot.builtin.transfer.telegram import from_message
from bot.testing import ANA, BO, GROUP, OWNER, STRANGER, Held
from tests.support.telegram import BOT, chat_of


async def test_mentions_replies_and_commands_are_answered_in_their_topic(live):
    telegram, where = live.telegram, {"chat": GROUP, "topic": 7}
    telegram.edit(GROUP, telegram.say(BO, "We sail on Friday", **where), "We sail on Sunday")
    telegram.say(BO, "/status@other_bot", **where)
    telegram.say(ANA, "@card_bot what did we decide?", **where)
    await live.caught_up()
    assert all(
        text in live.model.requests[0].prompt
        for text in ("test:3, member)]\n[overheard] We sail", "[overheard; edit", "Sunday")
    )
    telegram.say(BO, "Thanks", reply_to=telegram.sent[0].message_id, **where)
    telegram.say(ANA, "@card_bot and here?", chat=GROUP)
    await live.caught_up()
    assert sorted(sent.params.get("message_thread_id", "") for sent in telegram.sent) == ["", "7", "7"]
    assert not any("and here?" in seen.prompt and "We sail" in seen.prompt for seen in live.model.requests)


async def test_an_album_is_addressed_by_its_one_caption(live):
    mention = {"caption": "@card_bot look", "caption_entities": [{"type": "mention", "offset": 0, "length": 9}]}
    for name, caption in ("a.txt", mention), ("b.txt", {}):
        live.telegram.upload(ANA, name, b"words", chat=GROUP, media_group_id="9", **caption)
    await live.clock.run_until(lambda: live.telegram.sent)
    assert "b.txt" in live.model.requests[0].prompt and "] [overheard]" not in live.model.requests[0].last


async def test_a_mention_in_reply_to_a_picture_shows_it_to_the_model(live):
    live.telegram.files["p"] = b"\x89PNG menu"
    photo = [{"file_id": "p", "file_unique_id": "p", "width": 1, "height": 1}]
    posted = live.telegram.say(BO, chat=GROUP, photo=photo)
    live.telegram.say(ANA, "@card_bot what is this?", chat=GROUP, reply_to=posted)
    await live.caught_up()
    assert "data:image/png" in str(live.model.last.messages)


async def test_an_anonymous_admins_choice_follows_a_migration(live):
    telegram = live.telegram
    telegram.say(1087968824, "/listen@card_bot off", chat=GROUP, sender_chat=chat_of(GROUP))
    await live.caught_up()
    telegram.say(ANA, chat=GROUP, migrate_to_chat_id=-1005)
    telegram.say(STRANGER, "/status", chat=-1005)
    await telegram.expect(-1005, "/listen on")


@pytest.mark.parametrize("together", [True, False])
async def test_a_group_keeps_its_history_when_joining_the_supergroup_is_reported_before_the_move(live, together):
    telegram = live.telegram
    telegram.say(BO, "We sail on Friday", chat=GROUP)
    await live.caught_up()
    telegram.set_status(-1005, "member", by=OWNER)
    if not together:
        await live.caught_up()
    telegram.say(OWNER, chat=-1005, migrate_from_chat_id=GROUP)
    telegram.say(STRANGER, "@card_bot when?", chat=-1005)
    await live.caught_up()
    assert "We sail on Friday" in live.model.last.prompt
    assert ["/allow" in text for text in telegram.texts(-1005)] == ([False] if together else [True, False])


async def test_privacy_mode_is_explained_while_it_hides_talk(live):
    telegram = live.telegram
    telegram.admins.add((GROUP, ANA))
    telegram.set_status(GROUP, "member", by=ANA)
    for command in "/status", "/listen on":
        telegram.say(ANA, command, chat=GROUP)
    await live.caught_up()
    telegram.set_status(GROUP, "administrator", by=ANA, was="member")
    telegram.say(ANA, "/status", chat=GROUP)
    await live.caught_up()
    telegram.privacy_mode = False
    telegram.set_status(GROUP, "member", by=ANA)
    await live.caught_up()
    assert ["privacy mode" in text for text in telegram.texts(GROUP)] == [True, True, True, False, False]
    assert all("/listen off" in text for text in telegram.texts(GROUP))


async def test_privacy_mode_is_found_out_in_a_group_that_added_the_bot_long_ago(live):
    telegram = live.telegram
    telegram.fail("getChatMember", 502)
    for command in "/status", "/status", "/listen":
        telegram.say(ANA, command, chat=GROUP)
        await live.caught_up()
    assert len(telegram.called("getChatMember")) == 2
    telegram.admins.add((GROUP, BOT["id"]))
    await live.restart()
    telegram.say(ANA, "/status", chat=GROUP)
    await live.caught_up()
    assert ["privacy mode" in text for text in telegram.texts(GROUP)] == [False, True, True, False]


async def test_owners_hear_once_of_a_new_group_which_is_greeted_once_allowed(live):
    telegram = live.telegram
    for status in "member", "left", "member":
        telegram.set_status(-200, status, by=STRANGER)
    telegram.say(STRANGER, "@card_bot hello", chat=-200)
    await live.caught_up()
    [notice] = telegram.sent
    assert notice.chat_id == OWNER
    telegram.say(OWNER, notice.text.splitlines()[-1])
    await live.caught_up()
    for text in "one", "two":
        telegram.say(STRANGER, text, chat=-200)
    await live.caught_up()
    [introduction] = telegram.texts(-200)
    assert "/listen off" in introduction


async def test_an_owner_who_adds_the_bot_is_told_there_and_strangers_cannot_flood_owners(live):
    live.telegram.set_status(-200, "member", by=OWNER)
    for group in range(-320, -300):
        live.telegram.set_status(group, "member", by=STRANGER)
    await live.caught_up()
    assert "/allow" in live.telegram.texts(-200)[0] and len(live.telegram.texts(OWNER)) == 5


async def test_an_answer_waits_while_the_bot_is_out_of_the_group(live):
    telegram = live.telegram
    live.model.script(held := Held("Friday."))
    telegram.say(ANA, "@card_bot when?", chat=GROUP, topic=7)
    await held.reached.wait()
    telegram.set_status(GROUP, "left", by=ANA, was="member")
    held.release()
    await live.caught_up()
    assert live.sql("SELECT status FROM outbox") == [("parked",)] and len(telegram.called("sendMessage")) == 1
    telegram.set_status(GROUP, "member", by=ANA)
    assert (await telegram.expect(GROUP, "Friday.")).params["message_thread_id"] == "7"


async def test_a_desktop_export_adds_only_what_was_not_overheard(live):
    plain, edited = (live.telegram.say(ANA, text, chat=GROUP) for text in ("Lunch?", "At 1"))
    live.telegram.edit(GROUP, edited, "At 2")
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Cy"}
    forward = live.telegram.say(ANA, "Menu", chat=GROUP, forward_origin=origin)
    mention = live.telegram.say(ANA, "@card_bot where?", chat=GROUP)
    await live.caught_up()
    texts = {99: "Unseen", plain: "Lunch?", edited: "At 2", forward: "Menu", mention: "@card_bot where?"}
    common = {"date_unixtime": str(live.clock.ms // 1000), "from": "Ana", "from_id": f"user{ANA}"}
    export = [common | {"id": id, "text": text} for id, text in texts.items()]
    events = [from_message(message, Times(ZoneInfo("UTC")), "", "test") for message in export]
    tally = await import_history(live.host.store, f"test:{GROUP}", "en", events, lambda _: None)
    assert (tally.read, tally.new) == (5, 1)
    assert live.sql("SELECT content FROM events ORDER BY key")[-1] == ("Unseen",)
