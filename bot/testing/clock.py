"""A clock that moves only when a test moves it, and a way to wait for what runs in the background."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TypeVar, cast, overload

from bot.core.clock import Clock

START = datetime(2027, 3, 1, 12, 0, tzinfo=UTC)

T = TypeVar("T")


class FakeClock(Clock):
    """Stands still, at first on Monday 1 March 2027 at 12:00 UTC. A sleep ends once the clock is moved past it."""

    def __init__(self, start: datetime = START) -> None:
        self.ms = int(start.timestamp() * 1000)
        self.sleepers: dict[asyncio.Future[None], int] = {}  # with when each is due

    def now_ms(self) -> int:
        return self.ms

    async def sleep(self, seconds: float) -> None:
        if seconds <= 0:
            return await asyncio.sleep(0)
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.sleepers[future] = self.ms + round(seconds * 1000)
        try:
            return await future
        finally:
            del self.sleepers[future]

    def advance(self, seconds: float) -> None:
        """Jump ahead, without waiting for what that wakes. `Scenario.advance` waits."""
        self.ms += round(seconds * 1000)
        for future, due in self.sleepers.items():
            if due <= self.ms and not future.done():
                future.set_result(None)

    def set_back(self, seconds: int) -> None:
        """Jump back, as when the system's clock is corrected. Sleeps under way last as long as they would have."""
        self.ms -= seconds * 1000
        for future in self.sleepers:
            self.sleepers[future] -= seconds * 1000

    async def run_until(self, probe: Callable[[], Awaitable[T | None] | T | None], step: float = 1) -> T:
        """Let time pass, `step` seconds at a go, until `probe` holds."""
        return cast(T, await until(probe, between=lambda: self.advance(step)))


class InstantClock(FakeClock):
    """A clock on which every sleep is over at once, and is noted in `slept`."""

    def __init__(self) -> None:
        super().__init__()
        self.slept: list[float] = []

    async def sleep(self, seconds: float) -> None:
        self.slept.append(seconds)
        self.advance(seconds)
        await asyncio.sleep(0)


@overload
async def until(
    probe: Callable[[], Awaitable[T | None]], timeout: float = ..., between: Callable[[], object] = ...
) -> T: ...
@overload
async def until(probe: Callable[[], T | None], timeout: float = ..., between: Callable[[], object] = ...) -> T: ...
async def until(
    probe: Callable[[], object], timeout: float = 90, between: Callable[[], object] = lambda: None
) -> object:
    """Wait for a truthy result of `probe`, which may be async. The time-out only keeps a failure from hanging."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        found = probe()
        if found := await found if inspect.isawaitable(found) else found:
            return found
        assert time.monotonic() < deadline, "it never happened"
        between()
        await asyncio.sleep(0.004)
