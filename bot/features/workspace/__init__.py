"""A folder for each conversation: tools that work in it, and the files that people send."""

import asyncio
from collections.abc import Sequence

from bot.core.config import Config
from bot.core.feature import Erasure, ExportFile, Feature, ToolUse
from bot.core.host import Context, Host
from bot.core.provenance import Note
from bot.core.storage import Db
from bot.core.words import Words
from bot.features.workspace import attachments, numbered
from bot.features.workspace.folder import Workspace
from bot.features.workspace.threads import in_thread
from bot.features.workspace.tools import TOOLS
from bot.store import files, given_links, outbox, transfer
from bot.store.database import FILE_NAME
from bot.store.erasure import unsent

FILES_ERASED = Words("Files that came with it: {count}.", "一并删除的附件：{count} 个。")


class Workspaces(Feature):
    async def start(self, host: Host) -> None:
        await asyncio.to_thread(numbered.rename_all, host.config, host.config.data_dir / FILE_NAME)

    async def note(self, ctx: Context) -> Note:
        return await attachments.save_all(ctx)

    async def sources_of(self, ctx: Context, use: ToolUse) -> Sequence[int]:
        return await attachments.read_by(ctx, use)

    async def erase_files(self, host: Host, erasure: Erasure) -> str | None:
        """The tasks feature sees to the rest of the workspace, since it must first end the jobs that write there."""
        workspace, paths = Workspace(host.config, erasure.conversation), attachments.paths_of(erasure.events)
        if paths or not erasure.expired:
            await in_thread(Workspace.remove_drafts, workspace)
        if not paths:
            return None
        await in_thread(attachments.remove_saved, workspace, erasure.events)
        return FILES_ERASED(erasure.conversation.settings.language, count=len(paths))

    def erase_rows(self, db: Db, erasure: Erasure) -> None:
        given_links.forget_files(db, erasure.conversation.id, attachments.paths_of(erasure.events))
        if erasure.everything:
            files.remove_all(db, erasure.conversation.id)
        elif paths := attachments.paths_of(erasure.events):
            files.put(db, erasure.conversation.id, dict.fromkeys(map(files.fingerprint, paths)))
            for row_id, message, name in unsent(db, erasure.conversation.id):
                if name and not erasure.keys.isdisjoint(message.sources):  # a later turn is sending it back
                    outbox.remove(db, row_id)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """A member of a group gets the files that they sent."""
        found = await in_thread(lambda folder: list(folder.files()), Workspace(ctx.host.config, ctx.conversation))
        if not whole:
            own: set[str] = set()
            async for page in transfer.history(ctx.host.store, ctx.conversation.id):
                own |= attachments.paths_of([event for event in page if event.sender == ctx.sender.address])
            found = [file for file in found if file[0] in own]
        return [ExportFile(path, opener) for path, opener in found]


def create(config: Config) -> Feature:
    return Workspaces("workspace", tools=TOOLS if config.entry_agent.workspace.enabled else ())
