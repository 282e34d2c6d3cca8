"""Gets the passages of one attachment: from the workspace if it was saved there, or else from the platform."""

import asyncio
import mimetypes
import os
from contextlib import suppress

from bot import Attachment, CardloopError, Conversation, Event, Host, ToolError
from bot.features.knowledge import passages
from bot.features.knowledge.passages import Cut
from bot.features.workspace import Workspace, Workspaces, in_thread, path_of
from bot.kit import charsets, documents
from bot.kit.documents import MAX_BYTES, MAX_CHARACTERS, Document
from bot.kit.secrets import redact
from bot.kit.text import first_line, well_formed

_NOT_TEXT = ("image/", "audio/", "video/", "font/")
_PACKED = (".zip", ".rar", ".7z", ".gz", ".tgz", ".bz2", ".xz", ".tar", ".apk", ".exe", ".dmg", ".iso")
TOO_LARGE = f"It is larger than {MAX_BYTES >> 20} MB. Send it in parts."
NO_TEXT = "It has no text of its own. If it is a scan, reply to it and ask me to read it."
CUT_SHORT = "It is so long that only its beginning is searched. Send the rest as another file."


class NotDownloaded(Exception):
    """The platform did not hand the file over. It may do so later."""


class Slots:
    """How many files each stage takes at once. A download mostly waits, so it holds none of the later stages' slots."""

    def __init__(self) -> None:
        self.reading, self.converting, self.cutting = map(asyncio.Semaphore, (8, 2, 2))


def may_have_text(file: Attachment) -> bool:
    """Whether the attachment is worth downloading."""
    media_type = file.media_type or mimetypes.guess_type(file.name)[0] or ""
    is_other = media_type.startswith(_NOT_TEXT) or file.name.lower().endswith(_PACKED)
    return file.kind == "file" and file.ref is not None and not is_other


def name_of(file: Attachment) -> str:
    return first_line(redact(file.name), 100) or "file"


async def read(
    host: Host, chat: Conversation, message: Event, file: Attachment, may_download: bool, slots: Slots
) -> tuple[list[Cut], str]:
    """The file's passages, and why any of it is missing from them. Neither if it is no kind of text."""
    if (file.size or 0) > MAX_BYTES:
        return [], TOO_LARGE
    workspace, path, name = Workspace(host.config, chat), path_of(message, file), name_of(file)
    saved = await in_thread(_saved, workspace, path, file.size)
    if saved is None and not may_download:
        return [], ""
    data = saved if saved is not None else await _download(host, chat, file)
    if len(data) > MAX_BYTES:
        return [], TOO_LARGE
    if not documents.is_document(data[: charsets.SNIFFED_BYTES], file.name):
        async with slots.cutting:
            return await asyncio.to_thread(_of_text, name, data)
    try:
        async with slots.converting:
            document = (saved and await _converted(host, workspace, path)) or await documents.convert(data)
    except ToolError as error:
        return [], str(error)
    async with slots.cutting:
        cuts = await asyncio.to_thread(lambda: list(passages.of_document(name, document)))
    return cuts, CUT_SHORT if document.cut else "" if cuts else NO_TEXT


async def is_saved(host: Host, chat: Conversation, message: Event, file: Attachment) -> bool:
    with suppress(ToolError):
        await in_thread(Workspace.stat, Workspace(host.config, chat), path_of(message, file))
        return True
    return False


def _saved(workspace: Workspace, path: str, size: int | None) -> bytes | None:
    """The workspace's copy, unless its size shows that it has been changed."""
    with suppress(ToolError), workspace.open(path) as file:
        if size in (None, os.fstat(file.fileno()).st_size):
            return file.read(MAX_BYTES + 1)
    return None


async def _download(host: Host, chat: Conversation, file: Attachment) -> bytes:
    try:
        return await host.fetch(chat, file)
    except CardloopError as error:
        raise NotDownloaded(str(error)) from None


async def _converted(host: Host, workspace: Workspace, path: str) -> Document | None:
    """The conversion that `read_file` shares. Any erasure in the chat ends one, so it is asked for twice."""
    shared = host.feature(Workspaces).documents
    with suppress(ToolError):
        return await shared.get(workspace, path)
    return await shared.get(workspace, path)


def _of_text(name: str, data: bytes) -> tuple[list[Cut], str]:
    start = data[:MAX_CHARACTERS]
    # Whole lines, because half a character would hide the encoding.
    encoding = charsets.encoding_of(start if start == data else start.rpartition(b"\n")[0] or start)
    if charsets.is_binary(start, encoding):
        return [], ""
    text = redact(well_formed(charsets.decode(start, encoding))).replace("\r\n", "\n").replace("\0", " ")
    return list(passages.of_text(name, text)), "" if start == data else CUT_SHORT
