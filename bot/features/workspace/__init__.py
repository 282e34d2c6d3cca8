"""A folder for each conversation: tools that work in it, and the files that people send."""

import asyncio
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from bot import Config, Context, Conversation, Erasure, ExportFile, Host, Note, ToolUse, Tx, Words
from bot.builtin.backups import Backups, Restorable
from bot.features.workspace import attachments, store
from bot.features.workspace.attachments import path_of, saved_path
from bot.features.workspace.config import ToolProperties, WorkspaceConfig
from bot.features.workspace.disk_use import bytes_used
from bot.features.workspace.documents import Documents
from bot.features.workspace.erasing import cut_from_written
from bot.features.workspace.folder import KEPT_FREE, MOUNT, Missing, Workspace, in_thread, quota_of, root
from bot.features.workspace.migrations import MIGRATIONS
from bot.features.workspace.old_folders import rename_numbered_folders
from bot.features.workspace.programs import Footprint, OutputFile, WorkspaceWriter
from bot.features.workspace.tools import TOOLS
from bot.kit.history import pages

if TYPE_CHECKING:
    from fastapi import APIRouter

__all__ = [
    "KEPT_FREE",
    "MOUNT",
    "Footprint",
    "Missing",
    "OutputFile",
    "ToolProperties",
    "Workspace",
    "WorkspaceConfig",
    "WorkspaceWriter",
    "Workspaces",
    "bytes_used",
    "in_thread",
    "path_of",
    "quota_of",
    "root",
    "saved_path",
]

FILES_ERASED = Words("Files that came with it: {count}.", "一并删除的附件：{count} 个。")


class Workspaces(Restorable):
    config_sections = (WorkspaceConfig, ToolProperties)
    migrations = MIGRATIONS
    requires = (Backups,)
    state_without_words = True
    documents: Documents
    """`await documents.get(workspace, path)` gives a document's pages."""

    def __init__(self, config: Config) -> None:
        super().__init__("workspace", tools=TOOLS if WorkspaceConfig.of(config.entry_agent).enabled else ())
        self._config, self.documents = config, Documents()

    async def start(self, host: Host) -> None:
        await asyncio.to_thread(rename_numbered_folders, host.config, host.config.database)

    async def stop(self, host: Host) -> None:
        await self.documents.drop()

    async def after_turn(self, ctx: Context) -> None:
        if self.documents.any_kept():
            await self.documents.drop_changed(Workspace(ctx.host.config, ctx.conversation))

    def routes(self) -> "APIRouter":
        from bot.features.workspace.routes import router

        return router

    def before_restore(self, config: Config) -> None:
        rename_numbered_folders(config, config.database)  # while the database that numbered them is there

    async def note(self, ctx: Context) -> Note:
        return await attachments.save_all(ctx)

    async def sources_of(self, ctx: Context, use: ToolUse) -> Sequence[int]:
        return await attachments.read_by(ctx, use)

    def kept_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        return attachments.short_texts(tx, self._config, conversation, keys)

    async def erase_files(self, host: Host, erasure: Erasure) -> str | None:
        workspace, lines = Workspace(host.config, erasure.conversation), []
        paths = attachments.paths_of(erasure.events)
        if paths or not erasure.expired:
            await in_thread(Workspace.remove_drafts, workspace)
        if paths:
            await in_thread(attachments.remove_saved, workspace, erasure.events)
            lines.append(FILES_ERASED(erasure.conversation.settings.language, count=len(paths)))
        writers = host.features.of_kind(WorkspaceWriter)
        ended = [line for writer in writers if (line := await writer.end_writing(host, erasure))]
        if erasure.everything:
            await in_thread(Workspace.erase, workspace)
        else:
            lines += await cut_from_written(host, erasure)
        if paths or not erasure.expired:
            await self.documents.drop(workspace)
        return "\n".join([*lines, *ended])

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        conversation_id, paths = erasure.conversation.id, attachments.paths_of(erasure.events)
        for path in paths:
            tx.history(conversation_id).note_links(path, None)
        if erasure.everything:
            store.remove_all(tx, conversation_id)
        elif paths:
            store.put(tx, conversation_id, dict.fromkeys(map(store.fingerprint, paths)))
            queues = tx.queues(conversation_id)
            for row in queues.unsent():  # a later turn may be sending the file back
                if row.file_name and not erasure.keys.isdisjoint(row.message.sources):
                    queues.withdraw(row.id)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """Give the workspace's files. A member of a group gets only those that they sent."""
        found = await in_thread(lambda folder: list(folder.files()), Workspace(ctx.host.config, ctx.conversation))
        if not whole:
            own: set[str] = set()
            async for page in pages(ctx.host.store, ctx.conversation.id):
                own |= attachments.paths_of([event for event in page if event.sender == ctx.sender.address])
            found = [file for file in found if file[0] in own]
        return [ExportFile(path, opener) for path, opener in found]
