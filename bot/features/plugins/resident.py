"""A `resident` plugin, as a kind of background task."""

import asyncio
from collections.abc import Callable

from bot import CardloopError, Context, Json, Level, ToolError
from bot.features.plugins.calling import call
from bot.features.plugins.discovery import Plugin
from bot.features.tasks import Settle, Task
from bot.kit.processes import Output
from bot.kit.secrets import redact

KIND = "plugin"
PEEK_CHARACTERS = 500


class Residents:
    """Implements `Runner`. A task's key is its tool's name, and its spec holds the arguments."""

    def __init__(self, find: Callable[[str], Plugin | None]) -> None:
        self._find = find
        self._running: dict[str, tuple[asyncio.Task[str], Output]] = {}

    def level(self, ctx: Context, task: Task, tool: str, arguments: Json) -> Level:
        offered = ctx.host.tools(ctx).get(task.key)
        return offered.level_of(ctx, task.spec["arguments"]) if offered else "deny"

    async def start(self, ctx: Context, task: Task) -> None:
        if task.key not in ctx.host.tools(ctx) or not (plugin := self._find(task.key)):
            raise ToolError(f"The plugin {task.key} is no longer available here.")
        output = Output(keep_tail=True)
        self._running[task.id] = asyncio.create_task(call(ctx, plugin, task.spec["arguments"], output)), output

    async def watch(self, task: Task) -> Settle:
        if task.id not in self._running:
            return Settle("dead", error="The bot stopped, and the plugin ended with it. Call it again if need be.")
        try:
            return Settle("completed", redact(await asyncio.shield(self._running[task.id][0])))
        except CardloopError as error:
            why, _, printed = redact(str(error)).partition("\n")
            return Settle("failed", printed, why)

    def check_resume(self, task: Task, text: str) -> None:
        raise ToolError("A plugin takes no further input. Cancel it, and call it again.")

    async def resume(self, ctx: Context, task: Task, text: str) -> None:
        self.check_resume(task, text)

    async def peek(self, task: Task) -> str:
        return self._printed(task)[-PEEK_CHARACTERS:]

    async def cancel(self, task: Task) -> Settle:
        if task.id in self._running:
            if (work := self._running[task.id][0]).done() and not work.cancelled():
                return await self.watch(task)
            work.cancel()
            await asyncio.wait([work])
        return Settle("cancelled", self._printed(task))

    async def discard(self, task: Task) -> None:
        self._running.pop(task.id, None)

    def _printed(self, task: Task) -> str:
        return redact(str(self._running[task.id][1])) if task.id in self._running else ""

    async def close(self) -> None:
        """Unlike a shell job, a plugin cannot be left running for the next start to find."""
        running = [work for work, _ in self._running.values()]
        for work in running:
            work.cancel()
        await asyncio.gather(*running, return_exceptions=True)
