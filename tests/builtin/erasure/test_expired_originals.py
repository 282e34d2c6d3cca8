"""/forget in a group reaches the copies in private chats, whatever has expired since they were made."""

import shutil

import pytest

from bot import EventType
from bot.store import backup
from bot.testing import ANA, BO, GROUP, OWNER, call, until
from tests.support.disk import files_with

DAY = 86_400
PLAN = "The launch is on Saturday after the regatta, if the weather holds until then.\nWe leave from Tarnby pier"
RETOLD = "They meet at Tarnby."
ASK_GROUPS = call("recall", query="launch", groups=True)
OWN = "My own launch is a rocket"


def contents(bot):
    return [content for (content,) in bot.sql("SELECT content FROM events ORDER BY key")]


def key_of(bot, text):
    return bot.sql("SELECT min(key) FROM events WHERE instr(content, ?)", text)[0][0]


async def overhear(person, text):
    message = await person.send(text, addressed=False)
    await person.scenario.settled()
    return message


async def expire(bot, days=5, **type_ttl):
    """Sweep once, by age or else for these types alone."""
    lifecycle = {"type_ttl": type_ttl} if type_ttl else {"global_ttl_days": days}
    await bot.restart(agents={"main": {"memory": {"lifecycle": lifecycle}}})
    limits = type_ttl or dict.fromkeys(EventType, days)
    query = "SELECT 1 FROM events WHERE type = ? AND time < ?"
    now = bot.clock.now_ms()
    await until(lambda: not any(bot.sql(query, str(kind), now - age * DAY * 1000) for kind, age in limits.items()))
    await until(lambda: not bot.sql("SELECT 1 FROM erasures WHERE expired"))


async def recall_in_private(bot):
    """Ten days on, Ana asks in private, and the model tells her twice."""
    bot.clock.advance(10 * DAY)
    await overhear(bot.person(ANA, GROUP), "Morning")
    await bot.ana.say(OWN)
    bot.model.script(ASK_GROUPS, RETOLD, "As I said, at Tarnby.", "Hello, Ana.")
    await bot.ana.say("What did they say?")
    assert "Tarnby pier" in bot.model.last.results[0]
    for text in "Once more?", "Hello":
        await bot.ana.say(text)


async def fold_into_cards(bot, person):
    for number in range(8):
        await person.say(f"More {number} " * 50)
    await person.say("/compact")


async def forget(bot, how, key, message=None):
    if how == "deleted":
        await bot.platform.gateway.accept([message.model_copy(update={"id": "gone", "text": "", "deleted": True})])
        await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM inbox"), step=0.25)
    elif how == "all":
        assert "Erased" in await bot.person(OWNER, GROUP).say("/forget all confirm")
    else:
        assert "Erased" in await bot.person(BO, GROUP).say(f"/forget {key:x}")


@pytest.mark.parametrize("how", ["key", "all", "deleted"])
@pytest.mark.parametrize("said", ["overheard", "on a card", "by the bot", "in an edit"])
async def test_the_copies_of_an_expired_message_are_erased(bot, how, said):
    bo = bot.person(BO, GROUP)
    if said == "overheard":
        message = await overhear(bo, PLAN)
    else:
        bot.model.script(PLAN if said == "by the bot" else "Fine.")
        message = await bo.send(PLAN if said == "on a card" else "So where is it?")
        await bot.settled()
    key = key_of(bot, message.text)
    if said == "in an edit":
        bot.model.script("Fine.")
        await bot.platform.gateway.accept([message.model_copy(update={"id": "edit", "text": PLAN, "edited": True})])
        await bot.settled()
    if said in ("on a card", "in an edit"):
        await fold_into_cards(bot, bot.person(OWNER, GROUP))
    await recall_in_private(bot)
    await expire(bot)
    assert PLAN not in contents(bot) and RETOLD in contents(bot)

    await forget(bot, how, key, message)
    assert not files_with(bot, "arnby") and not files_with(bot, "weather holds")
    assert {OWN, "What did they say?", "Hello, Ana."} <= set(contents(bot))
    assert not bot.sql("SELECT 1 FROM outlines WHERE key = ?1 UNION SELECT 1 FROM excerpts WHERE source = ?1", key)


@pytest.mark.parametrize("how", ["key", "all"])
@pytest.mark.parametrize("original", ["stored", "expired"])
@pytest.mark.parametrize("left", ["the answers", "cards and a digest"])
async def test_a_retelling_is_erased_after_the_copy_has_expired(bot, how, original, left):
    await overhear(bot.person(BO, GROUP), PLAN)
    key = key_of(bot, PLAN)
    await recall_in_private(bot)
    types = ["action_command", "thinking_plan", *["external_input"] * (original == "expired")]
    if left != "the answers":
        await fold_into_cards(bot, bot.ana)
        digest = "Ana likes rockets. The crew meets at Tarnby."
        bot.sql("UPDATE archives SET state = json_set(state, '$.digest', ?)", digest)
        types.append("agent_output")
    bot.clock.advance(10 * DAY)
    await expire(bot, **dict.fromkeys(types, 5))
    assert files_with(bot, RETOLD)

    await forget(bot, how, key)
    assert not files_with(bot, "arnby") and files_with(bot, "Hello, Ana.")
    assert left == "the answers" or files_with(bot, "Ana likes rockets.")


