"""A folder for each conversation: tools that work in it, and the files that people send."""

import asyncio
from collections.abc import Sequence
from pathlib import PurePosixPath

from bot.core.config import Config
from bot.core.feature import Erasure, ExportFile, Feature, ToolUse
from bot.core.host import Context, Host
from bot.core.provenance import Note
from bot.core.storage import Db
from bot.core.words import Words
from bot.features.workspace import attachments, erasing, numbered
from bot.features.workspace.folder import Workspace
from bot.features.workspace.threads import in_thread
from bot.features.workspace.tools import TOOLS
from bot.store import given_links, outbox, transfer
from bot.store.database import FILE_NAME
from bot.store.erasure import unsent

FILES_ERASED = Words("Files that came with it: {count}.", "一并删除的附件：{count} 个。")
FILES_CUT = Words(
    "Files that I wrote, and have cut its words out of: {count}.", "从我写入的文件中删去了它的原话：{count} 个。"
)


class Workspaces(Feature):
    async def start(self, host: Host) -> None:
        await asyncio.to_thread(numbered.rename_all, host.config, host.config.data_dir / FILE_NAME)

    async def note(self, ctx: Context) -> Note:
        return await attachments.save_all(ctx)

    async def sources_of(self, ctx: Context, use: ToolUse) -> Sequence[int]:
        return await attachments.read_by(ctx, use)

    async def erase_files(self, host: Host, erasure: Erasure) -> str | None:
        """The tasks feature removes a whole workspace, since it must first end the jobs that write there."""
        workspace, language = Workspace(host.config, erasure.conversation), erasure.conversation.settings.language
        lines = []
        if paths := attachments.paths_of(erasure.events):
            await in_thread(attachments.remove_saved, workspace, erasure.events)
            lines.append(FILES_ERASED(language, count=len(paths)))
        if count := await erasing.cut_from_written(host, erasure):
            lines.append(FILES_CUT(language, count=count))
        return "\n".join(lines)

    def erase_rows(self, db: Db, erasure: Erasure) -> None:
        """A later turn may be sending such a file back."""
        given_links.forget_files(db, erasure.conversation.id, attachments.paths_of(erasure.events))
        if names := {PurePosixPath(path).name for path in attachments.paths_of(erasure.events)}:
            for row_id, _, name in unsent(db, erasure.conversation.id):
                if name in names:
                    outbox.remove(db, row_id)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """A member of a group gets the files that they sent."""
        files = await in_thread(lambda folder: list(folder.files()), Workspace(ctx.host.config, ctx.conversation))
        if not whole:
            own: set[str] = set()
            async for page in transfer.history(ctx.host.store, ctx.conversation.id):
                own |= attachments.paths_of([event for event in page if event.sender == ctx.sender.address])
            files = [file for file in files if file[0] in own]
        return [ExportFile(path, opener) for path, opener in files]


def create(config: Config) -> Feature:
    return Workspaces("workspace", tools=TOOLS if config.entry_agent.workspace.enabled else ())
