"""A clock that moves only when a test moves it, and a way to wait for what runs in the background."""

import asyncio
import inspect
import time
from datetime import UTC, datetime

from bot.core.clock import Clock

START = datetime(2027, 3, 1, 12, 0, tzinfo=UTC)


class FakeClock(Clock):
    def __init__(self, start=START):
        self.ms = int(start.timestamp() * 1000)
        self.sleepers = {}  # future -> when it is due

    def now_ms(self):
        return self.ms

    async def sleep(self, seconds):
        if seconds <= 0:
            return await asyncio.sleep(0)
        future = asyncio.get_running_loop().create_future()
        self.sleepers[future] = self.ms + round(seconds * 1000)
        try:
            return await future
        finally:
            del self.sleepers[future]

    def advance(self, seconds):
        self.ms += round(seconds * 1000)
        for future, due in self.sleepers.items():
            if due <= self.ms and not future.done():
                future.set_result(None)

    def set_back(self, seconds):
        """As when the system's clock is corrected: sleeps under way last as long as they would have."""
        self.ms -= seconds * 1000
        for future in self.sleepers:
            self.sleepers[future] -= seconds * 1000

    async def run_until(self, probe, step=1):
        """Let time pass, `step` seconds at a go, until `probe` holds."""
        return await until(probe, between=lambda: self.advance(step))


class InstantClock(FakeClock):
    """Every sleep is over at once, and noted in `slept`."""

    def __init__(self):
        super().__init__()
        self.slept = []

    async def sleep(self, seconds):
        self.slept.append(seconds)
        self.advance(seconds)
        await asyncio.sleep(0)


async def until(probe, timeout=90, between=lambda: None):
    """The first truthy result of `probe`, which may be async. The time-out only keeps a failure from hanging."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        found = probe()
        if found := await found if inspect.isawaitable(found) else found:
            return found
        assert time.monotonic() < deadline, "it never happened"
        between()
        await asyncio.sleep(0.004)
