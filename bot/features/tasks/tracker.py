"""Follows one task, and sees that each piece of news of it is told exactly once.

News belongs to the call that is waiting for it (the task is then `held`), or else goes to the inbox. The turn stores a
call's result after the call returns, so a held report is let go only once the turn is over and the result is found.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Literal

from bot import CardloopError, Context, Host, Result, Tx
from bot.features.tasks import reports, store
from bot.features.tasks.config import TasksConfig
from bot.features.tasks.runner import Runner, Settle
from bot.features.tasks.store import Task
from bot.kit.background import Bell

log = logging.getLogger(__name__)

NOTICE_MS = 10_000
REAL_WORK_MS = 3_000
Audience = Literal["wake", "history", "notice", "caller"]
"""Who gets news that no call waits for: a turn, only the history, the history and the chat, or whoever caused it."""


class Tracker:
    """One current task and its runner. Whoever holds `lock` may change the task, and stores it before letting go."""

    def __init__(self, host: Host, task: Task, runner: Runner | None, changed: Callable[[], None]) -> None:
        self.task, self.lock = task, asyncio.Lock()
        self._host, self._runner, self._changed = host, runner, changed
        self._follower: asyncio.Task[None] | None = None
        self._reported: Bell | None = None
        self._erased = False

    @property
    def runner(self) -> Runner:
        if self._runner is None:
            raise CardloopError(f"The bot can no longer run tasks of the kind {self.task.kind!r}.")
        return self._runner

    def follow(self, begin: Callable[[], Awaitable[None]] | None = None) -> None:
        """Watch the task in the background, and report each change.

        `begin` runs once the task is stored. It is the follower's work, so that /stop cannot cut it in half.
        """
        self._stop_following()
        self._follower = asyncio.create_task(self._follow(begin))

    async def detach(self) -> None:
        """Stop following the task, and leave its work running."""
        async with self.lock:
            self._stop_following()

    async def wait(self, ctx: Context) -> str | Result:
        """The result for the call that holds the task: its report if that comes within the dense window."""
        task = self.task
        if task.held and task.report is None:
            self._reported = Bell(self._host.clock)
            try:
                await self._reported.wait(TasksConfig.of(self._host.config).dense_duration)
            finally:
                self._reported = None
        async with self.lock:
            answer = reports.as_result(task) if task.held and task.report else reports.as_pending(task)
            running = self._host.controller.running(task.conversation_id)
            # Outside the conversation's own turn, there will be no stored result to look for.
            if task.held and not (task.report and running and running.turn == ctx.turn):
                task.held, task.notice_due = False, None
                await self._commit()
            return answer

    async def wait_for_next(self, ctx: Context) -> str | Result:
        """Like `wait`, for a call that has had one result and takes the task's next report too."""
        self.task.held, self.task.report = True, None
        return await self.wait(ctx)

    async def abandon(self) -> None:
        """End a task whose call is over, and tell nobody."""
        if self.task.active:
            self.task.held = False  # or its report, which no call will store, would go to the history
            await self.cancel("caller")

    async def cancel(self, audience: Audience, error: str | None = None) -> None:
        async with self.lock:
            if self.task.active:
                self._stop_following()
                settle = await self.runner.cancel(self.task)
                if settle.status == "cancelled":
                    await self._settle(replace(settle, error=error), audience)
                else:  # it had ended by itself
                    await self._settle(settle, "caller" if audience == "caller" else "wake")

    async def erase(self) -> None:
        """End the work without a word."""
        async with self.lock:
            self._stop_following()
            self._erased = True
            self._end_wait()
            if self._runner:
                if self.task.active:
                    await self._runner.cancel(self.task)
                await self._runner.discard(self.task)

    async def catch_up(self) -> None:
        """Let go of a report whose turn is over, and send the plain notice if it is due."""
        task, host = self.task, self._host
        running = host.controller.running(task.conversation_id)
        may_be_over = task.held and not self._reported and not (running and running.turn == task.turn)
        if self.lock.locked():
            return  # one slow task must not hold up the others; its next commit brings us back
        async with self.lock:
            if may_be_over and (stored := await host.store.read(_result_stored_once_over, task)) is not None:
                task.held, task.notice_due = False, None
                await (self._tell("wake") if task.report and not stored else self._commit())
            # It is never further off than NOTICE_MS, unless the clock has been set back.
            if task.notice_due and not 0 < task.notice_due - host.clock.now_ms() <= NOTICE_MS:
                has_access = await host.context(task.conversation_id, task.creator) is not None
                task.notice_due = None
                await self._commit(_notice_unless_answered if has_access else None)

    async def _follow(self, begin: Callable[[], Awaitable[None]] | None) -> None:
        try:
            if begin:
                async with self.lock:
                    await self._commit()
                    state = self.task.state.copy()
                    await begin()
                    if self.task.state != state:
                        await self._commit()
            while self.task.active:
                settle = await self.runner.watch(self.task)
                async with self.lock:
                    await self._settle(settle, "wake")
        except Exception as error:
            if not isinstance(error, CardloopError):
                log.exception("The task %s failed.", self.task.id)
            async with self.lock:
                if self.task.active:
                    await self._settle(Settle("failed", error=str(error) or type(error).__name__), "wake")

    def _stop_following(self) -> None:
        if self._follower:
            self._follower.cancel()

    async def _settle(self, settle: Settle, audience: Audience) -> None:
        task = self.task
        if self._erased:
            return
        task.state = task.state if settle.state is None else settle.state
        if settle.status == "running":
            task.status, task.notice_due = "running", None
            await self._commit()
            return
        report = await reports.make_report(self._host, task, settle)
        task.held = task.held and task.report is None  # a call has room for one report
        task.status, task.report, task.notice_due = settle.status, report, None
        task.outside, task.addresses = task.outside or settle.outside, settle.addresses
        task.sources = tuple(dict.fromkeys([*task.sources, *settle.sources]))
        task.spills += report.output_file is not None
        now = self._host.clock.now_ms()
        task.ended = None if task.active else now
        if task.held:
            # The turn may go on for long. A quick failure, such as a search that finds nothing, is only a step of it.
            if task.status == "failed" and task.answer == "send" and now - task.started >= REAL_WORK_MS:
                task.notice_due = now + NOTICE_MS
            await self._commit(reports.post_notice if audience == "notice" else None, new_report=True)
        elif audience == "caller":
            await self._commit()
        else:
            await self._tell(audience)
        self._end_wait()
        if not task.active and self._runner:
            await self._runner.discard(task)

    async def _tell(self, audience: Audience) -> None:
        task, now = self.task, self._host.clock.now_ms()
        task.status = "alive_detached" if task.status == "stable" else task.status
        task.notice_due = now + NOTICE_MS if audience == "wake" and task.answer == "send" else None

        def enqueue(tx: Tx, task: Task) -> None:
            tx.wake(task.conversation_id, reports.as_input(task, now, wake=audience == "wake"))
            if audience == "notice" and task.answer == "send":
                reports.post_notice(tx, task)

        await self._commit(enqueue, new_report=True)

    async def _commit(self, also: Callable[[Tx, Task], None] | None = None, new_report: bool = False) -> None:
        copy = self.task.model_copy(deep=True)  # the unit runs on another thread

        def unit(tx: Tx) -> int:
            if new_report:
                copy.reported_from = tx.history(copy.conversation_id).next_key()
            store.put(tx, copy)
            if also:
                also(tx, copy)
            return copy.reported_from

        if not self._erased:
            self.task.reported_from = await self._host.store.persist(unit)
            self._changed()

    def _end_wait(self) -> None:
        if self._reported:
            self._reported.ring()


def _notice_unless_answered(tx: Tx, task: Task) -> None:
    if not store.is_answered(tx, task):
        reports.post_notice(tx, task)


def _result_stored_once_over(tx: Tx, task: Task) -> bool | None:
    """Whether the turn that holds the task has stored its report. None while that turn is still open."""
    if task.turn and tx.history(task.conversation_id).open_turn() == task.turn:
        return None
    return task.report is not None and store.result_is_stored(tx, task)
