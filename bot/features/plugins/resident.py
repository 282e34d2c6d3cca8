"""A `resident` plugin, as a kind of background task."""

from collections.abc import Callable

from bot import CardloopError, Context, Json, Level, ToolError
from bot.features.plugins.calling import call
from bot.features.plugins.discovery import Plugin
from bot.features.tasks import InProcessRunner, Settle, Task
from bot.kit.processes import Output
from bot.kit.secrets import redact

KIND = "plugin"
INTERRUPTED = "The bot stopped, and the plugin ended with it. Call it again if need be."


class Residents(InProcessRunner):
    """Runs resident plugins. A task's key is its tool's name, and its spec holds the arguments."""

    def __init__(self, find: Callable[[str], Plugin | None]) -> None:
        super().__init__(INTERRUPTED)
        self._find = find
        self._outputs: dict[str, Output] = {}

    def level(self, ctx: Context, task: Task, tool: str, arguments: Json) -> Level:
        offered = ctx.host.tools(ctx).get(task.key)
        return offered.level_of(ctx, task.spec["arguments"]) if offered else "deny"

    async def start(self, ctx: Context, task: Task) -> None:
        if task.key not in ctx.host.tools(ctx) or not (plugin := self._find(task.key)):
            raise ToolError(f"The plugin {task.key} is no longer available here.")
        self._outputs[task.id] = output = Output(keep_tail=True)
        self.launch(task, _run(ctx, plugin, task.spec["arguments"], output))

    def check_resume(self, task: Task, text: str) -> None:
        raise ToolError("A plugin takes no further input. Cancel it, and call it again.")

    async def resume(self, ctx: Context, task: Task, text: str) -> None:
        self.check_resume(task, text)

    def output(self, task: Task) -> str:
        return redact(str(self._outputs.get(task.id, "")))

    async def discard(self, task: Task) -> None:
        self._outputs.pop(task.id, None)
        await super().discard(task)


async def _run(ctx: Context, plugin: Plugin, arguments: Json, output: Output) -> Settle:
    try:
        return Settle("completed", redact(await call(ctx, plugin, arguments, output)))
    except CardloopError as error:
        why, _, printed = redact(str(error)).partition("\n")
        return Settle("failed", printed, why)
