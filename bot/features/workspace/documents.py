"""The workspace's PDF, Word, Excel and PowerPoint files as text. Each is converted once, until it changes."""

import asyncio
import os
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path

from bot import ToolError
from bot.features.workspace.folder import Workspace, in_thread
from bot.kit import documents
from bot.kit.charsets import SNIFFED_BYTES
from bot.kit.documents import Document

SEARCH_SECONDS = 60
MAX_SEARCHED_CHARACTERS = 10_000_000

Sections = list[tuple[str, str]]
"""A document's text, as each page's label and lines."""


class Documents:
    def __init__(self) -> None:
        self._cache = documents.Cache[tuple[Path, str]]()

    async def get(self, workspace: Workspace, path: str) -> Document | None:
        """The document at the path, or None if the file is of another kind. `ToolError` says why it cannot be read."""
        if (version := await in_thread(_version, workspace, path)) is None:
            return None
        key = (workspace.path, workspace.plain(path))
        return await self._cache.get(key, version, lambda: in_thread(_load, workspace, path))

    async def for_search(self, workspace: Workspace, paths: Sequence[str]) -> dict[str, Sections | str]:
        """Each document's text, or why it is not searched."""
        found: dict[str, Sections | str] = dict.fromkeys(paths, "There are too many documents. Search it by itself.")
        room = MAX_SEARCHED_CHARACTERS
        with suppress(TimeoutError):
            async with asyncio.timeout(SEARCH_SECONDS if len(paths) > 1 else None):
                for path in paths:
                    try:
                        document = await self.get(workspace, path) or Document(())
                    except ToolError as error:
                        found[path] = str(error)
                        continue
                    if document.pages and all(page.is_scan and not page.text for page in document.pages):
                        found[path] = "It is a scan, with no text of its own. The vision tool reads scans."
                        continue
                    found[path] = sections = [(page.label, text) for page, text in document.sections()]
                    if (room := room - sum(len(text) for _, text in sections)) < 0:
                        break
        return found

    def any_kept(self) -> bool:
        return bool(self._cache.versions())

    async def drop_changed(self, workspace: Workspace) -> None:
        """Forget the documents whose files have been changed, moved or deleted."""
        if kept := {key: version for key, version in self._cache.versions().items() if key[0] == workspace.path}:
            stale = await in_thread(
                lambda _: {key for key in kept if _changed(workspace, key[1], kept[key])}, workspace
            )
            await self._cache.drop(stale.__contains__)

    async def drop(self, workspace: Workspace | None = None) -> None:
        """Forget one workspace's documents, or all."""
        await self._cache.drop(lambda key: workspace is None or key[0] == workspace.path)


def _version(workspace: Workspace, path: str) -> Hashable | None:
    with workspace.open(path) as file:
        if not documents.is_document(file.read(SNIFFED_BYTES), path):
            return None
        status = os.fstat(file.fileno())
    if status.st_size > documents.MAX_BYTES:
        raise ToolError(documents.TOO_LARGE)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _changed(workspace: Workspace, path: str, version: Hashable) -> bool:
    try:
        return _version(workspace, path) != version
    except ToolError:
        return True


def _load(workspace: Workspace, path: str) -> bytes:
    with workspace.open(path) as file:
        return file.read(documents.MAX_BYTES + 1)
