"""A child has no later turn in which to hear of a job. So its jobs tell nobody else, and end with their calls."""

import asyncio
from dataclasses import replace
from functools import partial

from bot import Context, Host, Json, Tool
from bot.features.tasks import Task, Tasks
from bot.features.tasks.store import id_for
from bot.features.tasks.tracker import Tracker

_STARTERS = ("tasks", "plugins")


def tools(ctx: Context) -> list[Tool]:
    """A child's versions of the tools that may start a task."""
    offered = [tool for feature in ctx.host.features if feature.name in _STARTERS for tool in feature.offer(ctx)]
    return [replace(tool, run=partial(_run_to_its_end, tool)) for tool in offered]


def is_childs(task: Task) -> bool:
    """No turn runs on an input that wants no answer, so only `_run_to_its_end` makes such a task."""
    return task.answer == "none"


async def end(host: Host, conversation_id: int, task_id: str) -> None:
    if (tracker := _tracker(host, conversation_id, task_id)) and tracker.task.active:
        tracker.task.held = False  # or its report, which no call will store, would go to the history
        await tracker.cancel("caller")


def _tracker(host: Host, conversation_id: int, task_id: str) -> Tracker | None:
    return next(
        (each for each in host.feature(Tasks).manager.current(conversation_id) if each.task.id == task_id), None
    )


async def _run_to_its_end(tool: Tool, ctx: Context, arguments: Json) -> object:
    silent = replace(ctx, inputs=tuple(news.model_copy(update={"answer": "none"}) for news in ctx.inputs))
    here = ctx.conversation.id
    task_id = id_for(here, ctx.id)
    try:
        result = await tool.run(silent, arguments)
        while (tracker := _tracker(ctx.host, here, task_id)) and tracker.task.active:
            tracker.task.held, tracker.task.report = True, None  # its next news is this call's too
            result = await tracker.wait(ctx)
        return result
    finally:
        await asyncio.shield(end(ctx.host, here, task_id))
