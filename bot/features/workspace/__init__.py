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
        workspace = Workspace(host.config, erasure.conversation.id)
        if erasure.everything:
            await in_thread(Workspace.erase, workspace)
        elif events := [event for event in erasure.events if event.details.get("attachments")]:
            await in_thread(attachments.remove_saved, workspace, events)


def create(config: Config) -> Feature:
    return Workspaces("workspace", tools=TOOLS if config.entry_agent.workspace.enabled else ())
