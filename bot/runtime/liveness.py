"""Shows that a bot is running: the lock that only one process may hold, and a file that it keeps touching."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bot.core.clock import Clock
from bot.core.errors import StoreError
from bot.kit.attaching import AlreadyRunning
from bot.store.database import create_folder

LOCK_FILE = "run.lock"
PATIENCE_SECONDS = 0.2  # `is_running` holds it for an instant, which must not keep a bot from starting


@contextmanager
def sole_runner(data_dir: Path) -> Iterator[None]:
    """Hold the data folder's run lock. The operating system frees this lock when the process dies, however it dies."""
    create_folder(data_dir)
    lock = FileLock(data_dir / LOCK_FILE, timeout=PATIENCE_SECONDS, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise AlreadyRunning(
            f"Another Cardloop is already running on {data_dir}, and only one may run its conversations. "
            "Talk to that one with `cardloop chat`, stop it first, or give this one its own data_dir."
        ) from None
    except OSError as error:
        raise StoreError(f"Cannot write in {data_dir}: {error.strerror}. Set data_dir to another folder.") from None
    try:
        yield
    finally:
        lock.release()


def is_running(data_dir: Path) -> bool:
    if not (file := data_dir / LOCK_FILE).exists():
        return False
    try:
        with FileLock(file, blocking=False):
            return False
    except Timeout:
        return True
    except OSError as error:
        raise StoreError(f"Cannot open {file}: {error.strerror}. Run this as the bot's user.") from None


PULSE_FILE = "pulse"
BEAT_SECONDS = 10
STALE_SECONDS = 45


async def beat(data_dir: Path, clock: Clock, is_well: Callable[[], bool]) -> None:
    file = data_dir / PULSE_FILE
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
        return time.time() - (data_dir / PULSE_FILE).stat().st_mtime < STALE_SECONDS
    except OSError:
        return False
