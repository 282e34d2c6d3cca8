"""What people and models type is understood or refused in words. Nothing else may be raised."""

import asyncio
import re
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from bot.builtin import timezone
from bot.builtin.transfer.records import Times
from bot.core.errors import Refused
from bot.features.recall.periods import named_periods
from bot.features.reminders import when
from bot.features.reminders.schedules import comes_within, describe, following
from bot.features.reminders.when.doubts import Doubt
from bot.kit.settings import Duration
from bot.kit.terms import fold
from bot.kit.text import format_key, parse_command, parse_key
from bot.kit.times import to_ms
from tests.fuzz.inputs import fuzz, soup

ZONES = map(ZoneInfo, ["UTC", "Asia/Shanghai", "America/New_York", "America/Santiago", "Australia/Lord_Howe"])
# Among them the eves of changes of the clocks, of a new year and of a leap day.
DAYS = [(2027, 3, 14), (2027, 11, 7), (2027, 9, 5), (2027, 4, 3), (2027, 12, 31), (2028, 2, 28), (2027, 1, 31)]
NOW = st.builds(
    lambda day, hour, zone: datetime(*day, hour, 30, tzinfo=UTC).astimezone(zone),
    st.sampled_from(DAYS),
    st.integers(0, 23),
    st.sampled_from(list(ZONES)),
)
ENGLISH = soup(
    "in¦at¦every¦every other¦next¦on¦tomorrow¦tonight¦monday¦fri-mon¦weekdays¦10m¦0s¦1.5h¦2 days¦3 weeks¦1 month¦"
    "999999999 days¦999999 years¦7972 years¦half an hour¦day¦month¦year¦9am¦12pm¦2:30¦24:00¦00:00¦midnight¦feb 29¦"
    "31st¦0th¦last day¦13/2¦9999-12-31¦0001-01-01¦2027-03-14T02:30:00¦9999-12-31T23:59-12:00¦evening¦tea",
    most=4,
    gaps=" ",
)
CHINESE = soup(
    "每¦每隔¦每天¦每月¦每年¦每周一到五¦下周日¦明天¦今晚¦凌晨¦下午¦中午¦三点¦十二点半¦0点¦24点¦一刻¦两¦半¦个¦十¦百¦零¦"
    "小时¦分钟¦天¦后¦2月¦29号¦0号¦月底¦9999年¦工作日¦提醒我¦喝茶",
    most=5,
)
FIELD = st.sampled_from(["*"] * 6 + ["0", "1", "2"]) | soup("*¦0¦1¦7¦29¦31¦60¦/¦-¦,¦L¦LW¦#¦5L¦mon¦feb¦*/7¦1-5", most=3)
CRON = st.lists(FIELD, min_size=5, max_size=5).map(lambda fields: f"cron {' '.join(fields)} tea")
QUERY = soup(
    "what¦Ana¦Ana's¦\"¦*¦NEAR(¦OR¦in¦of¦may¦sept.¦31st¦0¦2024¦2099¦"
    "2024-02-30¦1900/1/1¦last week¦去年¦十¦十十¦三¦月¦日¦年¦茶",
    gaps=("", " "),
)


@pytest.mark.parametrize("phrases", [ENGLISH, CHINESE, CRON], ids=["English", "Chinese", "cron"])
@fuzz(data=st.data(), now=NOW)
def test_a_time_phrase_is_doubted_or_gives_a_schedule_that_moves_on(phrases, data, now):
    typed = data.draw(phrases)
    try:
        schedule, text = when.split(typed, now)
    except Doubt as doubt:
        assert doubt.say("en") != doubt.say("zh")
        return
    assert text in typed
    if 0 < schedule.due - to_ms(now) < 10 * 366 * 86_400_000 and not comes_within(schedule, 60):
        assert describe(schedule, now.tzinfo, "en")
        later = following(schedule, schedule.due, now.tzinfo)
        assert later > schedule.due if schedule.repeats else later is None


@fuzz(typed=soup("UTC¦gmt¦+¦-¦−¦8¦08¦14¦99¦:30¦:45¦Europe¦/¦..¦berlin¦北京¦ ", most=4))
def test_a_typed_zone_is_refused_or_exists(typed):
    with suppress(Refused):
        assert ZoneInfo(timezone.find_zone(typed, "en"))


@fuzz(typed=soup("1¦30¦1.5¦.5¦0¦ ¦ms¦s¦M¦h¦d¦w", most=6))
def test_a_duration_is_refused_or_positive(typed):
    with suppress(ValidationError):
        assert 0 < TypeAdapter(Duration).validate_python(typed) < float("inf")


@fuzz(
    typed=soup(
        "2024¦05¦31¦13¦99¦-¦/¦ ¦T¦18:30¦:60¦Z¦+¦+08:00¦+99:00¦GMT¦CST¦May¦pm¦年¦月¦日¦下午¦2024-05-31 ¦1714761000"
    )
)
def test_an_imported_time_is_in_range_or_refused_in_our_words(typed):
    try:
        assert -2.3e12 < Times(UTC).milliseconds(typed) < 7.3e12
    except ValueError as error:
        assert re.search("Write |Add ", str(error))


@fuzz(typed=soup("[¦]¦evt_¦0x¦1a2B¦ffffffff¦0¦|¦agent_output¦ ", most=6), key=st.integers(1, 2**63 - 1))
def test_a_key_fits_the_database_and_survives_being_written(typed, key):
    assert parse_key(typed) is None or 0 < parse_key(typed) < 2**63
    assert parse_key(f"[evt_{format_key(key).upper()}|agent_output]") == key


@fuzz(typed=soup("/¦／¦help¦Remind¦_¦1¦ ¦@bot", most=6))
def test_a_command_loses_nothing_but_spaces(typed):
    if found := parse_command(typed):
        assert "".join("".join(found).lower().split()) == "".join(typed.lower().split())[1:]


@fuzz(typed=QUERY, now=NOW)
def test_the_periods_in_a_query_run_forwards(typed, now):
    periods, _ = named_periods(fold(typed), now, first_year=2020)
    assert all(first < last for first, last in periods)


ARGUMENTS = soup(
    "on¦off¦all¦list¦cancel¦snooze¦done¦enable¦pin¦show¦accept¦reset¦default¦forget¦1¦#1¦1a2b¦10m¦test:2¦test:¦../x¦*¦茶",
    most=3,
    gaps=(" ", " ", ""),
)


async def test_no_arguments_break_a_command_or_a_search(bot):
    loop, names = asyncio.get_running_loop(), sorted(command.name for command in bot.host.commands)
    await bot.owner.say("Ana had tea in May")

    @fuzz(name=st.sampled_from(names), arguments=ARGUMENTS, query=QUERY)
    def say(name, arguments, query):
        for typed in (f"/{name} {arguments}", f"/recall {query}"):
            reply = asyncio.run_coroutine_threadsafe(bot.owner.say(typed), loop).result()
            assert not re.search("log has the details|详情见", reply)
            bot.owner.sent.clear()

    await asyncio.to_thread(say)
