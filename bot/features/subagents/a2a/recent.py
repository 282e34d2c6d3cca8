"""A served agent's latest tasks. The conversation is in the database, so these are only for callers that poll."""

from collections.abc import Collection

from a2a.server.context import ServerCallContext
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import Task

MAX_TASKS = 200


class RecentTasks(InMemoryTaskStore):
    def __init__(self) -> None:
        super().__init__()
        self._addresses: dict[str, str | None] = {}
        """By task, oldest first. None once it is erased, so that its last news cannot bring it back."""

    def tie(self, task_id: str, address: str) -> None:
        """The task holds words from that conversation."""
        self._addresses[task_id] = address

    async def erase(self, addresses: Collection[str]) -> None:
        for task_id in [task_id for task_id, address in self._addresses.items() if address in addresses]:
            self._addresses[task_id] = None
            await self.delete(task_id, ServerCallContext())

    async def save(self, task: Task, context: ServerCallContext) -> None:
        self._addresses[task.id] = address = self._addresses.pop(task.id, "")
        if address is not None:
            await super().save(task, context)
        while len(self._addresses) > MAX_TASKS:
            del self._addresses[oldest := next(iter(self._addresses))]
            await self.delete(oldest, context)
