"""A file that a working bot keeps touching, so that a health check needs no port."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bot.core.clock import Clock

FILE_NAME = "pulse"
BEAT_SECONDS = 10
STALE_SECONDS = 45


async def beat(data_dir: Path, clock: Clock, is_well: Callable[[], bool]) -> None:
    file = data_dir / FILE_NAME
    try:
        while True:
            if is_well():
                with suppress(OSError):  # the pulse then goes stale, which is the report
                    file.touch()
            await clock.sleep(BEAT_SECONDS)
    finally:
        with suppress(OSError):
            file.unlink()


def is_recent(data_dir: Path) -> bool:
    try:
        return time.time() - (data_dir / FILE_NAME).stat().st_mtime < STALE_SECONDS
    except OSError:
        return False
