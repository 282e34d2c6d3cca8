"""Waking and cancellation, as the loops that run in the background share them."""

import asyncio

from bot.core.clock import Clock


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
