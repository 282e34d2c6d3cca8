"""Runs the jobs that features have scheduled, each at its time and exactly once."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta
from typing import Any

from bot.core.clock import Clock
from bot.core.errors import StoreError
from bot.core.feature import Features
from bot.core.storage import Job, Store, Topic, Tx
from bot.kit.background import Bell
from bot.store import jobs

log = logging.getLogger(__name__)

BATCH = 250  # people's messages are committed between batches
WATCH_SECONDS = 1
ARM_WITHIN_MS = 60_000


class Scheduler:
    def __init__(self, store: Store, clock: Clock, features: Features) -> None:
        self._store, self._clock, self._alarm = store, clock, _Alarm(clock)
        # A job whose feature is not loaded waits for a start that has it.
        self._features = {each.name: each for each in features.defining("run_job")}
        store.subscribe(jobs.CHANGED, lambda _: self.wake())

    def wake(self) -> None:
        """Look at the stored jobs again."""
        self._alarm.ring()

    async def serve(self) -> None:
        try:
            while True:
                began = self._clock.now_ms()
                due, next_time = await self._store.read(jobs.due, self._features, BATCH)
                if due:
                    await asyncio.gather(*map(self._run, due))  # they share a commit
                    continue
                await self._alarm.wait(next_time)
                if self._clock.now_ms() < began:
                    await self._store.persist(lambda tx: tx.announce(Topic.CLOCK_SET_BACK, 0))
        finally:
            self._alarm.close()

    async def _run(self, job: Job) -> None:
        def run(tx: Tx) -> None:
            if not jobs.take(tx, job):
                return
            try:
                self._features[job.feature].run_job(tx, job)
            except StoreError as error:  # the feature's own, which `persist` would wait out while no other job runs
                raise RuntimeError(error) from error
            if (again := jobs.get(tx, job.feature, job.conversation_id, job.id)) and again.due <= tx.clock.now_ms():
                jobs.postpone(tx, again)  # or a job that is always due would never let the store rest

        try:
            await self._store.persist(run)
        except Exception:
            log.exception("A job of the feature %s failed, and will be tried again.", job.feature)
            await self._store.persist(jobs.postpone, job)


class _Alarm:
    """Waits for a time. APScheduler rings on the dot, but misses a changed clock or a sleep, so we watch the clock."""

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
