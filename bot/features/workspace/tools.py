"""The file tools. Guests may only list and read."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import AfterValidator

from bot.core.chat import File, Outgoing, Role
from bot.core.errors import ToolError
from bot.core.host import Context
from bot.core.tool import tool
from bot.features.workspace import editing, patterns, reading
from bot.features.workspace.folder import Workspace
from bot.features.workspace.quota import MB, quota_of
from bot.features.workspace.threads import in_thread

MAX_RESULT = 16_000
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


def workspace_of(ctx: Context) -> Workspace:
    return Workspace(ctx.host.config, ctx.conversation.id)


def _room(ctx: Context) -> int:
    return min(ctx.budget // 2, MAX_RESULT) - ROOM_FOR_NOTES


async def _page(ctx: Context, path: str, offset: int, limit: int = MAX_LINES, column: int = 1) -> str:
    return await in_thread(reading.page, workspace_of(ctx), path, offset, limit, column, _room(ctx))


@tool(read_only=True)
async def workspace(
    ctx: Context, action: Literal["list", "read"] = "list", path: str = ".", offset: Position = 1
) -> str:
    """This chat's own files. All file tools take paths relative to it."""
    if action == "read":
        return await _page(ctx, path, offset)
    return await in_thread(reading.listing, workspace_of(ctx), path, offset, _room(ctx))


@tool(read_only=True)
async def read_file(
    ctx: Context, path: str, offset: Position = 1, limit: Limit = MAX_LINES, column: Position = 1
) -> str:
    """Read numbered lines, from line `offset`."""
    return await _page(ctx, path, offset, limit, column)


@tool(read_only=True, role=Role.MEMBER)
async def read_head(ctx: Context, path: str, lines: Lines = 50) -> str:
    """A file's first lines."""
    return await _page(ctx, path, 1, lines)


@tool(read_only=True, role=Role.MEMBER)
async def read_tail(ctx: Context, path: str, lines: Lines = 50) -> str:
    """A file's last lines."""
    return await in_thread(reading.tail, workspace_of(ctx), path, lines, _room(ctx))


@tool(read_only=True, role=Role.MEMBER)
async def file_info(ctx: Context, path: str) -> str:
    """Type, size, modification time."""
    return await in_thread(reading.info, workspace_of(ctx), path, ctx.zone)


@tool(read_only=True, role=Role.MEMBER)
async def grep(
    ctx: Context,
    pattern: str,
    path: str = ".",
    file_filter: str = "*",
    case_sensitive: bool = False,
    max_matches: Limit = 200,
    context: Around = 0,
) -> str:
    """Search files by Python regex."""
    options = {
        "pattern": pattern,
        "file_filter": file_filter or "*",
        "case_sensitive": case_sensitive,
        "max_matches": max_matches,
        "context": context,
        "room": _room(ctx),
    }
    return await in_thread(patterns.grep, workspace_of(ctx), path, options)


@tool(level="always", role=Role.MEMBER)
async def write_file(
    ctx: Context,
    path: str,
    action: editing.Action = "write",
    content: str | None = None,
    start_line: Line | None = None,
    end_line: Line | None = None,
    old_text: str | None = None,
    new_text: str | None = None,
    regex: bool = False,
) -> str:
    """Create or edit a text file. insert goes before start_line; end_line is inclusive; replace_text changes every
    match."""
    edit = editing.Edit(action, content, start_line, end_line, old_text, new_text, regex)
    return await in_thread(editing.apply, workspace_of(ctx), path, edit, quota_of(ctx.agent, ctx.role))


@tool(level="always", role=Role.MEMBER)
async def send_file(ctx: Context, path: str, caption: str | None = None) -> str:
    """Send a workspace file to this chat."""
    file = await in_thread(_load, workspace_of(ctx), path)
    await ctx.send(Outgoing(text=caption or "", file=file))
    return f"{file.name} is on its way to the chat."


def _load(folder: Workspace, path: str) -> File:
    with folder.open(path) as file:
        data = file.read(MAX_SENT_BYTES + 1)
    if len(data) > MAX_SENT_BYTES:
        raise ToolError(f"A file to send may have {MAX_SENT_BYTES // MB} MB. Compress or split it.")
    if not data:
        raise ToolError("The file is empty, and chat platforms refuse those. Write something in it first.")
    return File(name=folder.parts(path)[-1], data=data)


TOOLS = [workspace, read_file, read_head, read_tail, file_info, grep, write_file, send_file]
