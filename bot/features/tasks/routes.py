"""The console's board of tasks, with each task's output and its button that cancels one."""

import asyncio
import os
from contextlib import suppress

from fastapi import APIRouter

from bot import CardloopError, Context, Json, ToolError, Tx, Words
from bot.features.tasks import Task, Tasks, store
from bot.features.workspace import Workspace, in_thread
from bot.kit.boards import Listing, Names
from bot.kit.secrets import redact
from bot.kit.text import readable, well_formed
from bot.kit.web import CONSOLE, HERE, INTERNAL, ApiError, Here, TheApi

router = APIRouter(prefix=CONSOLE, tags=INTERNAL)

DAY_MS = 86_400_000
GLIMPSE_CHARACTERS = 400
MAX_OUTPUT_CHARACTERS = 50_000
OUTPUT_BYTES = 5 * MAX_OUTPUT_CHARACTERS  # more is read than shown, so that no secret is cut in half
GONE = Words("There is no such task here. It may have been erased.", "这里没有这个任务，它可能已被删除。")


@router.get("/tasks")
async def task_board(api: TheApi, wanted: Listing) -> Json:
    """The tasks that are active and then those of the last day, newest first."""

    def read(tx: Tx) -> Json:
        names, found = Names(tx), store.current(tx, tx.clock.now_ms() - DAY_MS)[::-1]
        found.sort(key=lambda task: not task.active)
        return wanted.among(names.chat(task.conversation_id, task.creator) | _summary(task) for task in found)

    listed, manager = await api.host.store.read(read), api.host.feature(Tasks).manager
    for item in listed["items"]:
        for tracker in manager.current(item["conversation_id"]):
            if tracker.task.id == item["id"] and item["active"]:
                with suppress(CardloopError):  # its runner is not loaded
                    item["output"] = _glimpse(await tracker.runner.peek(tracker.task))
    return listed


@router.get(HERE + "/tasks/{task_id}")
async def task_output(ctx: Here, task_id: str) -> Json:
    """A task with its whole command and the end of what it has printed."""
    if not (task := await ctx.host.store.read(store.get, ctx.conversation.id, task_id)):
        raise ApiError(404, "not_found", ctx.say(GONE))
    if task.active:
        output, is_cut = await ctx.host.feature(Tasks).output_so_far(task, OUTPUT_BYTES)
    else:
        output, is_cut = await _reported(ctx, task)
    output = await asyncio.to_thread(lambda: redact(well_formed(output)))
    return _summary(task) | {
        "command": redact(well_formed(str(task.spec.get("command") or task.description))),
        "output": output[-MAX_OUTPUT_CHARACTERS:],
        "is_cut": is_cut or len(output) > MAX_OUTPUT_CHARACTERS,
        "file": None if task.active else task.report and task.report.output_file,
    }


@router.post(HERE + "/tasks/{task_id}/cancel")
async def cancel_task(ctx: Here, task_id: str) -> dict[str, str]:
    tracker = ctx.host.feature(Tasks).manager.find(ctx, task_id)
    await asyncio.shield(tracker.cancel("history"))
    return {"status": tracker.task.status}


def _summary(task: Task) -> Json:
    report = task.report or store.Report()
    return task.model_dump(include={"id", "status", "started", "ended"}) | {
        "text": task.description,
        "active": task.active,
        "error": None if task.active else report.error,
        "exit_code": report.exit_code,
        "output": _glimpse(report.output),
    }


def _glimpse(output: str) -> str:
    return "\n".join(redact(well_formed(output))[-GLIMPSE_CHARACTERS:].strip().split("\n")[-4:])


async def _reported(ctx: Context, task: Task) -> tuple[str, bool]:
    """The output of a task that has ended, and whether its beginning is missing."""
    report = task.report or store.Report()
    if report.output_file:
        with suppress(ToolError, OSError):  # the file may have been removed since
            return await in_thread(_end_of, Workspace(ctx.host.config, ctx.conversation), report.output_file)
    return report.output, report.output_file is not None


def _end_of(workspace: Workspace, path: str) -> tuple[str, bool]:
    with workspace.open(path) as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - OUTPUT_BYTES, 0))
        return readable(file.read(OUTPUT_BYTES)), start > 0
