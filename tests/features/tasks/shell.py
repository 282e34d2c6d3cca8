"""What the tests of tasks share. Jobs run in real time, while the bot's clock moves only when a test moves it."""

import asyncio
import fcntl
import json
import os
from pathlib import Path

from bot.testing import until, workspace_in

PUBLIC = "127.0.0.2"  # stands for the public web, once web.allow_networks has it
ALWAYS = "Always in this chat"
WAITS = "echo run >> runs; until [ -e go ]; do sleep 0.02; done; echo 'disk full' | tr a-z A-Z; exit 3"
REPL = 'echo banner; while read -r n; do echo "got $n"; done'
# The lock is held by a child that has left its session and ignores polite signals.
STUBBORN = """setsid flock lock sh -c 'trap "" HUP TERM; touch locked; sleep 60' & wait"""


def workspace(bot, person=None):
    return workspace_in(bot.folder, (person or bot.ana).address)


def job_folders(bot):
    return [path for path in (bot.folder / "data" / "jobs").glob("*") if path.is_dir()]


def statuses(bot):
    return [json.loads(task).get("status", "running") for (task,) in bot.sql("SELECT task FROM tasks")]


def reports(bot, text):
    """The stored results and inputs that hold `text`."""
    query = "SELECT type FROM events WHERE type IN ('action_command', 'external_input') AND instr(content, ?)"
    return [kind for (kind,) in bot.sql(query, text)]


def notices(person):
    return [text for text in person.replies if text.startswith("🔔 Task")]


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def supervisor(bot, task):
    return int((bot.folder / "data" / "jobs" / task["task_id"] / "pid").read_text())


def is_gone(pid):
    """A zombie counts: tmux can miss a pane's exit, and then reaps it only with the next."""
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except ProcessLookupError:
        return True
    except FileNotFoundError:
        return False


async def run(person, command, **arguments):
    """With the clock stopped, the dense window lasts until the command ends."""
    return json.loads(await person.use("exec", command=command, **arguments))


def questions(person):
    return [message for message in person.sent if message.buttons]


async def decided(person, button, call):
    """The result of a call that must put a question to this person."""
    before, result = len(questions(person)), asyncio.ensure_future(call)
    await until(lambda: result.done() or questions(person)[before:])
    assert not result.done(), f"Nobody was asked: {result.result()}"
    await person.press(questions(person)[before], button)
    return await result


async def launched(bot, count=1):
    await until(lambda: sum((folder / "pid").exists() for folder in job_folders(bot)) >= count)


async def background(person, command=WAITS, **arguments):
    bot, before = person.scenario, len(job_folders(person.scenario))
    result = asyncio.ensure_future(run(person, command, **arguments))
    await launched(bot, before + 1)
    await bot.clock.run_until(result.done)
    assert result.result()["status"] == "running"
    return result.result()


async def as_time_passes(bot, call):
    result = asyncio.ensure_future(call)
    await bot.clock.run_until(result.done, step=0.05)
    return result.result()


async def let_pass(bot, seconds):
    for _ in range(seconds):
        bot.clock.advance(1)
        await asyncio.sleep(0.005)
    await bot.settled()
