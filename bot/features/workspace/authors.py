"""Records who writes a file with the file tools, and says whose words a reader of one is shown."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from weakref import WeakValueDictionary

from bot import Context, Result, ToolError
from bot.features.workspace import attachments, lines, store
from bot.features.workspace.folder import Missing, Workspace, in_thread
from bot.features.workspace.store import Author, Record, fingerprint
from bot.kit.text import parse_key

_locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()


def lock(workspace: Workspace) -> asyncio.Lock:
    """The lock to hold from reading a workspace's records until they are stored again."""
    return _locks.setdefault(workspace.path, asyncio.Lock())


async def author_of(ctx: Context) -> Author:
    """The running call as an author. Its turn is named as well as its step, because the step may expire first."""
    step = parse_key(ctx.id.partition("-")[0]) if ctx.turn else None
    return Author(keys=tuple(key for key in (ctx.turn, step) if key), outside=await ctx.host.has_outside_content(ctx))


async def write(ctx: Context, path: str, edit: Callable[[Workspace], str]) -> str:
    """Run `edit`, which changes the file at `path`, and record what it added."""
    conversation_id, workspace = ctx.conversation.id, Workspace(ctx.host.config, ctx.conversation)
    file, author = fingerprint(workspace.plain(path)), await author_of(ctx)

    def work(workspace: Workspace, record: Record) -> tuple[str, Record]:
        old = lines.read_lines(workspace, path, record) if _exists(workspace, path) else lines.Lines([])
        summary = edit(workspace)
        if old is None or (new := lines.read_lines(workspace, path, record)) is None:
            return summary, record.changed_by([author])
        parts = lines.edited(lines.attributed(old.each, record), new.each, author)
        return summary, lines.record_of(parts, record.unplaced, new.encoding)

    async with lock(workspace):
        before = (await ctx.host.store.read(store.get, conversation_id, [file])).get(file)
        # First, so that a kill in the middle leaves no words without an author.
        await ctx.host.store.write(store.put, conversation_id, {file: (before or Record()).changed_by([author])})
        try:
            summary, after = await in_thread(work, workspace, before or Record())
        except ToolError:
            await ctx.host.store.write(store.put, conversation_id, {file: before})
            raise
        await ctx.host.store.persist(store.put, conversation_id, {file: after})
    return summary


async def result(ctx: Context, text: str, shown: Mapping[str, Collection[int] | None]) -> Result:
    """A file tool's result, with its provenance. `shown` has the lines that it holds of each file, or None for all.

    Paths are plain. Lines count from 1, or backwards from -1.
    """
    workspace = Workspace(ctx.host.config, ctx.conversation)
    records = await ctx.host.store.read(store.get, ctx.conversation.id, map(fingerprint, shown))

    def find(workspace: Workspace) -> list[Author]:
        known = [(path, record) for path in shown if (record := records.get(fingerprint(path)))]
        return [author for path, record in known for author in _of_lines(workspace, path, record, shown[path])]

    authors = await in_thread(find, workspace) if records else []
    authors += (await attachments.senders(ctx.host, ctx.conversation.id, shown)).values()
    everyone = combined(authors)
    return Result(text, sources=everyone.keys, outside=everyone.outside)


def combined(authors: Sequence[Author]) -> Author:
    """One author that stands for all of these."""
    keys = dict.fromkeys(key for author in authors for key in author.keys)
    return Author(keys=tuple(keys), outside=any(author.outside for author in authors))


def _of_lines(workspace: Workspace, path: str, record: Record, numbers: Collection[int] | None) -> Iterable[Author]:
    if not numbers or (text := lines.read_lines(workspace, path, record)) is None:
        return record.everyone
    found = {
        part.author: None
        for number, parts in enumerate(lines.attributed(text.each, record), 1)
        if number in numbers or number - len(text.each) - 1 in numbers
        for part in parts
        if part.text.strip()
    }
    # A line that nobody is known to have written may be anyone's, changed by a command.
    return record.everyone if None in found and record.unplaced else filter(None, found)


def _exists(workspace: Workspace, path: str) -> bool:
    try:
        workspace.stat(path)
    except Missing:
        return False
    return True
