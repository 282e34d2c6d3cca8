"""What the adapters of chat platforms share: tasks that run beside the turns, and downloads that are tried again."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from aiohttp import ClientError, ClientResponse, ClientResponseError, ClientSession, ClientTimeout

from bot.core.clock import Clock
from bot.core.errors import CardloopError
from bot.kit.background import backoff

T = TypeVar("T")

TRANSFER_ATTEMPTS = 3
TRANSFER_SECONDS = 120


class TaskSet:
    """Holds tasks that nobody awaits, such as typing signs, until each is done."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def __iter__(self) -> Iterator[asyncio.Task[None]]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task


async def cancel_all(tasks: Iterable[asyncio.Task[Any] | None]) -> None:
    """Cancel the tasks and wait until they have ended. Their errors are dropped, and None is skipped."""
    started = [task for task in tasks if task]
    for task in started:
        task.cancel()
    await asyncio.gather(*started, return_exceptions=True)


class DownloadError(Exception):
    """One failed attempt at a download. Its message says why, and must not quote the URL, which is often a secret."""

    def __init__(self, why: str, *, final: bool = False, after: float = 0) -> None:
        """`final` means that another attempt would fail too. `after` is the pause that the server asked for."""
        super().__init__(why)
        self.final, self.after = final, after


def failure_name(error: Exception) -> str:
    """Name a failed request by its HTTP status or else its error's type, since the error's text may quote the URL."""
    return f"HTTP {error.status}" if isinstance(error, ClientResponseError) and error.status else type(error).__name__


async def retry_download(clock: Clock, attempt: Callable[[], Awaitable[T]], failure: str) -> T:
    """Run `attempt` until it raises no `DownloadError`, a few times at most.

    Giving up raises `CardloopError` with `failure`, in which `{why}` stands for the last error.
    """
    for number in range(1, TRANSFER_ATTEMPTS + 1):
        try:
            return await attempt()
        except DownloadError as error:
            why, pause = str(error), error.after or backoff(number, longest=10)
            if error.final or number == TRANSFER_ATTEMPTS:
                break
        await clock.sleep(pause)
    raise CardloopError(failure.format(why=why))  # outside `except`, so that no error with the URL is chained to it


@asynccontextmanager
async def open_download(session: ClientSession, url: str) -> AsyncIterator[ClientResponse]:
    """Request a file. A failure, now or while its body is read, raises `DownloadError`."""
    try:
        async with session.get(url, raise_for_status=True, timeout=ClientTimeout(TRANSFER_SECONDS)) as response:
            yield response
    except (ClientError, TimeoutError, ValueError) as error:
        is_refusal = isinstance(error, ClientResponseError) and 400 <= error.status < 500
        raise DownloadError(failure_name(error), final=is_refusal or isinstance(error, ValueError)) from None
