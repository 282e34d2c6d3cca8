"""Starts and stops everything that runs in the background, in the order that loses nothing."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from bot.core.chat import NOBODY, Conversation, Role
from bot.core.clock import backoff
from bot.core.errors import CardloopError, ConfigError, StoreError
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.model import ToolSpec
from bot.core.storage import Db
from bot.runtime.host import Runtime
from bot.store import inbox, outbox
from bot.store.database import create_folder

log = logging.getLogger(__name__)

DAY_MS = 86_400_000
OUTSIDE_POLL_SECONDS = 0.5
GRACE_SECONDS = 1.0


@contextmanager
def sole_runner(data_dir: Path) -> Iterator[None]:
    """The operating system frees this lock when the process dies, however it dies."""
    create_folder(data_dir)
    lock = FileLock(data_dir / "run.lock", blocking=False, thread_local=False)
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


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[asyncio.Future[ConfigError]]:
    """Yields a future that is set if a service meets a fault that only the operator can mend."""
    fatal: asyncio.Future[ConfigError] = asyncio.get_running_loop().create_future()
    async with AsyncExitStack() as stack:  # unwound in reverse: services, turns, features, sends, connections
        stack.push_async_callback(_close_adapters, runtime)
        stack.push_async_callback(runtime.delivery.workers.close, GRACE_SECONDS)
        for feature in runtime.features:
            await feature.start(runtime)
            stack.push_async_callback(_stop_feature, runtime, feature)
        runtime.registry.check(runtime.config)
        stack.push_async_callback(runtime.loops.workers.close)
        stack.push_async_callback(runtime.dispatch.workers.close, GRACE_SECONDS)
        for workers in runtime.loops.workers, runtime.dispatch.workers, runtime.delivery.workers:
            workers.open()
        services: dict[str, Callable[[], Awaitable[None]]] = {
            "The watch on the store": partial(_take_up_stored_work, runtime),
            "Warming the model": partial(runtime.models.warm, partial(_owners_tools, runtime)),
            "Housekeeping": partial(_keep_house, runtime),
            **{f"The adapter {name}": adapter.listen for name, adapter in runtime.adapters.items()},
            **{f"The feature {feature.name}": partial(feature.serve, runtime) for feature in runtime.features},
        }
        tasks = [asyncio.create_task(_supervise(runtime, name, serve, fatal)) for name, serve in services.items()]
        stack.push_async_callback(_cancel, tasks)
        yield fatal


async def _supervise(
    runtime: Runtime, name: str, serve: Callable[[], Awaitable[None]], fatal: asyncio.Future[ConfigError]
) -> None:
    failures = 0
    while True:
        started = runtime.clock.now_ms()
        try:
            return await serve()
        except ConfigError as error:
            if not fatal.done():
                fatal.set_result(error)
            return None
        except Exception as error:
            log.error("%s failed and will start again: %s", name, error, exc_info=not isinstance(error, CardloopError))
        failures = 1 if runtime.clock.now_ms() - started > 60_000 else failures + 1
        await runtime.clock.sleep(backoff(failures, longest=60))


async def _take_up_stored_work(runtime: Runtime) -> None:
    """What the last run left, and then whatever other processes write."""
    seen = None
    while True:
        if (version := await runtime.store.outside_version()) != seen:
            for conversation_id in await runtime.store.read(inbox.with_work):
                runtime.loops.workers.wake(conversation_id)
                runtime.dispatch.workers.wake(conversation_id)
            for conversation_id in await runtime.store.read(outbox.with_work):
                runtime.delivery.workers.wake(conversation_id)
            seen = version
        await runtime.clock.sleep(OUTSIDE_POLL_SECONDS)


def _owners_tools(runtime: Runtime) -> list[ToolSpec]:
    """The first to write is most often an owner."""
    ctx = Context(runtime, Conversation(id=0, address=""), NOBODY, Role.OWNER, runtime.config.zone)
    return [tool.spec for tool in runtime.registry.offered(ctx).values()]


async def _keep_house(runtime: Runtime) -> None:
    def prune(db: Db) -> None:
        inbox.forget_seen(db, before=db.clock.now_ms() - 7 * DAY_MS)  # platforms redeliver for a day at most
        outbox.forget_failed(db, before=db.clock.now_ms() - 30 * DAY_MS)

    while True:
        await runtime.clock.sleep(3600)
        await runtime.store.persist(prune)


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _stop_feature(runtime: Runtime, feature: Feature) -> None:
    try:
        await feature.stop(runtime)
    except Exception:
        log.exception("The feature %s did not stop cleanly.", feature.name)


async def _close_adapters(runtime: Runtime) -> None:
    for adapter in runtime.adapters.values():
        await adapter.close()
