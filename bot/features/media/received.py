"""What a person sent: its bytes, and its place in a request."""

import asyncio
import os
import tempfile
import weakref
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from bot import Attachment, CardloopError, Context, Input, Message, Words
from bot.features.workspace import Workspace
from bot.features.workspace.attachments import saved_path
from bot.features.workspace.config import WorkspaceConfig
from bot.features.workspace.folder import in_thread

MB = 1_000_000
TOO_LARGE = Words("It is larger than {most:g} MB. Send a smaller one.", "它超过了 {most:g} MB，请发送小一些的。")
NO_ROOM = Words(
    "I could not store it ({why}). Ask this bot's owner to check the disk.",
    "我无法保存它（{why}），请机器人的主人检查磁盘。",
)


async def read(ctx: Context, news: Input, attachment: Attachment, most: int) -> bytes:
    """Or raise `CardloopError`, in words for the person."""
    too_large = CardloopError(ctx.say(TOO_LARGE, most=most / MB))
    if (attachment.size or 0) > most:
        raise too_large
    if WorkspaceConfig.of(ctx.agent).enabled:
        path = await saved_path(ctx, news, attachment)
        data = await in_thread(_beginning, Workspace(ctx.host.config, ctx.conversation), path, most + 1)
    else:
        data = await ctx.host.fetch(ctx.conversation, attachment)
    if len(data) > most:
        raise too_large
    return data


async def keep(ctx: Context, news: Input, attachment: Attachment, data: bytes) -> Callable[[], Awaitable[bytes]]:
    """Return a way to read the attachment again, which holds none of it in memory and needs no new download."""
    if WorkspaceConfig.of(ctx.agent).enabled:
        return partial(read, ctx, news, attachment, len(data))
    try:
        return (await asyncio.to_thread(_Spool, ctx.host.config.data_dir, data)).read
    except OSError as error:
        raise CardloopError(ctx.say(NO_ROOM, why=error.strerror)) from error


class _Spool:
    """Bytes in a file that has no name, so that nothing is left once this object or the process is gone."""

    def __init__(self, folder: Path, data: bytes) -> None:
        self._file, self._size = tempfile.TemporaryFile(dir=folder), len(data)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.write(data)
        self._file.flush()

    async def read(self) -> bytes:
        return await asyncio.to_thread(lambda: os.pread(self._file.fileno(), self._size, 0))


def inputs_of(turn: int, messages: Sequence[Message]) -> range:
    """Where that turn's inputs stand. Empty once they have left the context."""
    for start, message in enumerate(messages):
        if message.key == turn:
            later = (index for index in range(start, len(messages)) if messages[index].role != "user")
            return range(start, next(later, len(messages)))
    return range(0)


def _beginning(workspace: Workspace, path: str, size: int) -> bytes:
    with workspace.open(path) as file:
        return file.read(size)
