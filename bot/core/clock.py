"""Time, behind one object so that tests can move it."""

import asyncio
import time
from datetime import UTC, datetime
from typing import Any


class Clock:
    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.now_ms() / 1000, UTC)

    async def wait(self, future: asyncio.Future[Any], seconds: float) -> bool:
        """Wait for `future`, and say whether it was done in time. It is never cancelled."""
        timer = asyncio.ensure_future(self.sleep(seconds))
        try:
            await asyncio.wait((future, timer), return_when=asyncio.FIRST_COMPLETED)
        finally:
            timer.cancel()
        return future.done()
