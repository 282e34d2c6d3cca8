"""Reminders in a whole bot. The clock starts at noon UTC on Monday 2027-03-01."""

import random
import re
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from unittest.mock import patch
from zoneinfo import ZoneInfo

import pytest

from bot.core.chat import Input
from bot.features.reminders import actions, commands, tools
from bot.features.reminders.schedules import Schedule, following
from bot.kit.text import format_key
from bot.kit.times import to_ms
from bot.store import people
from bot.testing import ANA, BO, GROUP, Held, call, until

HOUR, DAY = 3600, 86_400


async def fire(bot, seconds):
    """Move the clock, and wait until nothing is due."""
    bot.clock.advance(seconds)
    await until(lambda: not due_within(bot, 0), between=lambda: end_sleeps(bot, 1))


def due_within(bot, seconds):
    return bot.sql("SELECT 1 FROM reminders WHERE due <= ?", bot.clock.ms + seconds * 1000)


def end_sleeps(bot, seconds):
    """Real timers run out whatever the clock shows."""
    bot.clock.advance(seconds)
    bot.clock.advance(-seconds)


async def wait(bot, seconds):
    await fire(bot, seconds)
    await bot.settled()


def rung(person):
    return [text for text in person.replies if text.startswith("⏰")]


def waiting(bot):
    return [text for (text,) in bot.sql("SELECT text FROM reminders WHERE due IS NOT NULL")]


async def test_it_arrives_on_time_as_typed_and_the_next_turn_knows(bot):
    assert "Mon 2027-03-01 12:10 (UTC)" in await bot.ana.say("/remind 10m *tea* $text")
    await wait(bot, 599)
    assert not rung(bot.ana)
    await wait(bot, 1)
    assert rung(bot.ana) == ["⏰ *tea* $text"]
    assert not bot.ana.sent[-1].markdown and not bot.model.requests
    await bot.ana.say("Thanks")
    assert "reminder 1: *tea* $text" in bot.model.last.prompt


async def test_five_missed_days_make_one_late_message(bot):
    await bot.ana.say("/remind every day 9:00 pills")
    await bot.kill()
    bot.clock.advance(5 * DAY)
    await bot.start()
    await wait(bot, 0)
    assert rung(bot.ana) == ["⏰ pills\n(Late: this was due Tue 2027-03-02 09:00.)"]
    assert "Sun 2027-03-07 09:00 (UTC), then every day" in await bot.ana.say("/reminders")


async def test_a_parked_message_gives_way_to_the_next(bot):
    await bot.ana.say("/remind every hour water")
    await bot.stop()
    bot.sql("INSERT INTO outbox (id, conversation_id, status, time, message) VALUES (50, 1, 'parked', 0, '{}')")
    bot.sql("UPDATE reminders SET outbox_id = 50")
    await bot.start()
    await wait(bot, HOUR)
    assert not bot.sql("SELECT 1 FROM outbox")
    assert bot.sql("SELECT outbox_id FROM reminders") == [(51,)]


async def test_a_clock_set_back_repeats_nothing_and_one_far_ahead_silences_nothing(bot):
    await bot.ana.say("/remind every day 13:00 walk")
    await wait(bot, HOUR)
    await wait(bot, -2 * HOUR)
    await wait(bot, 3 * HOUR)
    assert len(rung(bot.ana)) == 1
    await wait(bot, 400 * DAY)
    bot.clock.advance(-400 * DAY)
    await until(lambda: due_within(bot, DAY), between=lambda: end_sleeps(bot, 401 * DAY))
    await wait(bot, 23 * HOUR)
    assert len(rung(bot.ana)) == 3


