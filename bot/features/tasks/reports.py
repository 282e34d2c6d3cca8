"""How a task reads to the model and to a person, and where long output goes."""

import asyncio
import json

from bot import Event, Host, Input, InputDetails, Json, Outgoing, Result, ResultDetails, ToolError, Tx, Words
from bot.features.tasks.runner import Settle
from bot.features.tasks.store import Report, Status, Task
from bot.features.workspace import OutputFile
from bot.kit.secrets import redact
from bot.kit.text import clip, well_formed

SOURCE = "task"
MAX_SHOWN = 2000
NOTICE_LINES, NOTICE_CHARACTERS = 10, 800

STATUSES: dict[Status, Words] = {
    "running": Words("running", "运行中"),
    "stable": Words("running, now quiet", "运行中，暂无新输出"),
    "alive_detached": Words("running, now quiet", "运行中，暂无新输出"),
    "suspect": Words("silent, perhaps stuck", "长时间无输出，可能卡住了"),
    "completed": Words("completed", "已完成"),
    "failed": Words("failed", "失败"),
    "cancelled": Words("cancelled", "已取消"),
    "dead": Words("lost", "已丢失"),
}
NOTICE = Words("🔔 Task {id}: {status}", "🔔 任务 {id}：{status}")
EXIT_CODE = Words(" (exit status {code})", "（退出码 {code}）")

SPILL_FOLDER = "tool-output"


def spill_path(task: Task, number: int) -> str:
    return f"{SPILL_FOLDER}/task-{task.id}-{number}.txt"


async def make_report(host: Host, task: Task, settle: Settle) -> Report:
    """The report of a change of status. Long output is written to the task's next spill file."""
    error = redact(settle.error) if settle.error else None
    if len(settle.output) <= MAX_SHOWN:
        return Report(exit_code=settle.exit_code, error=error, output=redact(well_formed(settle.output)))
    output, path = (
        await asyncio.to_thread(lambda: redact(well_formed(settle.output))),
        spill_path(task, task.spills + 1),
    )
    conversation = await host.store.read(lambda tx: tx.conversation(task.conversation_id))
    sources, outside = (*filter(None, [task.turn]), *settle.sources), task.outside or settle.outside
    try:
        await OutputFile(host, conversation, path).write(output, task.role, sources=sources, outside=outside)
    except ToolError as fault:
        error = f"{error or ''} Only the end of its output is kept: {fault}".strip()
        return Report(exit_code=settle.exit_code, error=error, output=output[-MAX_SHOWN:])
    return Report(exit_code=settle.exit_code, error=error, output=output[-MAX_SHOWN:], output_file=path)


def as_result(task: Task) -> Result:
    """The task's report, as the result of the call that waits for it."""
    text = _dump(task, _report_fields(task))
    return Result(text, sources=task.sources, outside=task.outside, addresses=task.addresses, metadata=_metadata(task))


def acknowledgement(task: Task, duplicate: bool = False) -> str:
    """The result of a call that does not get the report."""
    note = "It goes on in the background, and its result will come to you as a message."
    if not task.active:
        note = "Its result is in a separate message. Report it only from there."
    return _dump(task, {"note": f"Already started. {note}" if duplicate else note})


def as_pending(task: Task) -> Result:
    """The result of a call whose task has started, and will report later."""
    return Result(acknowledgement(task), metadata={"status": "running"})


def as_input(task: Task, now: int, wake: bool = True) -> Input:
    """The task's report, as an input for its conversation."""
    fields = {"description": task.description, **_report_fields(task)}
    return Input(
        text=f"task_settled {_dump(task, fields)}",
        time=task.ended or now,
        source=SOURCE,
        sender=task.creator,
        role=task.role,
        answer=task.answer if wake else "none",
        sources=task.sources,
        outside=task.outside,
        addresses=task.addresses,
        metadata=_metadata(task),
        origin=task.origin,
    )


def post_notice(tx: Tx, task: Task) -> None:
    """Send the report to the chat in plain words, which need no model."""
    language, report = tx.conversation(task.conversation_id).settings.language, task.report or Report()
    heading = NOTICE(language, id=task.id, status=STATUSES[task.status](language))
    if report.exit_code is not None:
        heading += EXIT_CODE(language, code=report.exit_code)
    last_lines = "\n".join(report.output.strip().split("\n")[-NOTICE_LINES:])[-NOTICE_CHARACTERS:]
    text = "\n".join(filter(None, [heading, task.description, report.error, last_lines and f"\n{last_lines}"]))
    tx.send(task.conversation_id, Outgoing(text=text, origin=task.origin, sources=task.sources))


def _metadata(task: Task) -> Json:
    spilled = {"output_file": task.report.output_file} if task.report and task.report.output_file else {}
    return {"task_id": task.id, "status": task.status, **spilled}


def named_by(event: Event) -> tuple[str | None, str | None]:
    """The task that the event is a report of, and the file that holds the rest of that report's output."""
    match event.details:
        case (
            ResultDetails(metadata={"task_id": str(task_id), **rest})
            | InputDetails(metadata={"task_id": str(task_id), **rest})
        ):
            path = rest.get("output_file")
            return task_id, path if isinstance(path, str) and path.startswith(f"{SPILL_FOLDER}/") else None
    return None, None


def describe(text: str) -> str:
    return clip(" ".join(redact(well_formed(text)).split()), 80)


def age(task: Task, now: int) -> str:
    seconds = max((task.ended or now) - task.started, 0) // 1000
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"


def _report_fields(task: Task) -> Json:
    return task.report.model_dump(exclude_none=True) if task.report else {}


def _dump(task: Task, fields: Json) -> str:
    return json.dumps({"task_id": task.id, "status": task.status, **fields}, ensure_ascii=False)
