"""Helpers for work that runs in the background: repeating it, waking it, retrying it and writing it down later."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from bot.core.clock import Clock
from bot.core.errors import StoreError
from bot.core.storage import Store, Tx


async def every(
    clock: Clock, seconds: float, work: Callable[[], Awaitable[object]], *, first: float | None = None
) -> None:
    """Repeat `work` until cancelled, with a pause of `seconds` before each run. `first` is the first pause, if other.

    An error ends it. In a feature's `serve`, the bot then logs that and starts it again.
    """
    await clock.sleep(seconds if first is None else first)
    while True:
        await work()
        await clock.sleep(seconds)


class Bell:
    """Ends a loop's wait. The loop resets it before it looks for work, so no ring can fall between the two."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.reset()

    @property
    def rung(self) -> bool:
        return self._rung.done()

    def ring(self) -> None:
        if not self.rung:
            self._rung.set_result(None)

    def reset(self) -> None:
        self._rung: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether it has rung in time."""
        if seconds is None:
            await asyncio.wait([self._rung])
            return True
        return await self._clock.wait(self._rung, seconds)


def is_cancelled() -> bool:
    """Whether this very task is being cancelled. `CancelledError` also comes from awaiting another that was."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def backoff(attempt: int, longest: float) -> float:
    """Seconds to wait after the `attempt`-th failure in a row: 1, 2, 4 and so on, up to `longest`."""
    return min(2.0 ** min(attempt - 1, 16), longest)


Item = TypeVar("Item")
DELAY_SECONDS = 2


class WriteBehind(Generic[Item]):
    """Bookkeeping that is not worth a commit in every turn. A crash loses what came in the last moments."""

    def __init__(self, store: Store, clock: Clock, write: Callable[[Tx, Sequence[Item]], None]) -> None:
        self._store, self._clock, self._write = store, clock, write
        self._items: list[Item] = []
        self._waiting = asyncio.Event()
        self._flushing = asyncio.Lock()

    def add(self, item: Item) -> None:
        self._items.append(item)
        self._waiting.set()

    async def flush(self) -> None:
        """Returns once all that was added before is on disk."""
        async with self._flushing:
            items, self._items = self._items, []
            self._waiting.clear()
            try:
                if items:
                    await self._store.write(self._write, items)
            except StoreError:
                self._items[:0] = items
                self._waiting.set()
                raise

    async def keep_flushing(self) -> None:
        while True:
            await self._waiting.wait()
            await self._clock.sleep(DELAY_SECONDS)
            await self.flush()