async def test_a_year_in_three_zones_with_restarts_fires_each_once(bot):
    rng, expected = random.Random(5), {}
    # Each daily time is one that a change of the clocks there skips or repeats.
    places = {"America/New_York": (bot.ana, 1), "Europe/Berlin": (bot.bo, 2), "Asia/Shanghai": (bot.owner, 0)}
    for name, (person, hour) in places.items():
        await person.say(f"/timezone {name}")
        await person.say(f"/remind every day {hour:02}:30 pills")
        await person.say("/remind every Sunday 02:00 bins")
        for day in (date(2027, 3, 2) + timedelta(count) for count in range(366)):
            for text, at in [("pills", time(hour, 30))] + [("bins", time(2))] * (day.weekday() == 6):
                wall = datetime.combine(day, at, ZoneInfo(name))
                if wall.astimezone(UTC).astimezone(wall.tzinfo).hour != at.hour:
                    wall = wall.replace(hour=3, minute=0)
                expected.setdefault(to_ms(wall), []).append((person, f"⏰ {text}"))
    heard = {person: [] for person, _ in places.values()}
    for due in sorted(expected):
        assert bot.sql("SELECT min(due) FROM reminders") == [(due,)]
        if rng.random() < 0.04:
            await bot.settled()  # a send that is cut short may repeat, which is not the reminder's doing
            await rng.choice([bot.stop, bot.kill])()
            bot.clock.advance((due - bot.clock.ms) / 1000 * rng.choice([0.5, 1]))
            await bot.start()
        await fire(bot, (due - bot.clock.ms) / 1000)
        for person, text in expected[due]:
            heard[person].append(text)
    await bot.settled()
    for person, texts in heard.items():
        assert sorted(rung(person)) == sorted(texts)


def test_repeats_across_the_changes_of_the_clocks():
    zone = ZoneInfo("America/New_York")

    def at(*fields, fold=0):
        return to_ms(datetime(2027, *fields, tzinfo=zone, fold=fold))

    assert following(Schedule(0, "30 1 * * *"), at(11, 7, 1, 10, fold=1), zone) == at(11, 8, 1, 30)
    assert following(Schedule(0, "0 0 * * *"), at(3, 14, 0), zone) == at(3, 15, 0)
    assert following(Schedule(at(3, 12, 9), "0 9 * * *", every_days=3), at(3, 12, 9), zone) == at(3, 15, 9)
    assert following(Schedule(at(3, 13, 9), every_seconds=DAY), at(3, 13, 9), zone) == at(3, 14, 10)


@pytest.mark.parametrize(("age", "shown"), [(300, "12:05"), (20, "12:10"), (-300, "12:10")])
async def test_a_delayed_command_counts_from_its_own_time(bot, age, shown):
    assert shown in await bot.ana.say("/remind 10m tea", time=bot.clock.ms - age * 1000)


async def test_running_again_sets_no_second_one_even_after_it_fired(bot):
    await bot.ana.say("/help")
    typed = Input(text="", time=bot.clock.ms)
    ctx = replace(await bot.host.context(1, bot.ana.sender), inputs=(typed,))

    async def set_both():
        by_command = await commands.remind.run(replace(ctx, id="command-9"), "12:05 tea")
        return by_command, await tools.remind.run(replace(ctx, id="a-0"), {"text": "cake", "in_seconds": 300})

    first = await set_both()
    await wait(bot, 300)
    assert await set_both() == first
    assert not waiting(bot) and len(rung(bot.ana)) == 2


async def test_snooze_and_done(bot):
    await bot.ana.say("/remind every day 13:00 walk")
    await wait(bot, HOUR)
    message = bot.ana.sent[-1]
    await bot.ana.press(message, "Snooze")
    assert "13:10" in await bot.ana.press(message, "Snooze")
    assert bot.ana.sent[-1].edits
    await wait(bot, 600)
    assert len(rung(bot.ana)) == 2
    assert "14:10" in await bot.ana.say("/reminders snooze 3 1h")
    assert not bot.ana.sent[-1].edits
    assert await bot.ana.press(message, "Done") == "✓ Done: walk"
    assert bot.sql("SELECT id FROM reminders WHERE due IS NOT NULL") == [(1,)]


