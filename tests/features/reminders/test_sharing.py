"""Reminders for others, edits, zones, and other features' standing work. It is noon UTC on Monday 2027-03-01."""

import re

from bot.features.reminders import ListedWithReminders, Reminders, Standing
from bot.testing import ANA, BO, GROUP, OWNER, call


async def group(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    bo.sender = bo.sender.model_copy(update={"username": "bobby"})
    await bo.send("Morning", addressed=False)
    await bot.settled()
    return ana, bo


async def test_a_reminder_for_a_member_mentions_them_and_is_theirs_to_settle(bot):
    ana, bo = await group(bot)
    assert "1 for Bo is set for Mon 2027-03-01 17:00" in await ana.say("/remind @Bobby at 5pm to send the report")
    assert "Ana → Bo" in await bo.say("/reminders")
    await bot.settled()
    await bot.crash()
    await bot.advance(hours=5)
    fired = await bo.expect("⏰ @bobby, from Ana: send the report")
    assert [each.address for each in fired.mentions] == [bo.sender.address]
    assert "for Bo is set for Mon 2027-03-01 17:10" in await bo.press(fired, "Snooze 10 min")
    await bot.advance(minutes=10)
    assert bo.sent[-1].mentions and "✓ Done" in await bo.press(bo.sent[-1], "Done")


async def test_the_member_is_found_by_name_or_the_failure_is_told(bot):
    ana, _ = await group(bot)
    assert "for Bo is set" in await ana.use("remind", who="Bo", when="Friday 9am", text="invoice")
    assert "for Bo is set" in await ana.say("/remind Bo to pay tomorrow at 9am")
    assert "Reminder 3 is set" in await ana.use("remind", who="me", when="1h", text="tea")
    assert "cannot find “@cy”" in await ana.say("/remind @cy 5pm tea")
    assert "cannot find “Cy”" in await ana.use("remind", who="Cy", when="1h", text="tea")
    assert "without run_agent" in await ana.use("remind", who="Bo", when="1h", text="tea", run_agent=True)
    assert "only you" in await bot.ana.say("/remind @bobby 5pm tea")
    assert bot.sql("SELECT count(*) FROM reminders") == [(3,)]


async def test_a_move_keeps_the_number_the_days_and_the_whole_prompt(bot):
    prompt = "Stand-up: " + "ask everyone how it goes, " * 12 + "then stop"
    await bot.ana.use("remind", when="every weekday 9:30", text=prompt, run_agent=True)
    moved = await bot.ana.use("reminders", edit="the standup", when="10", text="the standup")
    assert "Reminder 1 is now set for Tue 2027-03-02 10:00 (UTC), then every Mon, Tue, Wed, Thu, Fri" in moved
    await bot.settled()
    await bot.crash()
    before = len(bot.model.requests)
    await bot.advance(hours=21, minutes=59)
    assert len(bot.model.requests) == before
    await bot.advance(minutes=1)
    assert prompt in bot.model.last.messages[-1]["content"]


async def test_edits_by_command(bot):
    await bot.ana.say("/remind Friday 3pm dentist")
    for typed, result in {
        "move 1 4": "Fri 2027-03-05 16:00 (UTC): dentist",
        "text 1 Sunday Roast": "Fri 2027-03-05 16:00 (UTC): Sunday Roast",
        "edit 1 tomorrow 9am Call Bo": "Tue 2027-03-02 09:00 (UTC): Call Bo",
        "edit 1 10": "Tue 2027-03-02 10:00 (UTC): Call Bo",
        "edit 1 Call Cy": "Tue 2027-03-02 10:00 (UTC): Call Cy",
        "edit 1 Call Cy on Friday": "cannot tell",
        "move 1 yesterday": "has passed",
        "move 9 10:00": "no reminder 9",
    }.items():
        assert result in await bot.ana.say(f"/reminders {typed}")


async def test_only_its_creator_rewords_a_reminder(bot):
    ana, bo = await group(bot)
    await ana.say("/remind 5pm tea")
    owner = bot.person(OWNER, GROUP)
    assert "someone else's" in await bo.say("/reminders move 1 6pm")
    assert "Only the person who set" in await owner.say("/reminders text 1 coffee")
    assert "18:00 (UTC): tea" in await owner.say("/reminders move 1 6pm")


async def test_forgetting_the_turn_that_reworded_a_reminder_removes_it(bot):
    await bot.ana.say("/remind 5pm tea")
    await bot.ana.use("reminders", edit="tea", text="collect the biopsy results")
    [(turn,)] = bot.sql("SELECT turn FROM reminders")
    await bot.ana.say(f"/forget {turn:x}")
    assert not bot.sql("SELECT text FROM reminders")


async def test_the_model_sets_the_zone_with_a_reminder_or_before_one(bot):
    assert "07:30 (Europe/Berlin)" in await bot.ana.use("remind", when="7:30am", text="wake up", zone="Berlin")
    assert "07:30 (Europe/Berlin)" in await bot.ana.use("remind", when="7:30am", text="get up", zone="+01:00")
    assert "do not know the time zone" in await bot.ana.use("remind", when="7:30am", text="x", zone="Narnia")
    assert "is Europe/Berlin" in await bot.ana.say("/timezone")
    bot.model.script(call("set_timezone", zone="Tokyo"), call("remind", when="7:30am", text="run"), "Done.")
    assert "07:30 (Asia/Tokyo)" in await bot.bo.say("I am in Tokyo. Wake me at 7:30")


async def test_a_groups_zone_is_its_admins_to_set_and_holds_for_those_without_one(bot):
    ana, bo = await group(bot)
    await bo.say("/timezone Tokyo")
    await ana.say("/remind every day 9am tea")
    await bo.say("/remind every day 9am coffee")
    assert "Only this group's admins" in await ana.say("/timezone group Berlin")
    assert "Only this group's admins" in await ana.use("set_timezone", zone="Berlin", group=True)
    assert "group's time zone is Europe/Berlin" in await bot.person(OWNER, GROUP).say("/timezone group Berlin")
    await bot.settled()
    await bot.crash()
    assert "09:00 (Europe/Berlin)" in await ana.say("/reminders")
    assert "09:00 (Asia/Tokyo)" in await bo.say("/reminders")
    assert "is UTC" in await bot.ana.say("/timezone")
    await bot.ana.say("/timezone UTC")
    assert "09:00 (UTC)" in await ana.say("/reminders")
    await bo.say("/timezone default")
    assert "09:00 (Europe/Berlin)" in await bo.say("/reminders")


async def test_a_groups_history_shows_one_zone(bot):
    ana, bo = await group(bot)
    await bo.say("/timezone Tokyo")

    async def offsets():
        await ana.say("Hello")
        await bo.say("Hello")
        return set(re.findall(r"\[evt_\w+\|[^|]* ([+-]\d\d:\d\d)\|", str(bot.model.last.messages[1:])))

    assert await offsets() == {"+00:00"}
    await bot.person(OWNER, GROUP).say("/timezone group Berlin")
    assert await offsets() == {"+01:00"}


class Alarms(ListedWithReminders):
    requires = (Reminders,)

    def __init__(self):
        super().__init__("alarms")
        self.items = {}

    def standing(self, tx, ctx):
        return list(self.items.values())

    def cancel_standing(self, tx, conversation_id, number):
        del self.items[number]


async def test_another_features_work_is_listed_and_cancelled_with_the_reminders(start):
    bot = await start(alarms := Alarms())
    ana, bo = await group(bot)
    for text in "smoke", "flood":
        number = await bot.host.store.write(alarms.new_number)
        alarms.items[number] = Standing(number, ana.sender, "always", text)
    assert "Reminder 3 is set" in await ana.say("/remind 5pm tea")
    assert "#1 always · smoke" in await ana.say("/reminders")
    assert "smoke" not in await bo.say("/reminders") and "someone else's" in await bo.say("/reminders cancel 1")
    assert "only be cancelled" in await ana.say("/reminders snooze 1")
    await ana.say("/reminders cancel 1")
    await ana.use("reminders", cancel="flood")
    assert not alarms.items
