"""The console's routes for browsing a conversation's workspace and downloading from it."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, BinaryIO, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from bot.features.workspace.folder import MAX_PATH, MB, Missing, Workspace, in_thread
from bot.kit.text import well_formed
from bot.kit.web import CONSOLE, HERE, INTERNAL, ApiError, Here, download_headers

MAX_LISTED = 1000

router = APIRouter(prefix=f"{CONSOLE}{HERE}/workspace", tags=INTERNAL)

Relative = Annotated[str, Query(max_length=MAX_PATH)]


class Listed(BaseModel):
    name: str
    kind: Literal["folder", "file", "other"]
    """A link, a pipe or a name that is not text is `other`, and cannot be opened."""
    size: int
    modified: int


class Listing(BaseModel):
    entries: list[Listed]
    more: bool


@router.get("")
async def browse(ctx: Here, path: Relative = "") -> Listing:
    """One folder's entries, folders first."""
    try:
        return await in_thread(_list, Workspace(ctx.host.config, ctx.conversation), path)
    except Missing:
        if path:
            raise ApiError(404, "not_found", "The workspace has no such folder. Go back to its top.") from None
        return Listing(entries=[], more=False)


@router.get("/file", response_class=Response)
async def download(ctx: Here, path: Relative) -> Response:
    try:
        file = await in_thread(Workspace.open, Workspace(ctx.host.config, ctx.conversation), path)
    except Missing:
        raise ApiError(404, "not_found", "The workspace has no such file. It may have been moved or erased.") from None
    return StreamingResponse(_chunks(file), headers=download_headers(path.rpartition("/")[2]))


def _list(workspace: Workspace, path: str) -> Listing:
    entries = []
    with workspace.folder(path) as folder, os.scandir(folder) as found:
        for entry in islice(found, MAX_LISTED + 1):
            with suppress(FileNotFoundError):  # a job has just removed it
                entries.append(_listed(entry.name, entry.stat(follow_symlinks=False)))
    entries.sort(key=lambda each: (each.kind != "folder", each.name.casefold()))
    return Listing(entries=entries[:MAX_LISTED], more=len(entries) > MAX_LISTED)


def _listed(name: str, status: os.stat_result) -> Listed:
    mode = status.st_mode if well_formed(name) == name else 0
    return Listed(
        name=well_formed(name),
        kind="folder" if stat.S_ISDIR(mode) else "file" if stat.S_ISREG(mode) else "other",
        size=status.st_size,
        modified=status.st_mtime_ns // 1_000_000,
    )


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    """The file as long as it was at first, since a job may go on writing to it."""
    with file:
        left = os.fstat(file.fileno()).st_size
        while left and (chunk := file.read(min(left, MB))):
            left -= len(chunk)
            yield chunk