async def test_in_a_group_people_manage_their_own_and_admins_all(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await ana.say("/remind 1h standup")
    await bot.bo.say("/remind 1h private")
    assert "No reminders" in await bo.say("/reminders")
    for action in "cancel", "done", "snooze":
        assert "someone else's" in await bo.say(f"/reminders {action} 1")
        assert "no reminder 2 here" in await bo.say(f"/reminders {action} 2")
    assert "someone else's" in await bo.use("reminders", cancel=1)
    bot.platform.admins.add(bo.sender.address)
    assert await bo.use("reminders") == "#1 Ana · Mon 2027-03-01 13:00 (UTC) · standup"
    await bo.say("/reminders cancel #1")
    assert waiting(bot) == ["private"]


async def test_someone_who_lost_access_gets_nothing(bot):
    await bot.ana.say("/remind 1m tea")
    await bot.ana.use("remind", text="Write a digest", in_seconds=60, run_agent=True)
    await bot.owner.say(f"/revoke test:{ANA}")
    before = len(bot.ana.sent), len(bot.model.requests)
    await wait(bot, 60)
    assert (len(bot.ana.sent), len(bot.model.requests)) == before


async def test_a_scheduled_turn_answers_and_cannot_breed(bot):
    await bot.ana.use("remind", text="remind me to stretch", at="2027-03-01T12:30", run_agent=True)
    bot.model.script(call("remind", text="stretch", in_seconds=60), "Stretch!")
    await wait(bot, 1800)
    assert "cannot set reminders" in bot.model.last.results[0]
    assert bot.ana.replies[-1] == "Stretch!" and not waiting(bot)


async def test_news_from_a_feature_can_set_only_a_plain_one_off(bot):
    await bot.ana.say("/help")
    bot.model.script(call("remind", text="again", in_seconds=60, run_agent=True), call("remind", text="tea", when="5m"))
    await (await bot.host.context(1, bot.ana.sender)).wake("A job ended", source="task")
    await bot.settled()
    assert waiting(bot) == ["tea"]


async def test_scheduled_turns_do_not_pile_up_behind_a_slow_model(bot):
    await bot.ana.use("remind", text="Digest", cron="0 * * * *", run_agent=True)
    bot.model.script(held := Held())
    await bot.ana.send("Think hard")
    await held.reached.wait()
    for _ in range(3):
        await fire(bot, HOUR)
    assert len(bot.sql("SELECT 1 FROM inbox")) == 1


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "Give the time once"),
        ({"in_seconds": 5, "cron": "* * * * *"}, "Give the time once"),
        ({"in_seconds": -5}, "has passed"),
        ({"in_seconds": 10**30}, "10 years"),
        ({"at": "2020-01-01T09:00"}, "has passed"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"when": "every 10s"}, "once in 1 min"),
        ({"cron": "0,50 0,23 * * *", "run_agent": True}, "once in 15 min"),
        ({"when": "5m", "text": " "}, "text is empty"),
        ({"when": "5m", "text": "x" * 2001}, "2,000"),
    ],
)
async def test_refusals(bot, arguments, complaint):
    assert complaint in await bot.ana.use("remind", **{"text": "tea"} | arguments)
    assert not waiting(bot)


async def test_the_limit_on_count(bot):
    with patch.object(actions, "MAX_WAITING", 1):
        await bot.ana.say("/remind 1h tea")
        assert "the limit" in await bot.ana.say("/remind 1h cake")
        assert "is set" in await bot.ana.say("/reminders snooze 1 2h")


async def test_the_platforms_warning_follows_the_confirmation(bot):
    with patch.object(bot.host.adapters["test"], "delivery_warning", return_value="Write first.") as warning:
        assert (await bot.ana.say("/remind 3d tea")).endswith("tea\n\nWrite first.")
    assert warning.call_args.args[1] == bot.clock.ms + 3 * DAY * 1000


async def test_erasure_takes_the_reminders_that_a_turn_set(bot):
    await bot.ana.use("remind", text="secret", in_seconds=60)
    await bot.ana.say("/remind 1h tea")
    await bot.bo.say("/remind 1h cake")
    [(key,)] = bot.sql("SELECT min(key) FROM events")
    await bot.ana.say(f"/forget {format_key(key)}")
    assert sorted(waiting(bot)) == ["cake", "tea"]
    await bot.ana.say("/forget all confirm")
    assert waiting(bot) == ["cake"]


