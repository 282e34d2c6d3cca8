"""Which tasks an erasure ends, and how those that stay lose its words."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from bot import Erasure, Event, Host, Tx
from bot.features.tasks import reports, store
from bot.features.tasks.store import Task
from bot.features.workspace import OutputFile
from bot.kit.text import ERASED, format_key


def doomed(tx: Tx, erasure: Erasure) -> list[Task]:
    """The tasks that an erased event started or reports on. Expiry spares those that are not yet closed."""
    if erasure.everything:
        return store.of_conversation(tx, erasure.conversation.id)
    found = _tasks_of(tx, erasure.conversation.id, erasure.events)
    return [task for task in found if task.closed or not erasure.expired]


def repeating(tx: Tx, erasure: Erasure) -> list[Task]:
    """Other turns' tasks whose call or report repeats the erased words."""
    conversation_id, rewritten = erasure.conversation.id, [before for before, _ in erasure.rewritten]
    copying = (
        store.made_from(tx, conversation_id, [*erasure.keys, *(event.key for event in rewritten)])
        if erasure.words
        else []
    )
    return list({task.id: task for task in [*_tasks_of(tx, conversation_id, rewritten), *copying]}.values())


async def erase_spills(host: Host, erasure: Erasure, doomed: Iterable[Task], repeating: Iterable[Task]) -> None:
    """Remove the output files of the reports that go, and cut the erased words out of those that stay."""
    paths = [path for event in erasure.events if (path := reports.named_by(event)[1])]
    if not erasure.expired:  # one more than is stored, in case it was being written just now
        paths += [reports.spill_path(task, number + 1) for task in doomed for number in range(task.spills + 1)]
    for path in paths:
        await OutputFile(host, erasure.conversation, path).remove()
    for task in repeating:
        cut = partial(_output_without, task=task, erasure=erasure)
        for number in range(task.spills):
            await OutputFile(host, erasure.conversation, reports.spill_path(task, number + 1)).cut(cut)


def _output_without(output: str, task: Task, erasure: Erasure) -> str:
    """A report's output without the erased words.

    It goes whole if the job printed from a file of an erased turn, whose words are not all known.
    """
    if output and not erasure.keys.isdisjoint(task.sources):
        return ERASED
    return erasure.cut(erasure.cut_copy(output, task.sources), task.turn)


def cut_from(task: Task, erasure: Erasure) -> None:
    """Cut the erased words out of a task that stays."""
    cut = partial(erasure.cut, written=task.turn)
    task.description, task.spec = cut(task.description), _cut_texts(task.spec, cut)
    task.addresses = tuple(address for address in task.addresses if cut(address) == address)
    if report := task.report:
        task.report = report.model_copy(
            update={
                "output": _output_without(report.output, task, erasure),
                "error": report.error and cut(report.error),
            }
        )
    if not task.active:  # until then its runner depends on it
        task.state = _cut_texts(task.state, cut)


def _tasks_of(tx: Tx, conversation_id: int, events: Iterable[Event]) -> list[Task]:
    """The tasks that these events started or report on."""
    found = {}
    for event in events:
        task_ids = [named] if (named := reports.named_by(event)[0]) else []
        task_ids += [
            store.id_for(conversation_id, f"{format_key(event.key)}-{index}") for index in range(len(event.calls))
        ]
        for task_id in task_ids:
            if (task := store.get(tx, conversation_id, task_id)) and task.creator.address == event.sender:
                found[task.id] = task
    return list(found.values())


def _cut_texts(value: Any, cut: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _cut_texts(item, cut) for name, item in value.items()}
    if isinstance(value, list):
        return [_cut_texts(item, cut) for item in value]
    return cut(value) if isinstance(value, str) else value
