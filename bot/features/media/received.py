"""Reads the files that a person sent, from the workspace or else from the platform."""

import asyncio
import os
import tempfile
import weakref
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from bot import Attachment, CardloopError, Context, Input, Words
from bot.features.workspace import Workspace, WorkspaceConfig, in_thread, saved_path

MB = 1_000_000
TOO_LARGE = Words("It is larger than {limit:g} MB. Send a smaller one.", "它超过了 {limit:g} MB，请发送小一些的。")
NOT_STORED = Words(
    "I could not store it ({why}). Ask this bot's owner to check the disk.",
    "我无法保存它（{why}），请机器人的主人检查磁盘。",
)


async def read(ctx: Context, item: Input, attachment: Attachment, limit: int) -> bytes:
    """Return the attachment's bytes, if they are within `limit`. A `CardloopError` is in words for the person."""
    too_large = CardloopError(ctx.say(TOO_LARGE, limit=limit / MB))
    if (attachment.size or 0) > limit:
        raise too_large
    if WorkspaceConfig.of(ctx.agent).enabled:
        path = await saved_path(ctx, item, attachment)
        data = await in_thread(_read_start, Workspace(ctx.host.config, ctx.conversation), path, limit + 1)
    else:
        data = await ctx.host.fetch(ctx.conversation, attachment)
    if len(data) > limit:
        raise too_large
    return data


async def keep(ctx: Context, item: Input, attachment: Attachment, data: bytes) -> Callable[[], Awaitable[bytes]]:
    """Return a way to read the attachment again, which holds none of it in memory and needs no new download."""
    if WorkspaceConfig.of(ctx.agent).enabled:
        return partial(read, ctx, item, attachment, len(data))
    return await spool(ctx, data)


async def spool(ctx: Context, data: bytes) -> Callable[[], Awaitable[bytes]]:
    """Return a way to read the bytes again, from a file that goes when they are no longer needed."""
    try:
        return (await asyncio.to_thread(_Spool, ctx.host.config.data_dir, data)).read
    except OSError as error:
        raise CardloopError(ctx.say(NOT_STORED, why=error.strerror)) from error


class _Spool:
    """Bytes in a file that has no name, so that nothing is left once this object or the process is gone."""

    def __init__(self, folder: Path, data: bytes) -> None:
        self._file, self._size = tempfile.TemporaryFile(dir=folder), len(data)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.write(data)
        self._file.flush()

    async def read(self) -> bytes:
        return await asyncio.to_thread(lambda: os.pread(self._file.fileno(), self._size, 0))


def _read_start(workspace: Workspace, path: str, size: int) -> bytes:
    with workspace.open(path) as file:
        return file.read(size)
