"""Starts and stops everything that runs in the background, in the order that loses nothing."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from bot.core.chat import NOBODY, Conversation, Role
from bot.core.errors import CardloopError, ConfigError
from bot.core.feature import Feature, in_start_order
from bot.core.host import Context
from bot.core.model import ToolSpec
from bot.kit.background import backoff
from bot.runtime import liveness
from bot.runtime.host import Runtime
from bot.store import events, inbox, outbox

log = logging.getLogger(__name__)

DAY_MS = 86_400_000
OUTSIDE_POLL_SECONDS = 0.5
GRACE_SECONDS = 1.0
PRUNED_AT_ONCE = 250  # every other write waits for each batch
CLOCK_WATCH_SECONDS = 20
CLOCK_SLACK_MS = 60_000
TURN_GRACE_SECONDS = 4.0  # with the rest of a stop, inside the ten seconds that Docker allows


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[asyncio.Future[ConfigError]]:
    """Run the bot's features, workers and adapters.

    Yields a future that is set if a service meets a fault that only the operator can mend.
    """
    fatal: asyncio.Future[ConfigError] = asyncio.get_running_loop().create_future()
    async with AsyncExitStack() as stack:  # unwound in reverse: services, turns, features, sends, connections
        stack.push_async_callback(_close_adapters, runtime)
        stack.push_async_callback(runtime.delivery.workers.close, GRACE_SECONDS)
        for feature in in_start_order(runtime.features):
            await feature.start(runtime)
            stack.push_async_callback(_stop_feature, runtime, feature)
        runtime.registry.check(runtime.config)
        stack.push_async_callback(runtime.loops.workers.close)
        stack.push_async_callback(runtime.dispatch.workers.close, GRACE_SECONDS)
        for workers in runtime.loops.workers, runtime.dispatch.workers, runtime.delivery.workers:
            workers.open()
        services: dict[str, Callable[[], Awaitable[None]]] = {
            "The watch on the store": partial(_take_up_stored_work, runtime),
            "The scheduler": runtime.scheduler.serve,
            "Warming the model": partial(runtime.models.warm, partial(_owners_tools, runtime)),
            "The watch on the clock": partial(_watch_clock, runtime),
            "Housekeeping": partial(_keep_house, runtime),
            "The liveness file": partial(
                liveness.beat, runtime.config.data_dir, runtime.clock, lambda: not runtime.store.problem
            ),
            **{f"The feature {feature.name}": partial(feature.serve, runtime) for feature in runtime.features},
        }
        listeners = [
            asyncio.create_task(_supervise(runtime, f"The adapter {name}", adapter.listen, fatal))
            for name, adapter in runtime.adapters.items()
        ]
        tasks = [asyncio.create_task(_supervise(runtime, name, serve, fatal)) for name, serve in services.items()]
        stack.push_async_callback(_cancel, [*listeners, *tasks])
        stack.push_async_callback(_let_turns_finish, runtime, listeners)
        yield fatal


async def _let_turns_finish(runtime: Runtime, listeners: list[asyncio.Task[None]]) -> None:
    """Give running turns a moment to end.

    Only when a bot that serves platforms is cancelled, as by a signal. Cancelling it again ends the wait.
    """
    if listeners and (this_task := asyncio.current_task()) and this_task.cancelling() == 1:
        await _cancel(listeners)
        if len(runtime.loops.workers):
            log.info("Running turns have %g s to finish. A second signal stops them now.", TURN_GRACE_SECONDS)
        await runtime.loops.workers.close(TURN_GRACE_SECONDS)  # features still serve: a turn's tools need them


async def _supervise(
    runtime: Runtime, name: str, serve: Callable[[], Awaitable[None]], fatal: asyncio.Future[ConfigError]
) -> None:
    failures = 0
    while True:
        started = runtime.clock.now_ms()
        try:
            return await asyncio.ensure_future(serve())  # so that only a stop counts as cancelling this task
        except ConfigError as error:
            if not fatal.done():
                fatal.set_result(error)
            return None
        except Exception as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            log.error("%s failed and will start again: %s", name, cause, exc_info=not isinstance(cause, CardloopError))
        if (this_task := asyncio.current_task()) and this_task.cancelling():
            return None  # it failed as it was being stopped
        failures = 1 if runtime.clock.now_ms() - started > 60_000 else failures + 1
        await runtime.clock.sleep(backoff(failures, longest=60))


async def _take_up_stored_work(runtime: Runtime) -> None:
    """Wake the workers for what the last run left, and then for whatever other processes write."""
    seen = None
    while True:
        if (version := await runtime.store.outside_version()) != seen:
            for conversation_id in await runtime.store.read(inbox.with_work):
                runtime.loops.workers.wake(conversation_id)
                runtime.dispatch.workers.wake(conversation_id)
            for conversation_id in await runtime.store.read(outbox.with_work):
                runtime.delivery.workers.wake(conversation_id)
            runtime.scheduler.wake()
            seen = version
        await runtime.clock.sleep(OUTSIDE_POLL_SECONDS)


def _owners_tools(runtime: Runtime) -> list[ToolSpec]:
    """The tools to warm the model with. The first to write is most often an owner."""
    ctx = Context(runtime, Conversation(id=0, address=""), NOBODY, Role.OWNER, runtime.config.zone)
    return [tool.spec for tool in runtime.registry.offered(ctx).values()]


async def _watch_clock(runtime: Runtime) -> None:
    latest = await runtime.store.read(events.latest_time)
    while True:
        earlier, latest = latest, runtime.clock.now_ms()
        if earlier - latest > CLOCK_SLACK_MS:
            log.warning(
                "The system clock has gone back about %d min. Nothing is lost, but reminders follow the clock: "
                "if it is wrong now, set it right.",
                round((earlier - latest) / 60_000),
            )
        await runtime.clock.sleep(CLOCK_WATCH_SECONDS)


async def _keep_house(runtime: Runtime) -> None:
    store, clock = runtime.store, runtime.clock
    while True:
        await clock.sleep(3600)
        await store.persist(outbox.forget_failed, before=clock.now_ms() - 30 * DAY_MS)
        long_ago, last = clock.now_ms() - 7 * DAY_MS, ("", "")  # platforms redeliver for a day at most
        while old := await store.read(inbox.seen_before, long_ago, last, PRUNED_AT_ONCE):
            await store.persist(inbox.forget_seen, old)
            last = old[-1]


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
