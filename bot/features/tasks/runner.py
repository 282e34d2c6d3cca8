"""What the task manager needs from each kind of background work."""

from dataclasses import dataclass
from typing import Protocol

from bot import Context, Json, Level
from bot.features.tasks.store import Status, Task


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
    """The manager stores each task before its runner hears of it. An error raised here fails the task."""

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
        """Its end is stored, or it is being erased: remove whatever was kept for it outside `task.state`."""
