"""Runs the checks that are owed, and reports what they find.

A job only marks its watch as due. The mark is cleared in the transaction that stores the reading and queues the change,
so a check that a kill interrupts is made again, and no change is lost or reported twice.
"""

import asyncio
import logging
from dataclasses import replace

from bot import CardloopError, Host, Input, Job, Outgoing, ToolError, Topic, Tx, Words
from bot.features.watches import sources, store
from bot.features.watches.changes import Reading
from bot.features.watches.sources import Outcome
from bot.features.watches.store import Watch
from bot.kit.background import Bell
from bot.kit.links import found_in
from bot.kit.secrets import redact
from bot.kit.text import well_formed

log = logging.getLogger(__name__)

MAX_AT_ONCE = 4
FAILURES_TOLD = 3
RETRY_SECONDS = 900
DEFAULT_PROMPT = "Tell me what has changed."

FAILING = Words(
    "⚠️ Watch {name} has failed {count} times in a row: {why}\n"
    "I will keep trying, and say when it works again. To end it: /reminders cancel {id}",
    "⚠️ 监视 {name} 已连续失败 {count} 次：{why}\n我会继续尝试，恢复后会告诉你。要结束它：/reminders cancel {id}",
)
WORKING = Words("Watch {name} works again.", "监视 {name} 已恢复正常。")


def fall_due(tx: Tx, job: Job) -> None:
    """Owe the watch one check, however many it has missed, and schedule the next."""
    if not (watch := store.get(tx, int(job.id))):
        return
    now, gap = tx.clock.now_ms(), watch.seconds * 1000
    store.schedule(tx, watch, job.due + gap if now - job.due < gap // 10 else now + gap)
    # The last reading stays meanwhile, so what changes is found by the first check afterwards.
    if not tx.queues(watch.conversation_id).is_blocked() and not store.waiting_changes(tx, watch):
        store.mark_due(tx, watch)


def _bring_forward(tx: Tx) -> None:
    """Move up the checks that were scheduled while the clock was ahead."""
    for job in tx.jobs(store.NAME):
        if (watch := store.get(tx, int(job.id))) and job.due > (latest := tx.clock.now_ms() + watch.seconds * 1000):
            store.schedule(tx, watch, latest)


class Checker:
    """Runs the checks that are owed, a few at a time, and ends those of watches that have gone."""

    def __init__(self, host: Host) -> None:
        self._host, self._bell = host, Bell(host.clock)
        self._running: dict[int, asyncio.Task[None]] = {}
        self._choosing = asyncio.Lock()
        host.store.subscribe(store.CHANGED, lambda _: self._bell.ring())
        self._clock_was_set_back = True  # it may have been while the bot was down
        host.store.subscribe(Topic.CLOCK_SET_BACK, self._note_set_back)

    def _note_set_back(self, _: int) -> None:
        self._clock_was_set_back = True
        self._bell.ring()

    async def serve(self) -> None:
        try:
            while True:
                self._bell.reset()
                if self._clock_was_set_back:
                    self._clock_was_set_back = False
                    if await self._host.store.read(store.count):
                        await self._host.store.persist(_bring_forward)
                await self.catch_up()
                await self._bell.wait()
        finally:
            await self._end(list(self._running))

    async def catch_up(self) -> None:
        """Start and end checks to match the store. Once it returns, none runs that is not owed."""
        async with self._choosing:
            await self._end([each for each, check in self._running.items() if check.done()])
            due = await self._host.store.read(store.due)
            await self._end([each for each in self._running if each not in due])
            for watch_id in [each for each in due if each not in self._running][: MAX_AT_ONCE - len(self._running)]:
                self._running[watch_id] = asyncio.create_task(self._check(watch_id))
                self._running[watch_id].add_done_callback(lambda _: self._bell.ring())

    async def _end(self, watch_ids: list[int]) -> None:
        checks = [self._running.pop(watch_id) for watch_id in watch_ids]
        for check in checks:
            check.cancel()
        if checks:
            await asyncio.wait(checks)

    async def _check(self, watch_id: int) -> None:
        host = self._host
        try:
            watch, old = await host.store.read(lambda tx: (store.get(tx, watch_id), store.last_reading(tx, watch_id)))
            if not watch or not (ctx := await host.context(watch.conversation_id, watch.sender)):
                await host.store.persist(store.clear_due, watch_id)
                return
            outcome = await sources.check(replace(ctx, role=min(ctx.role, watch.role), turn=watch.turn), watch, old)
            await host.store.persist(_record, host, watch_id, old, outcome)
        except CardloopError as error:
            await host.store.persist(_record_failure, watch_id, error)
        except Exception as error:
            log.exception("The check of watch %d failed.", watch_id)
            await host.store.persist(_record_failure, watch_id, ToolError(f"{type(error).__name__}; see the log."))


def _record(tx: Tx, host: Host, watch_id: int, old: Reading | None, outcome: Outcome) -> None:
    if not store.clear_due(tx, watch_id) or not (watch := store.get(tx, watch_id)):
        return
    if store.failures(tx, watch) >= FAILURES_TOLD:
        _tell(tx, watch, WORKING)
    store.set_failures(tx, watch, 0)
    if not old or old.lines != outcome.reading.lines:
        store.remember(tx, watch, outcome.reading)
    if not outcome.change:
        return
    text = host.prompts.get(
        "watch-changed.md",
        id=watch.id,
        person=watch.sender.name or watch.sender.address,
        target=watch.target,
        prompt=watch.prompt or DEFAULT_PROMPT,
        change=outcome.change,
    )
    item = Input(
        text=text,
        time=tx.clock.now_ms(),
        source=store.SOURCE,
        sender=watch.sender,
        role=watch.role,
        scheduled=watch.name(),
        metadata={store.SOURCE: watch.id},
        origin=watch.origin,
        sources=tuple(dict.fromkeys((*(old.sources if old else ()), *outcome.reading.sources))),
        outside=True,
        # A command may print an address that the model wrote.
        addresses=(watch.url, *found_in(outcome.change)) if watch.url else (),
    )
    tx.wake(watch.conversation_id, item)


def _record_failure(tx: Tx, watch_id: int, error: CardloopError) -> None:
    if not store.clear_due(tx, watch_id) or not (watch := store.get(tx, watch_id)):
        return
    store.set_failures(tx, watch, count := store.failures(tx, watch) + 1)
    if count == FAILURES_TOLD:
        quoted = error.sources if isinstance(error, ToolError) else ()
        _tell(tx, watch, FAILING, quoted, count=count, why=redact(well_formed(str(error))))
    elif count < FAILURES_TOLD and watch.seconds > RETRY_SECONDS:  # or a hiccup would cost a daily watch a day
        store.schedule(tx, watch, tx.clock.now_ms() + RETRY_SECONDS * 1000)


def _tell(tx: Tx, watch: Watch, words: Words, quoted: tuple[int, ...] = (), **fields: object) -> None:
    """Say it in the chat and add it to the history, with no turn."""
    text = words(tx.conversation(watch.conversation_id).settings.language, name=watch.name(), id=watch.id, **fields)
    row_id = tx.send(watch.conversation_id, Outgoing(text=text, origin=watch.origin, sources=quoted))
    item = Input(
        text=text,
        time=tx.clock.now_ms(),
        source=store.SOURCE,
        answer="none",
        metadata={"outbox_id": row_id},
        origin=watch.origin,
        sources=quoted,
        outside=True,
    )
    tx.wake(watch.conversation_id, item)
