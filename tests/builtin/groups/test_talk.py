"""Overheard talk and edits, on any platform."""

import random

import pytest

from bot.core.adapter import Unreachable
from bot.core.chat import Attachment, Input, Outgoing
from bot.kit.text import format_key
from bot.runtime.overheard import MAX_SHOWN
from bot.testing import ANA, BO, GROUP, OWNER, STRANGER, Held, until


async def stored(bot):
    await bot.settled()
    return [text for (text,) in bot.sql("SELECT content FROM events WHERE type = 'external_input' ORDER BY key")]


async def edit(person, original, text):
    await person.send(text, edited=True, message_id=original.message_id, time=original.time)


async def test_talk_is_labelled_and_recalled_but_not_answered(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await ana.send("We sail on Friday", addressed=False)
    await bot.settled()
    assert not bot.model.requests and not ana.sent
    assert "Friday" in await bo.use("recall", query="sail")
    assert "from Ana (test:2, member)]\n[overheard] We sail on Friday" in bot.model.requests[0].prompt


async def test_talk_of_the_revoked_and_of_other_groups_is_not_stored(bot):
    await bot.owner.say(f"/revoke test:{BO}")
    for user, chat in (BO, GROUP), (ANA, -200), (OWNER, -200), (STRANGER, GROUP):
        await bot.person(user, chat).send(f"{user} in {chat}", addressed=False)
    assert await stored(bot) == [f"{STRANGER} in {GROUP}"]
    assert not bot.person(OWNER, -200).sent


async def test_talk_uses_none_of_a_persons_allowance(start):
    bot = await start(adapters={"test": {"rate_limit": True}})
    ana = bot.person(ANA, GROUP)
    await bot.platform.gateway.accept([ana.message(f"chat {n}", addressed=False) for n in range(40)])
    await ana.say("Well?")
    assert ana.replies == ["Noted."] and len(await stored(bot)) == 41


async def test_an_admins_choice_covers_topics_and_outlasts_erasure_and_a_move(bot):
    ana, topic = bot.person(ANA, GROUP), bot.person(BO, f"{GROUP}/7")
    assert "admins" in await ana.say("/listen off")
    assert "/listen off" in await ana.say("/status")
    bot.platform.admins.add(topic.sender.address)
    await bot.platform.gateway.accept([topic.message("/listen OFF"), topic.message("at once", addressed=False)])
    assert await stored(bot) == []
    await bot.person(BO, GROUP).say("/forget all confirm")
    await bot.platform.gateway.moved(ana.address, "test:-300")
    await bot.crash()
    ana = bot.person(ANA, -300)
    await ana.send("unheard", addressed=False)
    assert "/listen on" in await ana.say("/status")
    await bot.person(BO, -300).say("/listen on")
    await bot.person(BO, "-300/7").send("heard", addressed=False)
    assert await stored(bot) == ["heard"]
    assert bot.sql("SELECT address FROM conversations ORDER BY 1") == [("test:-300",), ("test:-300/7",)]


@pytest.mark.parametrize("words", [3, 400])
async def test_a_busy_group_keeps_a_small_context_and_its_cache(bot, words):
    people, chance = [bot.person(user, GROUP) for user in (ANA, BO)], random.Random(1)
    await people[0].say("Morning")
    talk = ["The code is periwinkle", *(f"line{n} " + "la " * chance.randint(1, words) for n in range(300))]
    await bot.platform.gateway.accept([chance.choice(people).message(text, addressed=False) for text in talk])
    assert len(await stored(bot)) == 302 and len(bot.model.requests) == 1
    [(count, size)] = bot.sql("SELECT count(*), sum(length(text)) FROM projection WHERE turn IS NULL")
    assert count <= MAX_SHOWN and size <= 32_000
    assert "periwinkle" in await people[1].use("recall", query="code")
    first, second = (seen.prompt for seen in bot.model.requests[:2])
    assert second.startswith(first) and "line299" in second and "periwinkle" not in second


async def test_what_wants_no_answer_does_not_cancel_idle_work(bot):
    ana = bot.person(ANA, GROUP)
    await ana.say("Morning")
    bot.model.script(held := Held("A thought."))
    [(here,)] = bot.sql("SELECT id FROM conversations")
    await bot.host.wake(here, Input(text="Reflect", time=bot.clock.ms, source="idle", answer="keep", idle_only=True))
    await held.reached.wait()
    await bot.host.wake(here, Input(text="A note", time=bot.clock.ms, source="feature", answer="none"))
    await ana.send("Lunch?", addressed=False)
    await ana.say("/whoami")
    held.release()
    assert (await stored(bot))[-2:] == ["A note", "Lunch?"]
    assert bot.sql("SELECT 1 FROM events WHERE content = 'A thought.'")


async def test_talk_does_not_split_an_album(bot):
    ana, photo = bot.person(ANA, GROUP), {"attachments": [Attachment(kind="sticker")], "more_coming": True}
    talk = bot.person(BO, GROUP).message("Lunch?", addressed=False)
    await bot.platform.gateway.accept([ana.message("Look", **photo), talk, ana.message("", **photo)])
    await bot.clock.run_until(lambda: ana.sent)
    assert await stored(bot) == ["Look", "", "Lunch?"] and len(ana.sent) == 1


async def test_a_topics_parked_messages_wait_for_the_group_not_for_talk(bot):
    topic, tries = bot.person(ANA, f"{GROUP}/7"), []
    await topic.say("Morning")

    async def refuse(address, part):
        tries.append(part)
        raise Unreachable("muted")

    bot.platform.on_send = refuse
    await bot.host.send(bot.sql("SELECT id FROM conversations")[0][0], Outgoing(text="Tea"))
    await until(lambda: bot.sql("SELECT 1 FROM outbox WHERE status = 'parked'"))
    await topic.send("Lunch?", addressed=False)
    await bot.settled()
    assert len(tries) == 1
    bot.platform.on_send = None
    await bot.platform.gateway.reachable(topic.group)
    await topic.expect("Tea")


async def test_only_real_edits_of_stored_messages_are_kept(bot):
    said, command = await bot.ana.send("Meet at 3"), await bot.ana.send("/whoami")
    for text in "Meet at 3", "Meet at 4", "Meet at 4":
        await edit(bot.ana, said, text)
    await edit(bot.ana, command, "/new")
    assert await stored(bot) == ["Meet at 3", "Meet at 4"] and sum("test:2" in text for text in bot.ana.replies) == 1
    await bot.ana.say("When?")
    [(key,)] = bot.sql("SELECT min(key) FROM events")
    assert f"[edit of evt_{format_key(key)}] Meet at 4" in bot.model.requests[-1].prompt


@pytest.mark.parametrize("version", ["pin 1234", "pin 5678"])
async def test_forgetting_one_version_takes_the_others(bot, version):
    said = await bot.ana.send("pin 1234")
    await edit(bot.ana, said, "pin 5678")
    await bot.settled()
    await bot.ana.say("Unrelated")
    assert "5678" in await bot.ana.say("/recall pin")
    [(key,)] = bot.sql("SELECT key FROM events WHERE content = ?", version)
    await bot.ana.say(f"/forget {format_key(key)}")
    await edit(bot.ana, said, "pin 9999")
    assert await stored(bot) == ["Unrelated"]
    assert "Nothing found" in await bot.ana.say("/recall pin")
