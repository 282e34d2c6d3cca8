"""How times and reminders read in a chat."""

import re
from zoneinfo import ZoneInfo

from bot import Language, Words
from bot.features.reminders.store import Reminder, Schedule
from bot.kit.text import clip
from bot.kit.times import WEEKDAYS, moment, zone_name

_DAILY = Words("every day", "每天")
_WEEKLY = Words("every {days}", "每{days}")
_MONTHLY = Words("every month", "每月")
_YEARLY = Words("every year", "每年")
_DAYS = Words("every {count} days", "每 {count} 天")
_INTERVALS = (
    (3600, Words("every {count} h", "每 {count} 小时")),
    (60, Words("every {count} min", "每 {count} 分钟")),
    (1, Words("every {count} s", "每 {count} 秒")),
)
_THEN = Words("{time}, then {repeat}", "{time}，之后{repeat}")
_RUNS = Words("I will do: {text}", "我会执行：{text}")


def timing(schedule: Schedule, zone: ZoneInfo, language: Language) -> str:
    time = f"{moment(schedule.due, zone, language)} ({zone_name(zone)})"
    return _THEN(language, time=time, repeat=_repeat(schedule, language)) if schedule.repeats else time


def excerpt(reminder: Reminder, length: int) -> str:
    return clip(" ".join(reminder.text.split()), length)


def subject(reminder: Reminder, language: Language, length: int) -> str:
    text = excerpt(reminder, length)
    return _RUNS(language, text=text) if reminder.run_agent else text


def _repeat(schedule: Schedule, language: Language) -> str:
    if seconds := schedule.every_seconds:
        return next(words(language, count=seconds // unit) for unit, words in _INTERVALS if seconds % unit == 0)
    if schedule.every_days:
        return _DAYS(language, count=schedule.every_days)
    cron = schedule.cron or ""
    if weekly := re.fullmatch(r"\d+ \d+ \* \* ([0-7](?:,[0-7])*)", cron):
        names = WEEKDAYS(language).split()
        return _WEEKLY(language, days=", ".join(names[int(day) - 1] for day in weekly[1].split(",")))
    for days, words in (r"\* \*", _DAILY), (r"(\d+|L) \*", _MONTHLY), (r"\d+ \d+", _YEARLY):
        if re.fullmatch(rf"\d+ \d+ {days} \*", cron):
            return words(language)
    return f"cron {cron}"
