"""Gives provenance to what a job writes and prints."""

import asyncio
import marshal
from dataclasses import replace

from bot import Context, Host
from bot.features.tasks.job import Job
from bot.features.tasks.runner import Settle
from bot.features.workspace import authors, changes
from bot.features.workspace.changes import Run
from bot.features.workspace.folder import Stamp
from bot.features.workspace.store import Author

_FILE = "footprint"


async def begin(ctx: Context, job: Job, command: str, work_dir: str) -> None:
    """Note the workspace as it is. The note is in the job's folder, because a job outlasts a restart."""
    run = Run(await authors.author_of(ctx), command, work_dir, await changes.listing(ctx.host, ctx.conversation))
    await asyncio.to_thread(_save, job, run)


async def add_input(ctx: Context, job: Job, text: str) -> None:
    """From now on the job also writes for this call."""
    if run := await asyncio.to_thread(_load, job):
        both = [run.author, await authors.author_of(ctx)]
        author = Author(keys=authors.keys_of(both), outside=any(each.outside for each in both))
        await asyncio.to_thread(_save, job, replace(run, author=author, typed=f"{run.typed}\n{text}"))


async def traced(host: Host, conversation_id: int, job: Job, settle: Settle) -> Settle:
    """Record the job's changes so far, and add its output's provenance."""
    settle = replace(settle, outside=job.network_mark.exists())
    if settle.status == "running" or not (run := await asyncio.to_thread(_load, job)):
        return settle
    if settle.outside:
        run = replace(run, author=run.author.model_copy(update={"outside": True}))
    conversation = await host.store.read(lambda tx: tx.conversation(conversation_id))
    after, printed = await changes.record(host, conversation, run, settle.output)
    if settle.status in ("stable", "suspect"):
        await asyncio.to_thread(_save, job, replace(run, before=after))
    printed = [author for author in printed if author != run.author]
    return replace(settle, sources=authors.keys_of(printed), outside=settle.outside or any(a.outside for a in printed))


def _save(job: Job, run: Run) -> None:
    before = {file: tuple(stamp) for file, stamp in run.before.items()}
    draft = job.folder / f"{_FILE}.part"
    draft.write_bytes(marshal.dumps((run.author.model_dump(), run.typed, run.work_dir, before)))
    draft.replace(job.folder / _FILE)


def _load(job: Job) -> Run | None:
    """None if the job never started, or a power cut has damaged the note."""
    try:
        author, typed, work_dir, before = marshal.loads((job.folder / _FILE).read_bytes())
    except (FileNotFoundError, EOFError, ValueError):
        return None
    return Run(Author(**author), typed, work_dir, {file: Stamp(*stamp) for file, stamp in before.items()})
