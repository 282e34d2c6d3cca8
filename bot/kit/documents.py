"""The text of PDF, Word, Excel and PowerPoint files, page by page, and a cache that converts each only once."""

import asyncio
import json
import signal
import sys
from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from cachetools import TTLCache

from bot.core.errors import ToolError
from bot.kit import processes
from bot.kit.document_readers import Page, is_document
from bot.kit.secrets import redact
from bot.kit.text import clip

__all__ = ["MAX_BYTES", "TOO_LARGE", "Cache", "Document", "Page", "convert", "is_document"]

MAX_BYTES = 50 << 20
MAX_UNPACKED_BYTES = 200 << 20
MAX_CHARACTERS = 5_000_000
MAX_SECONDS: float = 60
MAX_MEMORY = 1024 << 20
MAX_CACHED_CHARACTERS = 20_000_000
CACHED_SECONDS = 3600
AT_ONCE = 2
TOO_LARGE = f"The document is larger than {MAX_BYTES >> 20} MB. Ask for a part of it."
SCANNED = "[This page is a scan or a picture, with no text of its own.]"

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Document:
    """A document's pages, slides or sheets, in order."""

    pages: tuple[Page, ...]
    cut: bool = False
    """There was more than `MAX_CHARACTERS`, and the rest is missing."""

    def sections(self) -> Iterator[tuple[Page, str]]:
        """Each page with the lines that show it, under its mark. Together they are the document's text."""
        for page in self.pages:
            lines = [f"[{page.label}]", SCANNED if page.is_scan else "", page.text]
            if self.cut and page is self.pages[-1]:
                lines.append(f"[The document goes on, but only its first {MAX_CHARACTERS:,} characters are read.]")
            yield page, "".join(f"{line}\n" for line in lines if line)

    def text(self) -> str:
        return "".join(text for _, text in self.sections())

    def text_before(self, wanted: int | str) -> str:
        """The text up to the page with this number, or the sheet with this name. `ToolError` if there is none."""
        word = str(wanted).strip().casefold()
        found = [page for page in self.pages if isinstance(wanted, str) and page.name.casefold() == word and word]
        found += [page for page in self.pages if word in (str(page.number), f"{page.unit} {page.number}".casefold())]
        found += [page for page in self.pages if page.name and page.name.casefold() == word]
        if not found:
            raise ToolError(f"The document has no such page. It has {self.contents()}.")
        return "".join(text for page, text in self.sections() if page.number < found[0].number)

    def contents(self) -> str:
        """How many pages it has, and what its sheets are called."""
        count, names = len(self.pages), ", ".join(page.name for page in self.pages if page.name)
        return f"{count} {self.pages[0].unit.lower()}{'s' * (count > 1)}" + (f" ({clip(names, 300)})" if names else "")

    @property
    def scans(self) -> list[int]:
        """The numbers of the pages that only a model with eyes can read."""
        return [page.number for page in self.pages if page.is_scan]


async def convert(data: bytes) -> Document:
    """Read a document in a child process, within limits of time and memory. `ToolError` says why it cannot be read."""
    if len(data) > MAX_BYTES:
        raise ToolError(TOO_LARGE)
    limits = (MAX_SECONDS, MAX_MEMORY, MAX_UNPACKED_BYTES, MAX_CHARACTERS)
    done = await processes.run(
        [sys.executable, "-P", "-m", "bot.kit.document_readers", *map(str, limits)],
        seconds=None,  # it has a timer of its own, so that it ends even if the bot is killed
        stdin=data,
        env=processes.environment(processes.ProgramConfig()) | {"PYTHONPATH": _import_path()},
        output=processes.Output(8 * MAX_CHARACTERS + processes.MAX_OUTPUT),
    )
    if done.code == -signal.SIGALRM:
        raise ToolError(f"The document was not read within {MAX_SECONDS:g} s. Ask for a part of it.")
    if done.failure:
        raise ToolError("The document is damaged, or needs too much memory. Ask for a new copy, or a part of it.")
    return await asyncio.to_thread(_parsed, done.stdout)


def _import_path() -> str:
    return ":".join(folder for folder in sys.path if folder.startswith("/"))


def _parsed(printed: bytes) -> Document:
    reply = json.loads(printed)
    if "error" in reply:
        raise ToolError(reply["error"])
    pages = (Page(*fields) for fields in reply["pages"])
    # Now, because a key that is split between two results would not be recognised.
    return Document(tuple(page._replace(text=redact(page.text)) for page in pages), reply["cut"])


class _Kept(NamedTuple):
    version: Hashable
    outcome: Document | str
    """The document, or why it cannot be read."""

    def weight(self) -> int:
        pages = () if isinstance(self.outcome, str) else self.outcome.pages
        return 1000 + sum(len(page.text) + 100 for page in pages)


class Cache(Generic[K]):
    """Converted documents, in memory only. Each key holds one version, and the least used go first."""

    def __init__(self) -> None:
        self._kept: TTLCache[K, _Kept] = TTLCache(MAX_CACHED_CHARACTERS, CACHED_SECONDS, getsizeof=_Kept.weight)
        self._running: dict[tuple[K, Hashable], asyncio.Task[Document | str]] = {}
        self._slots = asyncio.Semaphore(AT_ONCE)

    async def get(self, key: K, version: Hashable, load: Callable[[], Awaitable[bytes]]) -> Document:
        """The document, converted from what `load` gives unless this version is known or already under way."""
        if (kept := self._kept.get(key)) and kept.version == version:
            outcome = kept.outcome
        else:
            if (key, version) not in self._running:
                self._kept.pop(key, None)
                task = self._running[key, version] = asyncio.create_task(self._convert(key, version, load))
                task.add_done_callback(lambda _: self._ended(key, version, task))
            await asyncio.wait([task := self._running[key, version]])  # a caller that leaves does not end it
            outcome = "The document was removed or changed meanwhile. Try again." if task.cancelled() else task.result()
        if isinstance(outcome, str):
            raise ToolError(outcome)
        return outcome

    def peek(self, key: K) -> Document | None:
        """Whichever version is kept."""
        kept = self._kept.get(key)
        return kept.outcome if kept and isinstance(kept.outcome, Document) else None

    def versions(self) -> dict[K, Hashable]:
        self._kept.expire()
        return {key: kept.version for key, kept in self._kept.items()}

    async def drop(self, goes: Callable[[K], bool]) -> None:
        """Forget these documents, and end their conversions."""
        for key in [key for key in self._kept if goes(key)]:
            self._kept.pop(key, None)
        tasks = [self._running.pop(each) for each in list(self._running) if goes(each[0])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _convert(self, key: K, version: Hashable, load: Callable[[], Awaitable[bytes]]) -> Document | str:
        outcome: Document | str
        async with self._slots:
            try:
                outcome = await convert(await load())
            except ToolError as error:
                outcome = str(error)  # kept too, or every search would wait for it again
        if (kept := _Kept(version, outcome)).weight() <= self._kept.maxsize:
            self._kept[key] = kept
        return outcome

    def _ended(self, key: K, version: Hashable, task: asyncio.Task[Document | str]) -> None:
        if self._running.get((key, version)) is task:
            del self._running[key, version]
