"""The tools that list, read, search, write and send files. Guests may only list and read."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import AfterValidator

from bot import Context, File, Outgoing, Result, Role, ToolError, tool
from bot.features.workspace import authors, editing, patterns, reading
from bot.features.workspace.documents import Documents
from bot.features.workspace.folder import MB, Workspace, in_thread, quota_of, require_room_to_send
from bot.kit import charsets
from bot.kit.secrets import redact

ROOM_FOR_NOTES = 250
MAX_LINES = 10_000
MAX_SENT_BYTES = 20 * MB


def _between(low: int, high: int) -> Callable[[int], int]:
    return lambda value: max(low, min(value, high))


def _line_number(value: int) -> int:
    if value < 1:
        raise ValueError("line numbers start at 1")
    return value


# Validators rather than constraints, which would lengthen every request's schemas.
Position = Annotated[int, AfterValidator(_between(1, 10**12))]
Limit = Annotated[int, AfterValidator(_between(1, MAX_LINES))]
Lines = Annotated[int, AfterValidator(_between(1, 5000))]
Around = Annotated[int, AfterValidator(_between(0, 20))]
Line = Annotated[int, AfterValidator(_line_number)]
FilePath = Annotated[str, "The file's path in this chat's workspace"]


def workspace_of(ctx: Context) -> Workspace:
    return Workspace(ctx.host.config, ctx.conversation)


def _room(ctx: Context) -> int:
    return ctx.max_result - ROOM_FOR_NOTES


def _documents(ctx: Context) -> Documents:
    from bot.features.workspace import Workspaces  # it imports this module

    return ctx.host.feature(Workspaces).documents


async def _page(
    ctx: Context, path: str, offset: int, limit: int = MAX_LINES, column: int = 1, page: int | str | None = None
) -> Result:
    if document := await _documents(ctx).get(workspace_of(ctx), path):
        shown = await asyncio.to_thread(reading.of_document, document, page, offset, limit, column, _room(ctx))
    elif page in (None, "", 0, 1, "1"):
        shown = await in_thread(reading.page, workspace_of(ctx), path, offset, limit, column, _room(ctx))
    else:
        raise ToolError("Only PDF and Office files have pages. Use offset for this one.")
    return await _result(ctx, path, shown)


async def _result(ctx: Context, path: str, shown: reading.Shown) -> Result:
    return await authors.result(ctx, shown.text, {workspace_of(ctx).plain(path): shown.lines})


@tool(read_only=True, on_demand=True)
async def workspace(
    ctx: Context,
    action: Annotated[Literal["list", "read"], "List a folder, or read a file"] = "list",
    path: Annotated[str, "A folder or file in the workspace"] = ".",
    offset: Annotated[Position, "The entry or line to start at"] = 1,
) -> str | Result:
    """List the files in this chat's workspace."""
    if action == "read":
        return await _page(ctx, path, offset)
    return await in_thread(reading.listing, workspace_of(ctx), path, offset, _room(ctx))


@tool(read_only=True, advanced=("limit", "page"))
async def read_file(
    ctx: Context,
    path: FilePath,
    offset: Annotated[Position, "The line to start at"] = 1,
    limit: Annotated[Limit, "The most lines to read"] = MAX_LINES,
    column: Annotated[Position, "Where to start in a very long line"] = 1,
    page: Annotated[int | str | None, "The page, slide or sheet to start at"] = None,
) -> Result:
    """Read a text, PDF or Office file, such as one the person sent."""
    return await _page(ctx, path, offset, limit, column, page)


@tool(read_only=True, role=Role.MEMBER, on_demand=True)
async def read_head(ctx: Context, path: FilePath, lines: Annotated[Lines, "How many"] = 50) -> Result:
    """Read a file's first lines."""
    return await _page(ctx, path, 1, lines)


@tool(read_only=True, role=Role.MEMBER, on_demand=True)
async def read_tail(ctx: Context, path: FilePath, lines: Annotated[Lines, "How many"] = 50) -> Result:
    """Read a file's last lines."""
    if document := await _documents(ctx).get(workspace_of(ctx), path):
        return await _result(ctx, path, await asyncio.to_thread(reading.tail_of_document, document, lines, _room(ctx)))
    return await _result(ctx, path, await in_thread(reading.tail, workspace_of(ctx), path, lines, _room(ctx)))


