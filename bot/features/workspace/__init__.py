"""A folder for each conversation: tools that work in it, and the files that people send."""

from bot.core.config import Config
from bot.core.feature import Erasure, Feature
from bot.core.host import Context, Host
from bot.features.workspace import attachments
from bot.features.workspace.folder import Workspace
from bot.features.workspace.threads import in_thread
from bot.features.workspace.tools import TOOLS


class Workspaces(Feature):
    async def note(self, ctx: Context) -> str:
        return await attachments.save_all(ctx)

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        """The tasks feature removes a whole workspace, since it must first end the jobs that write there."""
        if events := [event for event in erasure.events if event.attachments]:
            await in_thread(attachments.remove_saved, Workspace(host.config, erasure.conversation.id), events)


def create(config: Config) -> Feature:
    return Workspaces("workspace", tools=TOOLS if config.entry_agent.workspace.enabled else ())