async def test_a_reminder_outlives_a_history_that_each_restart_drops(start):
    bot = await start(agents={"main": {"memory": {"type": "memory"}}})
    await bot.ana.use("remind", text="tea", in_seconds=60)
    await bot.settled()
    await bot.restart()
    assert (bot.sql("SELECT key FROM events"), waiting(bot)) == ([], ["tea"])


async def test_a_new_zone_moves_times_of_day_and_nothing_else(bot):
    for phrase in "every day 9:00", "tomorrow 10:00", "every 3 days at 11:00":
        await bot.ana.say(f"/remind {phrase} tea")
    await bot.bo.say("/remind every day 9:00 cake")
    assert "keep their time of day" in await bot.ana.say("/timezone 北京")
    assert re.findall(r"03-.. ..:..", await bot.ana.say("/reminders")) == ["03-02 09:00", "03-02 11:00", "03-02 18:00"]
    assert "03-02 09:00 (UTC)" in await bot.bo.say("/reminders")
    await wait(bot, 13 * HOUR)
    assert rung(bot.ana) == ["⏰ tea"]


async def test_a_new_zone_moves_the_reminders_of_a_linked_chat_too(bot):
    await bot.ana.say("/reminders")
    await bot.bo.say("/remind every day 9:00 cake")
    await bot.host.store.write(people.link, bot.ana.address, bot.bo.address)
    await bot.ana.say("/timezone 北京")
    assert "03-02 09:00 (Asia/Shanghai)" in await bot.bo.say("/reminders")


async def test_remind_points_the_way_when_reminders_was_meant(bot):
    await bot.ana.say("/remind 10m tea")
    assert "/reminders cancel 7" in await bot.ana.say("/remind Cancel 1")
    assert "tea" in await bot.ana.say("/remind list")


async def test_a_server_left_in_utc_asks_for_the_zone_until_it_is_given(start, monkeypatch):
    monkeypatch.setattr("bot.core.config.get_localzone", lambda: ZoneInfo("Etc/UTC"))
    bot = await start(timezone=None)
    assert "/timezone" in await bot.ana.say("/remind tomorrow 9:00 call Bo")
    await bot.ana.say("/timezone UTC")
    assert "/timezone" not in await bot.ana.say("/remind tomorrow 9:00 call Bo")
    await bot.restart(timezone="UTC")
    assert "/timezone" not in await bot.bo.say("/remind tomorrow 9:00 call Ana")


async def test_the_chat_is_asked_for_the_zone_once_though_the_model_repeats_its_result(start, monkeypatch):
    monkeypatch.setattr("bot.core.config.get_localzone", lambda: ZoneInfo("Etc/UTC"))
    bot = await start(timezone=None)
    bot.model.script(call("remind", text="tea", when="in 1 hour"), lambda seen: f"It says: {seen.results[0]}")
    await bot.ana.say("Remind me of tea in an hour")
    assert "/timezone" not in bot.model.last.results[0]
    assert "\n".join(bot.ana.replies).count("/timezone") == 1


async def test_a_result_that_is_only_passed_on_is_not_said_beside_its_confirmation_and_advice(start, monkeypatch):
    monkeypatch.setattr("bot.core.config.get_localzone", lambda: ZoneInfo("Etc/UTC"))
    bot = await start(timezone=None)
    bot.model.script(call("remind", text="tea", when="in 1 hour"), lambda seen: seen.results[0])
    answer = await bot.ana.say("Remind me of tea in an hour")
    assert answer.startswith("🔖") and answer.count("is set for") == 1 and "/timezone" in answer


async def test_recall_does_not_put_a_sent_reminder_in_its_creators_mouth(bot):
    await bot.ana.say("/remind 10m tea")
    bot.clock.advance(600)
    await bot.ana.expect("⏰")
    await bot.settled()
    assert "] <reminder>: " in await bot.ana.say("/recall tea")
