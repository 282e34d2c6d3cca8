"""At most one task for each conversation, and none for a conversation with nothing to do."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from bot.core.clock import Clock, backoff
from bot.core.errors import StoreError

log = logging.getLogger(__name__)


class Workers:
    """`work` does one piece of a conversation's work and says whether it knows of more."""

    def __init__(self, work: Callable[[int], Awaitable[bool]], clock: Clock) -> None:
        self._work, self._clock = work, clock
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._woken: set[int] = set()
        self._open = False

    def __len__(self) -> int:
        return len(self._tasks)

    def open(self) -> None:
        self._open = True

    def wake(self, conversation_id: int) -> None:
        if not self._open:
            return
        self._woken.add(conversation_id)
        if conversation_id not in self._tasks:
            self._tasks[conversation_id] = asyncio.create_task(self._run(conversation_id))

    async def close(self, grace: float = 0) -> None:
        """Give running work `grace` seconds, then cancel it. What is left stays in the store for the next start."""
        await asyncio.sleep(0)  # let the wakes of the last commit arrive
        if grace and self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=grace)
        self._open = False
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, conversation_id: int) -> None:
        failures = 0
        try:
            while conversation_id in self._woken:
                self._woken.discard(conversation_id)
                try:
                    more, failures = await self._work(conversation_id), 0
                except Exception as error:
                    more, failures = True, failures + 1
                    unexpected = not isinstance(error, StoreError)
                    log.error("Conversation %d will be tried again: %s", conversation_id, error, exc_info=unexpected)
                    await self._clock.sleep(backoff(failures, longest=60))
                if more:
                    self._woken.add(conversation_id)
        finally:
            del self._tasks[conversation_id]
