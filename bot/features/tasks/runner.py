"""What the task manager needs from each kind of background work, and a base for work that runs in the bot."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, Protocol

from bot import CardloopError, Context, Json, Level, ToolError
from bot.features.tasks.store import Status, Task

PEEK_CHARACTERS = 500


@dataclass(frozen=True, slots=True)
class Settle:
    """A change of a task's status. Every one but `running` is reported."""

    status: Status
    output: str = ""
    error: str | None = None
    exit_code: int | None = None
    state: Json | None = None
    """Replaces `Task.state`, in the same commit."""
    outside: bool = False
    """The output or the error holds outside content."""
    addresses: tuple[str, ...] = ()
    """The web addresses that it gives, as for `Result.addresses`."""
    sources: tuple[int, ...] = ()
    """The keys of the events whose words the output holds."""


class Runner(Protocol):
    """Does the work of one kind of task. Each task is stored before it gets here, and an error here fails it."""

    def level(self, ctx: Context, task: Task, tool: str, arguments: Json) -> Level:
        """The Gate level for `resume_task` or `relaunch_task` on this task."""

    async def start(self, ctx: Context, task: Task) -> None:
        """Set the work going and return. Called at most once for a task."""

    async def watch(self, task: Task) -> Settle:
        """Wait for the next change. Cancelling this leaves the work alone.

        After a restart it is called without `start`: re-attach, or answer `dead`.
        """

    def check_resume(self, task: Task, text: str) -> None:
        """Raise `ToolError`, saying what to do instead, unless `resume` would take this now."""

    async def resume(self, ctx: Context, task: Task, text: str) -> None:
        """Give the work more input and return. A changed `task.state` is stored afterwards."""

    async def peek(self, task: Task) -> str:
        """A little of what it has produced so far."""

    async def cancel(self, task: Task) -> Settle:
        """End the work, which may never have started. Answers `cancelled`, or how it had already ended."""

    async def discard(self, task: Task) -> None:
        """Remove whatever was kept for a task outside `task.state`, once its end is stored or it is erased."""


class InProcessRunner(Runner):
    """The base of a runner whose work is a coroutine in the bot, and so ends when the bot does.

    A subclass calls `launch` from `start`, and its feature calls `close` from `stop`.
    `interrupted` is the error of a task that a restart has ended.
    """

    def __init__(self, interrupted: str) -> None:
        self._interrupted = interrupted
        self._running: dict[str, asyncio.Task[Settle]] = {}

    def launch(self, task: Task, work: Coroutine[Any, Any, Settle]) -> None:
        """Run `work`, which returns how the task has ended. If it raises `CardloopError`, the task fails."""
        self._running[task.id] = asyncio.create_task(work)

    async def watch(self, task: Task) -> Settle:
        if task.id not in self._running:
            return Settle("dead", error=self._interrupted)
        try:
            return await asyncio.shield(self._running[task.id])
        except CardloopError as error:
            return Settle("failed", error=str(error), outside=isinstance(error, ToolError) and error.outside)

    def output(self, task: Task) -> str:
        """What the work has produced so far. By default that is nothing."""
        return ""

    async def peek(self, task: Task) -> str:
        return self.output(task)[-PEEK_CHARACTERS:]

    async def cancel(self, task: Task) -> Settle:
        if work := self._running.get(task.id):
            if work.done() and not work.cancelled():
                return await self.watch(task)
            work.cancel()
            await asyncio.wait([work])
        return Settle("cancelled", self.output(task))

    async def discard(self, task: Task) -> None:
        self._running.pop(task.id, None)

    async def close(self) -> None:
        """End all its work. Unlike a shell job, that cannot be left running for the next start to find."""
        for work in self._running.values():
            work.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)
