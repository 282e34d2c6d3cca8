"""What a feature needs in order to run programs in a workspace, so that erasure finds what they write."""

import asyncio
import marshal
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bot import Context, Conversation, Erasure, Feature, Host, Role, ToolError
from bot.features.workspace import authors, changes, lines, store
from bot.features.workspace.changes import Run
from bot.features.workspace.folder import Stamp, Workspace, in_thread, quota_of, write_within
from bot.features.workspace.store import Author, Record, fingerprint


class WorkspaceWriter(Feature, ABC):
    """The kind of feature whose programs go on writing in a workspace after the call that started them."""

    @abstractmethod
    async def end_writing(self, host: Host, erasure: Erasure) -> str | None:
        """End the programs that the erasure takes. It may return a line for /forget's reply.

        The workspace waits for this before it erases what was written, so that nothing can write it again.
        """


class Footprint:
    """Gives provenance to what one program writes and prints.

    Its notes are kept in `file`, which must be outside the workspace, because a program may outlast a restart.
    """

    def __init__(self, file: Path) -> None:
        self._file = file

    async def begin(self, ctx: Context, command: str, work_dir: str) -> None:
        """Note the workspace as it is before this call starts the program."""
        run = Run(await authors.author_of(ctx), command, work_dir, await changes.listing(ctx.host, ctx.conversation))
        await asyncio.to_thread(self._save, run)

    async def add_input(self, ctx: Context, text: str) -> None:
        """Note that this call types into the program, which from now on also writes for it."""
        if run := await asyncio.to_thread(self._load):
            author = authors.combined([run.author, await authors.author_of(ctx)])
            await asyncio.to_thread(self._save, replace(run, author=author, typed=f"{run.typed}\n{text}"))

    async def record(
        self, host: Host, conversation_id: int, output: str, *, outside: bool, has_ended: bool
    ) -> tuple[tuple[int, ...], bool]:
        """Record the program's changes so far. `outside` says that it has read outside content.

        Returns the keys of the events whose words `output` holds, and whether it holds outside content.
        """
        if not (run := await asyncio.to_thread(self._load)):
            return (), outside
        if outside:
            run = replace(run, author=run.author.model_copy(update={"outside": True}))
        conversation = await host.store.read(lambda tx: tx.conversation(conversation_id))
        after, printed = await changes.record(host, conversation, run, output)
        if not has_ended:
            await asyncio.to_thread(self._save, replace(run, before=after))
        others = authors.combined([author for author in printed if author != run.author])
        return others.keys, outside or others.outside

    def _save(self, run: Run) -> None:
        before = {file: tuple(stamp) for file, stamp in run.before.items()}
        draft = self._file.with_suffix(".part")
        draft.write_bytes(marshal.dumps((run.author.model_dump(), run.typed, run.work_dir, before)))
        draft.replace(self._file)

    def _load(self) -> Run | None:
        """Read the notes. None if the program never started, or a power cut has damaged them."""
        try:
            author, typed, work_dir, before = marshal.loads(self._file.read_bytes())
        except (FileNotFoundError, EOFError, ValueError):
            return None
        return Run(Author(**author), typed, work_dir, {file: Stamp(*stamp) for file, stamp in before.items()})


class OutputFile:
    """A file in a workspace that holds one program's output."""

    def __init__(self, host: Host, conversation: Conversation, path: str) -> None:
        self._host, self._conversation_id, self._path = host, conversation.id, path
        self._workspace = Workspace(host.config, conversation)

    async def write(self, text: str, role: Role, *, sources: Sequence[int], outside: bool) -> None:
        """Write it with its provenance, or raise `ToolError` if the role's quota has no room for it."""
        quota = quota_of(self._host.config.entry_agent, role)
        await in_thread(write_within, self._workspace, self._path, text.encode(), quota)
        record = Record(unplaced=(Author(keys=tuple(sources), outside=outside),))
        await self._host.store.persist(store.put, self._conversation_id, {fingerprint(self._path): record})

    async def cut(self, cut: Callable[[str], str]) -> None:
        """Replace its text by what `cut` leaves of it. One that is missing, very large or not text is left as it is."""

        def rewrite(workspace: Workspace) -> None:
            for text, encoding in lines.read(workspace, self._path):
                if (rest := cut(text)) != text:
                    workspace.write(self._path, rest.encode(encoding, "replace"))
                    break

        with suppress(ToolError):
            await in_thread(rewrite, self._workspace)

    async def remove(self) -> None:
        with suppress(ToolError):  # a program has put something else in its place
            await in_thread(Workspace.remove, self._workspace, self._path)