async def test_an_answer_in_the_same_chat_is_erased_after_its_lookup_has_expired(bot):
    await bot.ana.say("We keep the key under the begonia by the porch")
    await bot.ana.say("/new")
    bot.model.script(call("recall", query="porch"), "Try the begonia.")
    await bot.ana.say("Go")
    bot.clock.advance(10 * DAY)
    await expire(bot, action_command=5)
    await bot.ana.say(f"/forget {key_of(bot, 'begonia'):x}")
    assert not files_with(bot, "begonia")


async def test_only_its_author_or_an_admin_can_erase_it_and_only_in_its_chat(bot):
    await overhear(bot.person(BO, GROUP), PLAN)
    key = key_of(bot, PLAN)
    await recall_in_private(bot)
    await expire(bot)
    assert "someone else's" in await bot.person(ANA, GROUP).say(f"/forget {key:x}")
    assert "Nothing here has that key" in await bot.ana.say(f"/forget {key:x}")
    assert RETOLD in contents(bot)


async def test_its_words_are_still_known_after_others_were_cut_out_of_the_copy(bot):
    await overhear(bot.person(ANA, GROUP), "Morning")
    await overhear(bot.person(BO, GROUP), PLAN)
    key = key_of(bot, PLAN)
    bot.clock.advance(10 * DAY)
    await bot.ana.say(OWN + ", launch launch launch, and a very tall one with three stages and a parachute")
    bot.model.script(ASK_GROUPS, "I have read it.", "It is at Tarnby.")
    await bot.ana.say("What did they say?")
    assert (result := bot.model.last.results[0]).index(OWN) < result.index("Tarnby")
    await bot.ana.say("Where?")
    await expire(bot)
    await bot.ana.say(f"/forget {key_of(bot, OWN):x}")
    bot.clock.advance(60)
    await forget(bot, "key", key)
    assert not files_with(bot, "arnby")


async def test_a_backup_from_before_the_expiry_keeps_the_way_to_the_copies(bot):
    await overhear(bot.person(BO, GROUP), PLAN)
    await recall_in_private(bot)
    (folder := bot.database.parent / backup.FOLDER).mkdir(exist_ok=True)
    bot.sql("VACUUM INTO ?", str(folder / "old.db"))
    await expire(bot)
    await bot.stop()
    for file in bot.database.parent.glob(f"{bot.database.name}*"):
        file.unlink()
    shutil.move(folder / "old.db", bot.database)
    await bot.start()
    assert PLAN not in contents(bot) and RETOLD in contents(bot)
    await forget(bot, "all", None)
    assert not files_with(bot, "arnby")


async def test_nothing_is_kept_of_events_whose_copies_have_expired_too(bot):
    await bot.ana.say(PLAN)
    bot.clock.advance(DAY)
    await bot.ana.say("Unrelated")
    await bot.ana.say("/new")
    bot.clock.advance(10 * DAY)
    await bot.ana.use("recall", query="regatta")
    await expire(bot)
    assert bot.sql("SELECT 1 FROM excerpts") and len(bot.sql("SELECT DISTINCT turn FROM outlines")) == 1
    bot.clock.advance(10 * DAY)
    await expire(bot)
    assert not any(bot.sql(f"SELECT 1 FROM {table}") for table in ("outlines", "excerpts", "sources", "departures"))


@pytest.mark.parametrize("how", ["key", "all"])
async def test_the_cards_of_her_own_words_and_of_earlier_answers_stay_in_a_private_chat(bot, how):
    await overhear(bot.person(BO, GROUP), PLAN)
    key = key_of(bot, PLAN)
    await overhear(bot.person(ANA, GROUP), "Morning")
    own = ["My dentist is Doctor Okafor", "Doctor Okafor it is.", "When do I see Doctor Okafor?"]
    bot.model.script(own[1], ASK_GROUPS, f"{RETOLD} Mind Doctor Okafor.", "Before the trip to Tarnby.")
    for text in own[0], "What did they say?", own[2]:
        await bot.ana.say(text)
    await fold_into_cards(bot, bot.ana)
    bot.clock.advance(10 * DAY)
    await expire(bot)
    await forget(bot, how, key)
    assert not files_with(bot, "arnby")
    assert [text for text in own if not files_with(bot, text)] == []
