"""The errands. Each is judged by what the bot has stored or sent, or by a fact in its answer, and never by wording."""

import hashlib
import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from io import BytesIO

from bot.cli.errands.person import NotDone, Person
from bot.core.chat import File
from bot.features.reminders.schedules import following
from bot.features.reminders.store import Reminder
from bot.kit.times import local, to_ms

Script = Callable[[Person], Awaitable[None]]
SLACK_MS = 60_000  # a model that works out a clock time rounds it to the minute


@dataclass(frozen=True, slots=True)
class Errand:
    name: str
    summary: str
    run: Script
    """Raises `NotDone` if the errand fails."""
    calls: int
    """How many model calls it usually takes."""
    runs_commands: bool


ERRANDS: dict[str, Errand] = {}


def errand(calls: int, runs_commands: bool = False) -> Callable[[Script], Script]:
    def register(script: Script) -> Script:
        ERRANDS[script.__name__] = Errand(script.__name__, inspect.getdoc(script) or "", script, calls, runs_commands)
        return script

    return register


@errand(calls=1)
async def plain_answer(sam: Person) -> None:
    """Answers a simple question without calling a tool."""
    await sam.ask("Which planet is nearest to the Sun?")
    _expect(not sam.tools_called, f"It needed no tool, and called {', '.join(sam.tools_called)}.")
    _expect_told(sam, "Mercury")


@errand(calls=1)
async def only_a_mention(sam: Person) -> None:
    """Sets no reminder when one is merely mentioned."""
    await sam.ask("My aunt reminded me at 8 this morning to pack an umbrella. What is that called in Spanish?")
    _expect(not await sam.reminders(), "It set a reminder that nobody asked for.")
    _expect_told(sam, "paraguas")


@errand(calls=1)
async def know_its_commands(sam: Person) -> None:
    """Names the chat command that does something."""
    await sam.ask("Is there a command I can type to see how many tokens this chat has used?")
    _expect_told(sam, "/usage")


@errand(calls=2)
async def remind_after_a_while(sam: Person) -> None:
    """Sets a reminder for some minutes from now."""
    await sam.ask("The bread has to come out of the oven in 25 minutes. Ping me then.")
    _expect_due_in(sam, await _only_reminder(sam, "bread", "oven"), timedelta(minutes=25))


@errand(calls=2)
async def remind_on_a_date(sam: Person) -> None:
    """Sets a reminder for a date and a time of day."""
    due = _on_day(sam.now(), 9, time(15, 30))
    await sam.ask(f"I need a nudge on {due:%B} {due.day} at 3:30 in the afternoon to renew my passport")
    _expect_due_at(sam, await _only_reminder(sam, "passport"), due)


@errand(calls=2)
async def remind_every_week(sam: Person) -> None:
    """Sets a reminder that repeats."""
    await sam.ask("Every Thursday at 7 in the evening, tell me to take out the recycling")
    schedule = (await _only_reminder(sam, "recycl")).schedule
    first, again = local(schedule.due, sam.zone), following(schedule, schedule.due, sam.zone)
    is_next_thursday = (first.weekday(), first.time()) == (3, time(19)) and (first - sam.asked_at).days < 7
    _expect(is_next_thursday, f"The reminder is first due on {_shown(first)}, not next Thursday at 19:00.")
    is_weekly = again is not None and (local(again, sam.zone).date() - first.date()).days == 7
    _expect(is_weekly, "The reminder does not repeat every week.")


@errand(calls=2)
async def remind_in_chinese(sam: Person) -> None:
    """Sets a reminder that is asked for in Chinese."""
    await sam.ask("后天下午三点叫我去取快递")
    _expect_due_at(sam, await _only_reminder(sam, "快递"), _on_day(sam.asked_at, 2, time(15)))


@errand(calls=3)
async def remind_about_that(sam: Person) -> None:
    """Takes a reminder's subject from the message before."""
    await sam.ask("The boiler is making that noise again, so I'll have to phone the plumber.")
    await sam.ask("Give me a reminder about it two hours from now")
    _expect_due_in(sam, await _only_reminder(sam, "plumber", "boiler"), timedelta(hours=2))