@tool(read_only=True, role=Role.MEMBER, on_demand=True)
async def file_info(ctx: Context, path: FilePath) -> str:
    """Give a file's type, size and modification time."""
    return await in_thread(reading.info, workspace_of(ctx), path, ctx.zone)


@tool(read_only=True, role=Role.MEMBER, on_demand=True)
async def grep(
    ctx: Context,
    pattern: Annotated[str, "A Python regular expression"],
    path: Annotated[str, "The folder or file to search"] = ".",
    file_filter: Annotated[str, "Only files whose names match this, such as *.md"] = "*",
    case_sensitive: Annotated[bool, "Whether letter case must match"] = False,
    max_matches: Annotated[Limit, "The most matching lines to give"] = 200,
    context: Annotated[Around, "Lines to show before and after each match"] = 0,
) -> Result:
    """Search the text of the workspace's files and documents."""
    options = {
        "pattern": pattern,
        "file_filter": file_filter or "*",
        "case_sensitive": case_sensitive,
        "max_matches": max_matches,
        "context": context,
        "room": _room(ctx),
    }
    text, shown, unread = await in_thread(patterns.grep, workspace_of(ctx), path, options | {"documents": {}})
    if unread:
        documents = await _documents(ctx).for_search(workspace_of(ctx), unread)
        text, shown, _ = await in_thread(patterns.grep, workspace_of(ctx), path, options | {"documents": documents})
    return await authors.result(ctx, text, shown)


@tool(level="always", role=Role.MEMBER, advanced=("start_line", "end_line", "regex"))
async def write_file(
    ctx: Context,
    path: FilePath,
    content: Annotated[str | None, "The text to write"] = None,
    send: Annotated[bool, "true if the person wants the file sent to them"] = False,
    action: Annotated[editing.Action, "write replaces the whole file"] = "write",
    start_line: Annotated[Line | None, "The first line to replace or delete, or the one to insert before"] = None,
    end_line: Annotated[Line | None, "The last line to replace or delete"] = None,
    old_text: Annotated[str | None, "For replace_text: the text to find. Every match changes"] = None,
    new_text: Annotated[str | None, "For replace_text: what to put in its place"] = None,
    regex: Annotated[bool, "Whether old_text is a Python regular expression"] = False,
) -> Result:
    """Create or edit a text file, and send it to the person if they want it."""
    edit = editing.Edit(action, content, start_line, end_line, old_text, new_text, regex)
    quota = quota_of(ctx.agent, ctx.role)
    summary = await authors.write(ctx, path, lambda folder: editing.apply(folder, path, edit, quota))
    return Result(summary, then=("send_file", {"path": path}) if send else None)


@tool(level="always", role=Role.MEMBER)
async def send_file(ctx: Context, path: FilePath, caption: Annotated[str | None, "Words to go with it"] = None) -> str:
    """Send the person a file that exists already."""
    file = await in_thread(_load, workspace_of(ctx), path)
    unsent = await ctx.host.store.read(lambda tx: tx.queues(ctx.conversation.id).unsent())
    waiting = sum(row.file_size for row in unsent)
    await in_thread(require_room_to_send, workspace_of(ctx), len(file.data), waiting, quota_of(ctx.agent, ctx.role))
    sources = (await _result(ctx, path, reading.Shown(""))).sources
    await ctx.send(Outgoing(text=caption or "", file=file, sources=sources))
    return f"{file.name} is on its way to the chat."


def _load(folder: Workspace, path: str) -> File:
    with folder.open(path) as file:
        data = file.read(MAX_SENT_BYTES + 1)
    if len(data) > MAX_SENT_BYTES:
        raise ToolError(f"A file to send may have {MAX_SENT_BYTES // MB} MB. Compress or split it.")
    if not data:
        raise ToolError("The file is empty, and chat platforms refuse those. Write something in it first.")
    if any(redact(text) != text for text in (charsets.decode(data, "utf-8"), charsets.decode(data))):
        raise ToolError("The file holds one of the bot's keys, so it is not sent. Send a copy without that line.")
    return File(name=folder.parts(path)[-1], data=data)


TOOLS = [workspace, read_file, read_head, read_tail, file_info, grep, write_file, send_file]
