"""A folder for each conversation: tools that work in it, and the files that people send."""

import asyncio
from collections.abc import Collection, Sequence

from bot import Config, Context, Conversation, Erasure, ExportFile, Host, Note, ToolUse, Tx, Words
from bot.builtin.backups import Backups, Restorable
from bot.features.workspace import attached, attachments, numbered, store
from bot.features.workspace.attachments import saved_path
from bot.features.workspace.config import ToolProperties, WorkspaceConfig
from bot.features.workspace.folder import Missing, Workspace, root
from bot.features.workspace.migrations import MIGRATIONS
from bot.features.workspace.threads import in_thread
from bot.features.workspace.tools import TOOLS
from bot.kit.transcript import pages

__all__ = ["Missing", "Workspace", "WorkspaceConfig", "Workspaces", "in_thread", "root", "saved_path"]


FILES_ERASED = Words("Files that came with it: {count}.", "一并删除的附件：{count} 个。")


class Workspaces(Restorable):
    config_sections = (WorkspaceConfig, ToolProperties)
    migrations = MIGRATIONS
    requires = (Backups,)
    state_without_words = True

    def __init__(self, config: Config) -> None:
        super().__init__("workspace", tools=TOOLS if WorkspaceConfig.of(config.entry_agent).enabled else ())
        self._config = config

    async def start(self, host: Host) -> None:
        await asyncio.to_thread(numbered.rename_all, host.config, host.config.database)

    def before_restore(self, config: Config) -> None:
        numbered.rename_all(config, config.database)  # while the database that numbered them is there

    async def note(self, ctx: Context) -> Note:
        return await attachments.save_all(ctx)

    async def sources_of(self, ctx: Context, use: ToolUse) -> Sequence[int]:
        return await attachments.read_by(ctx, use)

    def kept_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        return attached.short_texts(tx, self._config, conversation, keys)

    async def erase_files(self, host: Host, erasure: Erasure) -> str | None:
        """The tasks feature sees to the rest of the workspace, since it must first end the jobs that write there."""
        workspace, paths = Workspace(host.config, erasure.conversation), attachments.paths_of(erasure.events)
        if paths or not erasure.expired:
            await in_thread(Workspace.remove_drafts, workspace)
        if not paths:
            return None
        await in_thread(attachments.remove_saved, workspace, erasure.events)
        return FILES_ERASED(erasure.conversation.settings.language, count=len(paths))

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        for path in attachments.paths_of(erasure.events):
            tx.history(erasure.conversation.id).note_links(path, None)
        if erasure.everything:
            store.remove_all(tx, erasure.conversation.id)
        elif paths := attachments.paths_of(erasure.events):
            store.put(tx, erasure.conversation.id, dict.fromkeys(map(store.fingerprint, paths)))
            queues = tx.queues(erasure.conversation.id)
            for row in queues.unsent():
                if row.file_name and not erasure.keys.isdisjoint(
                    row.message.sources
                ):  # a later turn is sending it back
                    queues.withdraw(row.id)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """A member of a group gets the files that they sent."""
        found = await in_thread(lambda folder: list(folder.files()), Workspace(ctx.host.config, ctx.conversation))
        if not whole:
            own: set[str] = set()
            async for page in pages(ctx.host.store, ctx.conversation.id):
                own |= attachments.paths_of([event for event in page if event.sender == ctx.sender.address])
            found = [file for file in found if file[0] in own]
        return [ExportFile(path, opener) for path, opener in found]
