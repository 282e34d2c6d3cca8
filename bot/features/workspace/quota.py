"""How much the bot itself will put in a workspace."""

import os
import shutil
from contextlib import suppress

from bot.core.chat import Role
from bot.core.config_agent import AgentConfig
from bot.core.errors import ToolError
from bot.features.workspace.folder import MAX_DEPTH, Missing, Workspace, open_folder

MB = 1 << 20
KEPT_FREE = 256 * MB
"""The database shares the disk, and must always have room."""
SMALLEST_ENTRY = 4096


def quota_of(agent: AgentConfig, role: Role) -> int:
    return (agent.workspace.quota_mb if role >= Role.MEMBER else agent.workspace.guest_quota_mb) * MB


def write_within(workspace: Workspace, path: str, data: bytes, quota: int) -> None:
    """Making a file smaller is always allowed, since that is how room is made."""
    try:
        growth = len(data) - workspace.stat(path).st_size
    except Missing:
        growth = max(len(data), SMALLEST_ENTRY)
    if growth > 0:
        require_room(workspace, growth, quota)
    workspace.write(path, data)


def require_room(workspace: Workspace, size: int, quota: int) -> None:
    with workspace.folder("", create=True) as root:
        if _used(root, quota, MAX_DEPTH) + size > quota:
            raise ToolError(
                f"That would take the workspace past its quota of {quota // MB} MB. Remove or empty some files, "
                "/forget the messages that brought them, or ask the owner to raise the quota."
            )
    if shutil.disk_usage(workspace.path).free - size < KEPT_FREE:
        raise ToolError("The disk is nearly full. Ask the owner to free some space.")


def _used(folder: int, enough: int, depth: int) -> int:
    """It stops counting beyond `enough`, so the quota also bounds the work."""
    total = 0
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):  # a job has just removed it, or made it unreadable
                total += max(entry.stat(follow_symlinks=False).st_size, SMALLEST_ENTRY)
                if depth and entry.is_dir(follow_symlinks=False):
                    child = open_folder(folder, entry.name)
                    try:
                        total += _used(child, enough - total, depth - 1)
                    finally:
                        os.close(child)
            if total > enough:
                break
    return total
