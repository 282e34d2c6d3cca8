"""The stand-up, in a whole bot. The clock starts on Monday 1 March 2027 at 12:00 UTC."""

import json

import pytest
from cardloop_standup import Standup

from bot import Blocked, ConfigError
from bot.testing import ANA, BO, GROUP, OWNER, call

QUESTION = "Stand-up, Ana: what did you do, and what is next?"


@pytest.fixture
async def bot(start):
    return await start(Standup)


async def test_a_member_is_asked_and_their_answer_is_shown(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    assert await ana.say("/standup join") == "You are in. I will first ask on Tuesday at 09:00."

    await bot.advance(hours=21)
    assert ana.replies[-1] == QUESTION

    bot.model.script(call("record_standup", text="Fixed the login, waiting for review", blocked=True), "Thanks!")
    assert "Your update is in today's stand-up." in await ana.say("I fixed the login, but nobody has reviewed it")
    assert await bo.say("/standup") == "Ana (blocked): Fixed the login, waiting for review"

    await bot.advance(days=1)
    assert await bo.say("/standup") == "No updates yet today."


async def test_the_question_comes_each_weekday_even_after_a_crash(bot):
    await bot.ana.say("/standup join")
    await bot.ana.say("/standup join")
    await bot.crash()
    await bot.advance(days=7)
    assert bot.ana.replies.count(QUESTION) == 5


async def test_the_settings_and_the_persons_zone_say_when(start):
    bot = await start(Standup, features={"standup": {"hour": 10, "days": "Wed"}})
    await bot.ana.say("/timezone Asia/Shanghai")
    assert "Wednesday at 10:00" in await bot.ana.say("/standup join")
    await bot.advance(hours=37, minutes=59)
    assert QUESTION not in bot.ana.replies
    await bot.advance(minutes=1)
    assert bot.ana.replies[-1] == QUESTION


async def test_a_wrong_setting_is_named(start):
    with pytest.raises(ConfigError, match=r"features\.standup\.hour"):
        await start(Standup, features={"standup": {"hour": 25}})


async def test_nobody_is_asked_who_has_answered_or_left(bot):
    await bot.ana.say("/standup join")
    await bot.advance(hours=20)
    await bot.ana.use("record_standup", text="Up early")
    await bot.advance(hours=2)
    await bot.ana.say("/standup leave")
    await bot.advance(days=2)
    assert QUESTION not in bot.ana.replies


async def test_a_question_from_an_earlier_day_is_dropped(bot):
    await bot.ana.say("/standup join")
    await bot.stop()
    await bot.advance(hours=40)
    await bot.start()
    await bot.advance(hours=4)
    assert QUESTION not in bot.ana.replies
    await bot.advance(hours=1)
    assert bot.ana.replies[-1] == QUESTION


async def test_questions_do_not_pile_up_for_someone_who_has_blocked_the_bot(bot):
    async def refuse(address, message):
        raise Blocked("Ana has blocked the bot.")

    await bot.ana.say("/standup join")
    bot.platform.on_send = refuse
    await bot.advance(days=3)
    bot.platform.on_send = None
    await bot.ana.say("I am back")
    await bot.settled()
    assert "\n".join(bot.ana.replies).count(QUESTION) == 1


async def test_a_mistyped_command_says_what_to_write(bot):
    assert "/standup join" in await bot.ana.say("/standup jion")


async def test_revoking_stops_the_question_for_good(bot):
    await bot.ana.say("/standup join")
    await bot.bo.say("/standup join")
    assert "Stand-up questions stopped: 1." in await bot.owner.say(f"/revoke {bot.ana.address}")
    await bot.owner.say(f"/allow {bot.ana.address}")
    await bot.advance(days=1)
    assert QUESTION not in bot.ana.replies
    assert "Stand-up, Bo" in bot.bo.replies[-1]


async def test_someone_who_was_taken_out_of_the_configuration_is_not_asked(bot):
    await bot.ana.say("/standup join")
    await bot.restart(access={"allow": []})
    await bot.advance(days=1)
    assert QUESTION not in bot.ana.replies
    assert not bot.sql("SELECT * FROM jobs")


async def test_a_dashboard_reads_the_updates(bot):
    await bot.ana.use("record_standup", text="Wrote the docs")
    await bot.advance(days=1)
    assert (await bot.http.get(f"/standup/{bot.ana.address}")).json() == []
    assert (await bot.http.get(f"/standup/{bot.ana.address}?day=2027-03-01")).json() == [
        {"day": "2027-03-01", "person": bot.ana.address, "name": "Ana", "text": "Wrote the docs", "blocked": False}
    ]
    assert (await bot.http.get("/standup/test:404")).status_code == 404


async def test_a_member_exports_their_own_updates_and_an_owner_all(bot):
    async def exported_by(person):
        return [update["text"] for update in json.loads((await person.export())["standup/updates.json"])]

    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await ana.use("record_standup", text="Wrote the docs")
    await bo.use("record_standup", text="Fixed the build")
    assert await exported_by(ana) == ["Wrote the docs"]
    assert await exported_by(bot.person(OWNER, GROUP)) == ["Wrote the docs", "Fixed the build"]


async def test_forgetting_a_message_erases_the_update_that_came_of_it(bot):
    await bot.ana.use("record_standup", text="Wrote the docs")
    await bot.advance(days=1)
    bot.model.script(call("record_standup", text="Interviewed at Initech"), "Good luck!")
    await bot.ana.say(secret := "I had an interview at Initech")

    history = map(json.loads, (await bot.ana.export())["history.jsonl"].splitlines())
    [key] = [event["key"] for event in history if event["text"] == secret]
    assert "Stand-up updates erased: 1." in await bot.ana.say(f"/forget {key}")
    assert bot.sql("SELECT text FROM standup_updates") == [("Wrote the docs",)]


async def test_forgetting_everything_ends_this_chats_stand_up_alone(bot):
    for person in bot.ana, bot.bo:
        await person.say("/standup join")
        await person.use("record_standup", text="Wrote the docs")
    await bot.ana.say("/forget all confirm")
    assert await bot.ana.say("/standup") == "No updates yet today."
    assert await bot.bo.say("/standup") == "Bo: Wrote the docs"
    await bot.advance(days=1)
    assert QUESTION not in bot.ana.replies


async def test_the_first_versions_updates_survive_the_upgrade(start, monkeypatch):
    with monkeypatch.context() as first_version:
        first_version.setattr(Standup, "migrations", Standup.migrations[:1])
        bot = await start(Standup)
        await bot.ana.say("Hello")
        conversation = await bot.host.store.read(lambda tx: tx.find_conversation(bot.ana.address))
        row = conversation.id, "2027-03-01", bot.ana.address, "Ana", "Wrote the docs", None
        bot.sql("INSERT INTO standup_updates VALUES (?, ?, ?, ?, ?, ?)", *row)
    await bot.restart()
    assert await bot.ana.say("/standup") == "Ana: Wrote the docs"
