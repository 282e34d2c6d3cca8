"""Bookkeeping that is not worth a commit in every turn. A crash loses what came in the last moments."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from bot.core.clock import Clock
from bot.core.errors import StoreError
from bot.core.storage import Db, Store

Item = TypeVar("Item")

DELAY_SECONDS = 2


class WriteBehind(Generic[Item]):
    def __init__(self, store: Store, clock: Clock, write: Callable[[Db, Sequence[Item]], None]) -> None:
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
