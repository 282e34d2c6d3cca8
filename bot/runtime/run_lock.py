"""The lock that lets only one process run a data folder's conversations."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bot.core.errors import CardloopError, StoreError
from bot.store.database import create_folder

FILE_NAME = "run.lock"
PATIENCE_SECONDS = 0.2  # `is_running` holds it for an instant, which must not keep a bot from starting


@contextmanager
def sole_runner(data_dir: Path) -> Iterator[None]:
    """Hold the data folder's run lock. The operating system frees this lock when the process dies, however it dies."""
    create_folder(data_dir)
    lock = FileLock(data_dir / FILE_NAME, timeout=PATIENCE_SECONDS, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise CardloopError(
            f"Another Cardloop is already running on {data_dir}, and only one may run its conversations. "
            "Talk to that one on its platform, stop it first, or give this one its own data_dir."
        ) from None
    except OSError as error:
        raise StoreError(f"Cannot write in {data_dir}: {error.strerror}. Set data_dir to another folder.") from None
    try:
        yield
    finally:
        lock.release()


def is_running(data_dir: Path) -> bool:
    if not (file := data_dir / FILE_NAME).exists():
        return False
    try:
        with FileLock(file, blocking=False):
            return False
    except Timeout:
        return True
    except OSError as error:
        raise StoreError(f"Cannot open {file}: {error.strerror}. Run this as the bot's user.") from None
