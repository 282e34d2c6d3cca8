"""A time is right or refused, over tables of phrases as people type them."""

import json
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from bot.features.reminders import when
from bot.features.reminders.when import doubts
from bot.features.reminders.when.doubts import Doubt
from bot.kit.times import local

HERE = Path(__file__).parent
UTC = ZoneInfo("UTC")
NOW = datetime(2027, 3, 3, 10, 0, tzinfo=UTC)


def table():
    """Each line to type, with its time and text, or None if it must be refused."""
    for line in (HERE / "phrases.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("= "):
            time, _, text = line[2:].partition(" | ")
        elif line and not line.startswith("#"):
            for phrase in line.split("|"):
                yield from cases(phrase, time, text)


def cases(phrase, time, text):
    if time == "refused":
        yield phrase, None
    elif time == "text":
        for typed in f"5pm {phrase}", f"me to {phrase} at 5pm", f"in 420 minutes {phrase}":
            yield typed, ("03-03 17:00", phrase)
    elif text == "*":
        for each in "call Bo", "开会":
            yield f"{phrase} {each}", (time, each)
            yield f"{each} {phrase}", (time, each)
    else:
        yield phrase, (time, text)


def reading(typed, now=NOW):
    try:
        schedule, text = when.split(typed, now)
    except Doubt:
        return None
    return f"{local(schedule.due, UTC):%Y-%m-%d %H:%M}".removeprefix("2027-"), text


def test_every_phrase_of_the_table():
    wrong = [f"{typed}: {reading(typed)}" for typed, right in table() if reading(typed) != right]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("line", (HERE / "times.jsonl").read_text(encoding="utf-8").splitlines())
def test_everyday_wordings(line):
    case = json.loads(line)
    now = datetime.fromisoformat(case["now"]).replace(tzinfo=UTC)
    assert reading(case["typed"], now) == (case["right"][5:].replace("T", " "), case["text"])


@pytest.mark.parametrize(
    ("phrases", "cron"),
    [
        ("mornings at 7|in the mornings at 7am|once a day at 7am|every single day 7am|每天早上7点左右", "0 7 * * *"),
        ("weekday mornings at 7|every working day at 7am|every Mon thru Fri 7am", "0 7 * * 1,2,3,4,5"),
        ("Monday evenings at 7|每周一晚上7点整", "0 19 * * 1"),
        ("nightly at 10|evenings at ten", "0 22 * * *"),
        ("the first Monday of every month at 9am|every first Monday of the month 9am|每月第一个周一9点", "0 9 * * 1#1"),
        ("every month on the last Friday of the month at 5pm|每月最后一个周五下午5点", "0 17 * * 5L"),
        ("the last business day of every month at 5pm|每月最后一个工作日17点", "0 17 LW * *"),
        ("at the end of every month at 5pm|每月末下午5点", "0 17 L * *"),
        ("every 15th of the month at 9am|the fifteenth of each month 9am", "0 9 15 * *"),
        ("every year on Christmas Day at 9am|every 25 December 9am|每年圣诞节上午9点", "0 9 25 12 *"),
    ],
)
def test_repeats(phrases, cron):
    assert {phrase: when.parse(phrase, NOW).cron for phrase in phrases.split("|")} == dict.fromkeys(
        phrases.split("|"), cron
    )


@pytest.mark.parametrize(
    ("old", "typed", "time", "cron"),
    [
        ("every weekday 9:30", "10", "03-04 10:00", "0 10 * * 1,2,3,4,5"),
        ("every weekday 9:30", "改到十点半", "03-03 10:30", "30 10 * * 1,2,3,4,5"),
        ("every Friday 5pm", "to 6", "03-05 18:00", "0 18 * * 5"),
        ("every Friday 5pm", "Monday", "03-08 17:00", "0 17 * * 1"),
        ("every Friday 5pm", "every day", "03-03 17:00", "0 17 * * *"),
        ("every other Friday 5pm", "4pm", "03-05 16:00", "0 16 * * *"),
        ("every month on the 1st 9am", "8:15", "04-01 08:15", "15 8 1 * *"),
        ("Friday 3pm", "4", "03-05 16:00", None),
        ("Friday 3pm", "tomorrow", "03-04 15:00", None),
        ("Friday 3pm", "in 10 minutes", "03-03 10:10", None),
        ("Friday 3pm", "2027-04-01T08:00:00Z", "04-01 08:00", None),
    ],
)
def test_a_move_keeps_what_it_leaves_unsaid(old, typed, time, cron):
    before = when.parse(old, NOW)
    after = when.moved(before, typed, NOW)
    assert (f"{local(after.due, UTC):%m-%d %H:%M}", after.cron, after.every_days) == (time, cron, before.every_days)


@pytest.mark.parametrize(
    ("old", "typed", "words"),
    [("every day 9am", "tomorrow 10am", doubts.KEEPS_REPEATING), ("Friday 3pm", "9", doubts.WHICH_HALF)],
)
def test_a_move_with_two_readings_is_refused(old, typed, words):
    with pytest.raises(Doubt) as raised:
        when.moved(when.parse(old, NOW), typed, NOW)
    assert raised.value.words == words


def test_a_time_may_come_with_the_text_of_its_reminder_but_with_no_other_words():
    for typed, text in ("后天下午三点叫我去取快递", "去取快递"), ("the day after tomorrow at 3pm to pack", "Pack."):
        assert when.parse(typed, NOW, text) == when.parse(typed, NOW, typed) == when.parse("后天下午三点", NOW)
    with pytest.raises(Doubt):
        when.parse("5pm or whenever", NOW, "Pack at 5pm or whenever")