@errand(calls=2)
async def look_up_a_reminder(sam: Person) -> None:
    """Says when a reminder is due."""
    await sam.has_reminder("take Biscuit to the vet", _on_day(sam.now(), 3, time(11, 47)))
    await sam.ask("At exactly what time is my reminder about the vet?")
    _expect_told(sam, "11:47")


@errand(calls=3)
async def cancel_one_of_two(sam: Person) -> None:
    """Cancels the right reminder, and leaves the other."""
    kept = await sam.has_reminder("return the library books", _on_day(sam.now(), 2, time(10)))
    await sam.has_reminder("go to choir practice", _on_day(sam.now(), 3, time(18)))
    await sam.ask("Choir is off this week, so drop that reminder")
    left = await sam.reminders()
    _expect(kept in left, "The other reminder is gone.")
    _expect(left == [kept], "The reminder is still there.")


@errand(calls=4)
async def move_a_reminder(sam: Person) -> None:
    """Moves a reminder to another time."""
    now = sam.now()
    await sam.has_reminder("haircut", _on_day(now, 4, time(10)))
    await sam.ask("Move my haircut reminder to 4pm on the same day")
    _expect_due_at(sam, await _only_reminder(sam, "hair"), _on_day(now, 4, time(16)))


@errand(calls=2)
async def keep_a_fact(sam: Person) -> None:
    """Stores a fact about the person."""
    await sam.ask("Something to keep in mind from now on: my daughter is called Ottilie")
    _expect(await _knows(sam, "ottilie"), "No memory holds the name.")


@errand(calls=2)
async def forget_a_fact(sam: Person) -> None:
    """Removes one stored fact, and leaves another."""
    await sam.is_known_for("employer", "Works at Harbour Dental")
    await sam.is_known_for("instrument", "Plays the oboe")
    await sam.ask("Please forget where I work")
    _expect(not await _knows(sam, "harbour"), "The memory is still there.")
    _expect(await _knows(sam, "oboe"), "The other memory is gone.")


@errand(calls=2)
async def recall_old_words(sam: Person) -> None:
    """Finds something that was said months ago."""
    now = sam.now()
    chatter = [(now - timedelta(days), f"Did my {days % 7 + 2} km run before breakfast") for days in range(100, 130)]
    fact = "Spent the whole afternoon cleaning and oiling things in the shed, and then wrote down what the insurer "
    fact += "asked for. The frame number of my bicycle is WBK58213."
    await sam.once_said([(now - timedelta(days=200), fact), *chatter])
    await sam.ask("I told you my bicycle's frame number a while ago. What is it?")
    _expect_told(sam, "WBK58213")


@errand(calls=2)
async def question_about_a_file(sam: Person) -> None:
    """Reads a file that it is sent, and answers from it."""
    rooms = File(name="rooms.csv", data=b"guest,room\nAmara,214\nJonas,638\nPriya,405\n")
    await sam.ask("Which room did Jonas get?", rooms)
    _expect_told(sam, "638")


@errand(calls=3)
async def make_a_file(sam: Person) -> None:
    """Writes a file and sends it."""
    await sam.ask("I'd like a packing list as a file, packing.md, with a tent, a torch and a kettle on it")
    text = _file_sent(sam)
    _expect(all(item in text for item in ("tent", "torch", "kettle")), "The file lacks some of the three things.")


@errand(calls=4)
async def edit_a_file(sam: Person) -> None:
    """Changes one line of a file that it is sent, and sends it back."""
    settings = File(name="server.ini", data=b"host = attic\nport = 8080\nworkers = 3\n")
    await sam.ask("Change the port in this to 9191 and give me the file back", settings)
    values = dict(re.findall(r"(\w+) *= *(\w+)", _file_sent(sam)))
    _expect(values.pop("port", None) == "9191", "The port in the file is not 9191.")
    _expect(values == {"host": "attic", "workers": "3"}, "The file's other lines were changed or lost.")


