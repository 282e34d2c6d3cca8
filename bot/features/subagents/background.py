"""A call to a sub-agent, as a kind of background task."""

import asyncio
from dataclasses import replace

from bot import CardloopError, Context, Json, Level, ToolError
from bot.features.subagents import calling
from bot.features.subagents.config import calls_of
from bot.features.tasks import Settle, Task
from bot.kit.stream import ApprovalRequest, StreamEvent

KIND = "agent"
INTERRUPTED = "Interrupted: the bot stopped while the agent was at work. Check what it did before you call it again."


class Background:
    """Implements `Runner`. A task's spec holds the agent's name, the first message and the keys shown with it."""

    def __init__(self) -> None:
        self._running: dict[str, asyncio.Task[calling.Round]] = {}

    def level(self, ctx: Context, task: Task, tool: str, arguments: Json) -> Level:
        offered = ctx.host.tools(ctx).get(task.spec["agent"])
        return offered.level_of(ctx, arguments) if offered else "deny"

    async def start(self, ctx: Context, task: Task) -> None:
        await self.resume(ctx, task, task.spec["message"])

    async def watch(self, task: Task) -> Settle:
        if task.id not in self._running:
            return Settle("dead", error=INTERRUPTED)
        try:
            done = await asyncio.shield(self._running[task.id])
        except CardloopError as error:
            return Settle("failed", error=str(error), outside=isinstance(error, ToolError) and error.outside)
        return Settle("completed", done.text, state=done.state, outside=done.outside, addresses=done.addresses)

    def check_resume(self, task: Task, text: str) -> None:
        if task.active:
            raise ToolError("The agent is still at work. Wait for its result, or cancel it.")
        if task.status not in ("completed", "failed"):
            raise ToolError("That agent never finished, so there is nothing to follow up. Use relaunch_task.")
        if not text.strip():
            raise ToolError("The input is empty. Say what the agent should do next.")

    async def resume(self, ctx: Context, task: Task, text: str) -> None:
        if not task.state and text != task.spec["message"]:  # its first round failed
            text = f"{task.spec['message']}\n\n{text}"
        self._running[task.id] = asyncio.create_task(_work(ctx, task, text))

    async def peek(self, task: Task) -> str:
        return ""

    async def cancel(self, task: Task) -> Settle:
        if work := self._running.get(task.id):
            if work.done() and not work.cancelled():
                return await self.watch(task)
            work.cancel()
            await asyncio.wait([work])
        return Settle("cancelled")

    async def discard(self, task: Task) -> None:
        self._running.pop(task.id, None)

    async def close(self) -> None:
        """Unlike a shell job, an agent cannot be left running for the next start to find."""
        for work in self._running.values():
            work.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)


async def _work(caller: Context, task: Task, text: str) -> calling.Round:
    host, name = caller.host, task.spec["agent"]

    def emit(event: StreamEvent) -> None:
        running = host.controller.running(task.conversation_id)
        if isinstance(event, ApprovalRequest) or (running and running.turn == caller.turn):
            caller.emit(event)

    if not (creator := await host.context(task.conversation_id, task.creator)):
        raise ToolError("The person who started this task no longer has access.")
    ctx = replace(caller, sender=task.creator, role=min(task.role, creator.role, caller.role), emit=emit)
    reference = next((each for each in calls_of(ctx.agent) if each.name == name), None)
    if not reference or name not in host.tools(ctx):
        raise ToolError(f"The agent {name} is no longer available here.")
    done = await calling.call(ctx, reference, text, task.spec["event_keys"], task.state)
    return replace(done, outside=done.outside or any(entry.outside for entry in ctx.shown_to_children))
