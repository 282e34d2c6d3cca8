"""The console's board of tasks."""

import asyncio

from fastapi import APIRouter

from bot import Json, Tx
from bot.features.tasks import Tasks, store
from bot.kit.secrets import redact
from bot.kit.web import CONSOLE, HERE, INTERNAL, Here, TheApi

router = APIRouter()

DAY_MS = 86_400_000
MAX_LISTED = 200


@router.get(f"{CONSOLE}/tasks", tags=INTERNAL)
async def task_board(api: TheApi) -> Json:
    """List the tasks that are active and those of the last day, newest first."""

    def read(tx: Tx) -> list[Json]:
        found = store.current(tx, tx.clock.now_ms() - DAY_MS)[::-1]
        return [
            task.model_dump(include={"id", "conversation_id", "description", "status", "started", "ended"})
            | {"address": tx.conversation(task.conversation_id).address}
            | {"output": task.report and redact(task.report.error or task.report.output)[-600:].strip()}
            for index, task in enumerate(found)
            if task.active or index < MAX_LISTED
        ]

    return {"tasks": await api.host.store.read(read)}


@router.post(CONSOLE + HERE + "/tasks/{task_id}/cancel", tags=INTERNAL)
async def cancel_task(ctx: Here, task_id: str) -> dict[str, str]:
    tracker = ctx.host.feature(Tasks).manager.find(ctx, task_id)
    await asyncio.shield(tracker.cancel("history"))
    return {"status": tracker.task.status}
