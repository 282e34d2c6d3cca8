"""A folder for each conversation: tools that work in it, and the files that people send."""

import asyncio
from collections.abc import Sequence

from bot.core.config import Config
from bot.core.feature import Erasure, ExportFile, Feature
from bot.core.host import Context, Host
from bot.features.workspace import attachments, numbered
from bot.features.workspace.folder import Workspace
from bot.features.workspace.threads import in_thread
from bot.features.workspace.tools import TOOLS
from bot.store import transfer
from bot.store.database import FILE_NAME


class Workspaces(Feature):
    async def start(self, host: Host) -> None:
        await asyncio.to_thread(numbered.rename_all, host.config, host.config.data_dir / FILE_NAME)

    async def note(self, ctx: Context) -> str:
        return await attachments.save_all(ctx)

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        """The tasks feature removes a whole workspace, since it must first end the jobs that write there."""
        if events := [event for event in erasure.events if event.attachments]:
            await in_thread(attachments.remove_saved, Workspace(host.config, erasure.conversation), events)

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
