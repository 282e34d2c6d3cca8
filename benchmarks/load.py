"""200, 2,000 and then 10,000 people write at once, to a model that answers at once and to one that is slow."""

import asyncio
from contextlib import suppress

from benchmarks.stage import PATIENCE_SECONDS, percentile, plain_answer, scratch, served

CROWDS = (200, 2000, 10_000)
LONGEST_WAIT_SECONDS = 90


class Gathering:
    """A model that answers no one until everyone is waiting for it, which is the worst that a slow one can do."""

    def __init__(self, bot, users):
        self._bot, self._users, self._everyone = bot, users, asyncio.Event()
        self.waiting = self.most_waiting = self.descriptors = 0

    async def __call__(self, seen):
        if not seen.tools:  # work in the background
            return plain_answer(seen)
        self.waiting += 1
        self.most_waiting = max(self.most_waiting, self.waiting)
        if self.waiting == self._users:
            self._release()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._everyone.wait(), LONGEST_WAIT_SECONDS)
        self._release()
        self.waiting -= 1
        return plain_answer(seen)

    def _release(self):
        if not self._everyone.is_set():
            self.descriptors = self._bot.descriptors
            self._everyone.set()


async def rush(bot, users):
    cpu = bot.cpu_seconds
    waits, rate = await bot.crowd(users, turns=1)
    yield "turns a second", rate
    yield "CPU a turn, ms", (bot.cpu_seconds - cpu) * 1000 / users
    yield "wait p50, s", percentile(waits, 0.5) / 1000
    yield "longest wait, s", max(waits) / 1000
    yield "memory, MB", bot.memory_mb


async def measure(sized):
    """It ends at the first crowd that makes the bot complain, or leaves someone unanswered."""
    for slow in False, True:
        with scratch() as folder:
            async with served(folder) as bot:
                for users in map(sized, CROWDS):
                    name = f"{'slow' if slow else 'instant'} model, {users} users"
                    bot.model.default = gathering = Gathering(bot, users) if slow else plain_answer
                    try:
                        async for label, value in rush(bot, users):
                            yield f"{name}: {label}", value
                    except TimeoutError:
                        yield f"{name}: gave out", f"someone had no answer in {PATIENCE_SECONDS} s"
                        break
                    if slow:
                        yield f"{name}: calls open at once", gathering.most_waiting
                        yield f"{name}: descriptors", gathering.descriptors
                    if complaints := bot.complaints:
                        yield f"{name}: gave out", f"{len(complaints)} complaints, the first being {complaints[0]}"
                        break
