"""What stored reminders add to start-up, and how soon a crowd that is due together reaches the outbox."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from bot.core.chat import Role, Sender
from bot.core.clock import Clock
from bot.core.storage import Db
from bot.store import conversations, reminders
from bot.store.reminders import Reminder, Schedule
from tests.support.model import FakeModel
from tests.support.scenario import Scenario

STORED, PEOPLE, STARTS = 100_000, 1000, 5
DAY_MS = 86_400_000


def store(db: Db, label: str, count: int, due: int) -> None:
    for number in range(count):
        sender = Sender(address=f"test:{1000 + number % PEOPLE}")
        here = conversations.ensure(db, sender.address).id
        reminder = Reminder(here, sender, Role.GUEST, "Take the pills", False, Schedule(due, "0 9 * * *"))
        reminders.add(db, f"{label}-{number}", reminder)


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


async def main() -> None:
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        async with FakeModel() as model:
            bot = await Scenario(Path(folder), model, clock, {"access": {"policy": "open"}}, ()).start()
            empty = await start_up(bot)
            await bot.host.store.write(store, "later", STORED, clock.now_ms() + DAY_MS)
            print(f"start_up_empty_s {empty:.3f}\nstart_up_with_{STORED}_s {await start_up(bot):.3f}")

            await bot.host.store.write(store, "crowd", PEOPLE, due := clock.now_ms() + 3000)
            while bot.sql("SELECT 1 FROM reminders WHERE due <= ? LIMIT 1", due):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            print(f"outbox_has_{PEOPLE}_s {(clock.now_ms() - due) / 1000:.3f}")
            await bot.settled()
            print(f"all_sent_s {(clock.now_ms() - due) / 1000:.3f}")
            print("sent", sum(message.text.startswith("⏰") for chat in bot.platform.sent.values() for message in chat))
            await bot.stop()


if __name__ == "__main__":
    asyncio.run(main())
