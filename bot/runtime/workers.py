"""At most one task for each conversation, and none for a conversation with nothing to do."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from bot.core.clock import Clock
from bot.core.errors import StoreError
from bot.kit.background import Bell, backoff

log = logging.getLogger(__name__)


Later = float | None
"""In how many seconds there is more to do: 0 for at once, None for not until woken."""


class Workers:
    """Runs `work` for each conversation that is woken.

    `work` does one piece of a conversation's work. A wake cuts short the wait that it asked for.
    """

    def __init__(self, work: Callable[[int], Awaitable[Later]], clock: Clock) -> None:
        self._work, self._clock = work, clock
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._bells: dict[int, Bell] = {}
        self._open = False

    def __len__(self) -> int:
        return len(self._tasks)

    def __contains__(self, conversation_id: int) -> bool:
        return conversation_id in self._tasks

    def open(self) -> None:
        self._open = True

    def wake(self, conversation_id: int) -> None:
        if self._open and conversation_id not in self._tasks:
            self._tasks[conversation_id] = asyncio.create_task(self._run(conversation_id))
        elif bell := self._bells.get(conversation_id):
            bell.ring()

    async def close(self, grace: float = 0) -> None:
        """Give running work `grace` seconds, then cancel it. What is left stays in the store for the next start."""
        try:
            await asyncio.sleep(0)  # let the wakes of the last commit arrive
            if grace and self._tasks:
                await asyncio.wait(self._tasks.values(), timeout=grace)
        finally:  # a second Ctrl-C ends the grace, not the closing
            self._open = False
            tasks = list(self._tasks.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, conversation_id: int) -> None:
        failures = 0
        try:
            while True:
                bell = self._bells[conversation_id] = Bell(self._clock)
                try:
                    later, failures = await self._work(conversation_id), 0
                except Exception as error:
                    later = backoff(failures := failures + 1, longest=60)
                    unexpected = not isinstance(error, StoreError)
                    log.error("Conversation %d will be tried again: %s", conversation_id, error, exc_info=unexpected)
                if later is None and not bell.rung:
                    return
                if later:
                    await bell.wait(later)
        finally:
            del self._tasks[conversation_id], self._bells[conversation_id]
