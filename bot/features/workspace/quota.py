"""How much may be put in a workspace, or wait to be sent from it."""

import shutil

from bot import AgentConfig, Role, ToolError
from bot.features.workspace.config import WorkspaceConfig
from bot.features.workspace.disk_use import MIN_ENTRY_BYTES, bytes_used
from bot.features.workspace.folder import Missing, Workspace

MB = 1 << 20
KEPT_FREE = 256 * MB
"""The space that workspaces leave on the disk, because the database must always have room."""


def quota_of(agent: AgentConfig, role: Role) -> int:
    """The size in bytes up to which someone of this role may fill a workspace."""
    settings = WorkspaceConfig.of(agent)
    return (settings.quota_mb if role >= Role.MEMBER else settings.guest_quota_mb) * MB


def write_within(workspace: Workspace, path: str, data: bytes, quota: int) -> None:
    """Write a file if the quota has room. Making one smaller is always allowed, since that is how room is made."""
    try:
        growth = len(data) - workspace.stat(path).st_size
    except Missing:
        growth = max(len(data), MIN_ENTRY_BYTES)
    if growth > 0:
        require_room(workspace, growth, quota)
    workspace.write(path, data)


def require_room(workspace: Workspace, size: int, quota: int) -> None:
    with workspace.folder("", create=True) as root:
        if bytes_used(root, enough=quota) + size > quota:
            raise ToolError(
                f"That would take the workspace past its quota of {quota // MB} MB. Remove or empty some files, "
                "/forget the messages that brought them, or ask the owner to raise the quota."
            )
    _require_free_space(workspace, size)


def require_room_to_send(workspace: Workspace, size: int, waiting: int, quota: int) -> None:
    """Check that the database may hold a copy of a file, beside the `waiting` bytes of others that are not yet sent."""
    if waiting and waiting + size > quota:
        raise ToolError(
            f"Not sent: the files that are still on their way to this chat would pass its quota of {quota // MB} MB. "
            "Send no more now. Tell the person which are left, so that they can ask again once the others have arrived."
        )
    _require_free_space(workspace, size)


def _require_free_space(workspace: Workspace, size: int) -> None:
    if shutil.disk_usage(workspace.path).free - size < KEPT_FREE:
        raise ToolError("The disk is nearly full. Ask the owner to free some space.")
