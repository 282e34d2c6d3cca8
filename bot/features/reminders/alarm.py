"""Waits for the next due time."""

from datetime import UTC, datetime, timedelta
from typing import Any

from bot.core.clock import Clock
from bot.core.waiting import Bell

WATCH_SECONDS = 1
ARM_WITHIN_MS = 60_000


class Alarm:
    """APScheduler rings on the dot. Its timer notices neither a changed clock nor a sleep, so the clock is watched."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._bell = clock, Bell(clock)
        self.ring = self._bell.ring
        self._scheduler: Any = None

    async def wait(self, due: int | None) -> None:
        """Until `due`, a `ring` or a clock that is set back. With None, until a `ring`."""
        await (self._bell.wait() if due is None else self._watch(due))
        self._bell.reset()

    def close(self) -> None:
        if scheduler := self._scheduler:
            self._scheduler = None
            scheduler.shutdown(wait=False)

    async def _watch(self, due: int) -> None:
        began, armed = self._clock.now_ms(), False
        while began <= (now := self._clock.now_ms()) < due:
            if not armed and due - now <= ARM_WITHIN_MS:
                self._arm(due)
                armed = True
            if await self._bell.wait(WATCH_SECONDS):
                return

    def _arm(self, due: int) -> None:
        if not self._scheduler:
            from apscheduler.executors.debug import DebugExecutor  # type: ignore[import-untyped]
            from apscheduler.schedulers.asyncio import AsyncIOScheduler  # type: ignore[import-untyped]

            # This executor calls the job on the event loop, with no thread or task to clean up.
            self._scheduler = AsyncIOScheduler(timezone=UTC, executors={"default": DebugExecutor()})
            self._scheduler.start()
        at = datetime.now(UTC) + timedelta(milliseconds=due - self._clock.now_ms())
        self._scheduler.add_job(
            self.ring, "date", run_date=at, id="next", replace_existing=True, misfire_grace_time=None
        )
