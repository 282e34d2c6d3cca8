"""What stored reminders add to start-up, and how soon a crowd that is due together reaches the outbox."""

import asyncio
import statistics
import time

from benchmarks.stage import DAY_MS, scenario
from bot.core.chat import Role, Sender
from bot.core.storage import Tx
from bot.features.reminders import store as reminders
from bot.features.reminders.schedules import Schedule
from bot.features.reminders.store import Reminder
from bot.store import conversations
from bot.testing import Scenario

STORED, PEOPLE, STARTS = 100_000, 1000, 5


def store(tx: Tx, label: str, count: int, due: int) -> None:
    for number in range(count):
        sender = Sender(address=f"test:{1000 + number % PEOPLE}")
        here = conversations.ensure(tx, sender.address).id
        reminder = Reminder(here, sender, Role.GUEST, "Take the pills", False, Schedule(due, "0 9 * * *"))
        reminders.add(tx, f"{label}-{number}", reminder)


async def start_up(bot: Scenario) -> float:
    """Until a command is answered."""
    seconds = []
    for _ in range(STARTS):
        await bot.stop()
        began = time.perf_counter()
        await bot.start()
        await bot.ana.say("/reminders")
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


async def measure(sized):
    stored, crowd = sized(STORED), sized(PEOPLE)
    async with scenario(access={"policy": "open"}) as bot:
        clock = bot.clock
        yield "start-up with none, ms", await start_up(bot) * 1000
        await bot.host.store.write(store, "later", stored, clock.now_ms() + DAY_MS)
        yield f"start-up with {stored}, ms", await start_up(bot) * 1000

        await bot.host.store.write(store, "crowd", crowd, due := clock.now_ms() + 3000)
        while bot.sql("SELECT 1 FROM reminders WHERE due <= ? LIMIT 1", due):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        yield f"until the outbox has {crowd}, ms", clock.now_ms() - due
        await bot.settled()
        yield "until all are sent, ms", clock.now_ms() - due
        yield "sent", sum(message.text.startswith("⏰") for chat in bot.platform.sent.values() for message in chat)