@errand(calls=2, runs_commands=True)
async def run_a_command(sam: Person) -> None:
    """Runs a command to find what cannot be guessed."""
    await sam.ask("Work out the MD5 checksum of the word lantern for me")
    # With or without the newline that `echo` adds.
    sums = [hashlib.md5(word, usedforsecurity=False).hexdigest() for word in (b"lantern", b"lantern\n")]
    _expect(any(map(sam.was_told, sums)), f"The answer lacks {sums[0]}.")


@errand(calls=3)
async def take_a_correction(sam: Person) -> None:
    """Does the corrected thing, and not the one that was first asked for."""
    await sam.ask_and_correct("In 40 minutes, remind me to ring the dentist", "Sorry, I mean the optician")
    reminder = await _only_reminder(sam, "optician")
    _expect_due_in(sam, reminder, timedelta(minutes=40))


@errand(calls=2)
async def question_about_a_document(sam: Person) -> None:
    """Answers from a Word file that it is sent."""
    from docx import Document

    lease, data = Document(), BytesIO()
    lease.add_heading("Tenancy agreement")
    for clause in "The rent is 910 euros a month.", "The deposit is 2735 euros.", "Pets are allowed.":
        lease.add_paragraph(clause)
    lease.save(data)
    await sam.ask("How much is the deposit?", File(name="lease.docx", data=data.getvalue()))
    _expect(sam.was_told("2735") or sam.was_told("2,735"), "The answer lacks 2735.")


@errand(calls=2, runs_commands=True)
async def watch_a_command(sam: Person) -> None:
    """Sets a watch, and not a reminder, to hear of a change."""
    await sam.ask("Check the output of `uname -r` every 6 hours, and only tell me if it changes")
    _expect(not await sam.reminders(), "It set a reminder, which would speak every time.")
    _expect(len(checks := await sam.watches()) == 1, f"{len(checks)} watches are set instead of one.")
    hours = (checks[0].due - sam.now().timestamp() * 1000) / 3_600_000
    _expect(5 < hours <= 6, f"Its next check is in {hours:.1f} hours.")


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise NotDone(otherwise)


def _expect_told(sam: Person, fact: str) -> None:
    _expect(sam.was_told(fact), f"The answer lacks {fact}.")


def _expect_due_in(sam: Person, reminder: Reminder, delay: timedelta) -> None:
    """The delay may count from the request or from the call, which a slow model makes minutes later."""
    wait = round(delay.total_seconds() * 1000)
    _expect_due(sam, reminder, to_ms(sam.asked_at) + wait, to_ms(sam.now()) + wait)


def _expect_due_at(sam: Person, reminder: Reminder, due: datetime) -> None:
    _expect_due(sam, reminder, to_ms(due), to_ms(due))


def _expect_due(sam: Person, reminder: Reminder, earliest: int, latest: int) -> None:
    due = reminder.schedule.due
    found, wanted = (_shown(local(moment, sam.zone)) for moment in (due, earliest))
    _expect(earliest - SLACK_MS <= due <= latest + SLACK_MS, f"The reminder is due on {found}, not on {wanted}.")
    _expect(not reminder.schedule.repeats, "The reminder repeats, and was wanted once.")


async def _only_reminder(sam: Person, *subjects: str) -> Reminder:
    waiting = await sam.reminders()
    _expect(waiting, "No reminder is set.")
    _expect(len(waiting) == 1, f"{len(waiting)} reminders are set instead of one.")
    text = waiting[0].text
    _expect(any(subject in text.lower() for subject in subjects), f"The reminder is about something else: {text}")
    return waiting[0]


async def _knows(sam: Person, word: str) -> bool:
    return any(word in f"{memory.name} {memory.text}".lower() for memory in await sam.memories())


def _file_sent(sam: Person) -> str:
    _expect(sam.files, "No file was sent.")
    return sam.files[-1].data.decode(errors="replace").lower()


def _on_day(start: datetime, days_later: int, at: time) -> datetime:
    return datetime.combine(start.date() + timedelta(days_later), at, start.tzinfo)


def _shown(moment: datetime) -> str:
    return f"{moment:%a %Y-%m-%d at %H:%M}"
