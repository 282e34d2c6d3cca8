"""A conversation's folder, as the bot reaches it from outside the sandbox, and its quota.

A running job can swap any path for a link or a pipe at any moment. So each component is opened from its parent's
descriptor without following links, and what it is gets checked only once it is open. Every method blocks.
"""

import asyncio
import errno
import grp
import os
import posixpath
import pwd
import re
import shutil
import stat
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from bot import AgentConfig, Config, Conversation, Role, ToolError
from bot.features.workspace.config import ToolProperties, WorkspaceConfig
from bot.features.workspace.disk_use import MIN_ENTRY_BYTES, bytes_used
from bot.kit import processes
from bot.kit.text import clip, well_formed

MOUNT = "/workspace"
"""Where the sandbox shows the workspace."""
PYTHON_FOLDERS = (".python", ".python-packages")
"""Installed packages, at the top of a workspace. They are nobody's words, so grep, exports and records skip them."""
MAX_PATH = 1024
MAX_DEPTH = 32
MB = 1 << 20
KEPT_FREE = 256 * MB
"""The space that workspaces leave on the disk, because the database must always have room."""

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_DRAFT = re.compile(r"(^|/)\.[0-9a-f]{32}\.part$")
_MODES = {
    "rb": os.O_RDONLY,
    "wb": os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    "ab": os.O_WRONLY | os.O_CREAT | os.O_APPEND,
}
_NOT_A_FILE = "is a pipe, socket or device, not a file"
_FAULTS = {
    errno.ENOENT: "does not exist. List the workspace to see what does",
    errno.ELOOP: "is a symbolic link, and links are not followed. Give the file's own path",
    errno.ENOTDIR: "needs a folder where there is a file or a symbolic link. Check the path",
    errno.EISDIR: "is a folder. Name a file in it",
    errno.ENXIO: _NOT_A_FILE,
    errno.ENOSPC: "cannot be written, because the disk is full",
}

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
# Not asyncio's own pool, which is small and also resolves host names.
_threads = ThreadPoolExecutor(32, "workspace")
_locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()


class Missing(ToolError):
    """Nothing is at that path."""


class Stamp(NamedTuple):
    """What tells one state of a file from another. It changes when the file is written, not when it is moved."""

    inode: int
    size: int
    modified: int


def root(config: Config) -> Path:
    """The folder that holds every workspace."""
    return ToolProperties.of_exec(config).workspace or config.data_dir / "workspaces"


class Workspace:
    def __init__(self, config: Config, conversation: Conversation) -> None:
        self._properties = ToolProperties.of_exec(config)
        self.path = root(config) / conversation.folder_name

    def create(self) -> None:
        with self.folder("", create=True):
            pass

    def open(self, relative: str, mode: Literal["rb", "wb", "ab"] = "rb") -> BinaryIO:
        """Open a regular file. Writing creates it and its folders."""
        with self._parent(relative, create=mode != "rb") as (parent, name):
            descriptor = open_file(parent, name, _MODES[mode])
            try:
                if mode != "rb":
                    self._hand_over(descriptor)
            except BaseException:
                os.close(descriptor)
                raise
            return os.fdopen(descriptor, mode)

    def write(self, relative: str, data: bytes) -> None:
        """Write all of a file or, even after a crash, none. A file that it replaces keeps its permissions."""
        with self._parent(relative, create=True) as (parent, name):
            draft = f".{uuid.uuid4().hex}.part"
            try:
                with os.fdopen(open_file(parent, draft, _MODES["wb"] | os.O_EXCL), "wb") as file:
                    with suppress(FileNotFoundError):
                        os.fchmod(file.fileno(), _regular(os.lstat(name, dir_fd=parent)).st_mode & 0o777)
                    self._hand_over(file.fileno())
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
                os.fsync(parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)

    def remove(self, relative: str) -> None:
        """Remove a file, a link or a whole folder, if it is there."""
        with suppress(Missing), self._parent(relative) as (parent, name):
            if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
                shutil.rmtree(name, dir_fd=parent)
            else:
                os.unlink(name, dir_fd=parent)

    def remove_drafts(self) -> None:
        """Remove what writes have left that a crash cut short."""
        for path in filter(_DRAFT.search, self.stamps()):
            with suppress(ToolError):  # a job has made its folder read-only
                self.remove(path)

    def stat(self, relative: str) -> os.stat_result:
        """The status of what is at the path: of a link itself, never of its target."""
        *folders, name = self.parts(relative) or ["."]
        with _explained(relative), self._descend(folders, create=False) as parent:
            return os.lstat(name, dir_fd=parent)

    def files(self) -> Iterator[tuple[str, Callable[[], BinaryIO]]]:
        """Every regular file's path, with a function that opens it. A folder that cannot be read counts as a file."""
        pending: list[tuple[str, ...]] = [()]
        while pending:
            folders = pending.pop()
            try:
                with self._descend(folders, create=False) as descriptor, os.scandir(descriptor) as entries:
                    found = sorted((entry.name, _kind(entry)) for entry in entries)
            except FileNotFoundError:
                continue
            except OSError:
                yield "/".join(folders), partial(self._open_listed, folders, ".")
                continue
            for name, kind in found:
                if not folders and name in PYTHON_FOLDERS:
                    continue
                if kind == "folder" and len(folders) < MAX_DEPTH:
                    pending.append((*folders, name))
                elif kind:
                    yield "/".join((*folders, name)), partial(self._open_listed, folders, name)

    def stamps(self) -> dict[str, Stamp]:
        """The stamp of every regular file that can be listed, by its path."""
        found: dict[str, Stamp] = {}
        with suppress(OSError), self._descend((), create=False) as descriptor:
            _add_stamps(descriptor, "", found)
        return found

    def _open_listed(self, folders: Sequence[str], name: str) -> BinaryIO:
        with self._descend(folders, create=False) as parent:
            return os.fdopen(open_file(parent, name), "rb")

    def erase(self) -> None:
        """Remove the workspace, once its jobs have ended. They may leave folders read-only or too deep for `shutil`."""
        path, env = str(self.path.absolute()), {"PATH": os.environ.get("PATH", os.defpath)}
        unlock = ["find", path, "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"]
        for command in (unlock, ["rm", "-rf", path]):
            processes.run_blocking(command, seconds=None, env=env, output=processes.Output(keep_tail=True))
        if self.path.exists():
            raise ToolError(f"Some files cannot be removed. The owner should delete {path}; then try again.")

    @contextmanager
    def folder(self, relative: str, *, create: bool = False) -> Iterator[int]:
        """Open a folder, and yield its descriptor."""
        with _explained(relative), self._descend(self.parts(relative), create) as descriptor:
            yield descriptor

    def parts(self, relative: str) -> list[str]:
        """The components of a path that starts at the workspace, or is written as a job sees it."""
        if len(relative) > MAX_PATH or relative.count("/") > MAX_DEPTH or "\0" in relative:
            raise ToolError(f"A path may have {MAX_PATH} characters and {MAX_DEPTH} folders, and no NUL.")
        path = posixpath.normpath(well_formed(relative))
        for start in (MOUNT, str(self.path)):
            if f"{path}/".startswith(f"{start}/"):
                path = "." + path.removeprefix(start)
        parts = [part for part in path.split("/") if part != "."]
        if "" in parts or ".." in parts:
            raise ToolError(f"{clip(relative, 200)} is outside the workspace. Give a path inside it, like notes.txt.")
        return parts

    def plain(self, relative: str) -> str:
        """The path as a listing spells it."""
        return "/".join(self.parts(relative))

    @contextmanager
    def _parent(self, relative: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        if not (parts := self.parts(relative)):
            raise ToolError("That path is the workspace itself. Name a file in it.")
        with _explained(relative), self._descend(parts[:-1], create) as parent:
            yield parent, parts[-1]

    @contextmanager
    def _descend(self, folders: Sequence[str], create: bool) -> Iterator[int]:
        if create:
            self.path.parent.mkdir(mode=0o711, parents=True, exist_ok=True)
        descriptor = os.open(self.path.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for depth, name in enumerate([self.path.name, *folders]):
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, 0o755 if depth else 0o700, dir_fd=descriptor)
                parent, descriptor = descriptor, open_folder(descriptor, name)
                os.close(parent)
                if create:
                    self._hand_over(descriptor)
            yield descriptor
        finally:
            os.close(descriptor)

    def _hand_over(self, descriptor: int) -> None:
        """Make it usable by jobs that run as another user: theirs if the bot is root, else their group's."""
        user, group = self._properties.run_as_user, self._properties.run_as_group
        if not (user or group):
            return
        try:
            account = pwd.getpwnam(user) if user else pwd.getpwuid(os.geteuid())
            group_id = grp.getgrnam(group).gr_gid if group else account.pw_gid
            if os.geteuid() == 0:
                os.fchown(descriptor, account.pw_uid, group_id)
            elif (status := os.fstat(descriptor)).st_uid == os.geteuid():
                os.fchown(descriptor, -1, group_id)
                os.fchmod(descriptor, status.st_mode & 0o777 | (status.st_mode & 0o700) >> 3)
        except (KeyError, PermissionError):
            raise ToolError(
                "The workspace cannot be shared with exec's run_as_user and run_as_group. The owner should check "
                "that both exist, and that the bot's own user is in that group."
            ) from None


def open_folder(parent: int, name: str) -> int:
    return os.open(name, _FOLDER, dir_fd=parent)


def open_file(parent: int, name: str, flags: int = os.O_RDONLY) -> int:
    # Without O_NONBLOCK, opening a pipe would wait for its other end.
    descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=parent)
    try:
        _regular(os.fstat(descriptor))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _add_stamps(folder: int, prefix: str, found: dict[str, Stamp]) -> None:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not prefix and entry.name in PYTHON_FOLDERS:
                continue
            try:
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISREG(status.st_mode):
                    found[prefix + entry.name] = Stamp(status.st_ino, status.st_size, status.st_mtime_ns)
                elif stat.S_ISDIR(status.st_mode) and prefix.count("/") < MAX_DEPTH:
                    child = open_folder(folder, entry.name)
                    try:
                        _add_stamps(child, f"{prefix}{entry.name}/", found)
                    finally:
                        os.close(child)
            except OSError:
                continue  # a job has just removed it, or made it unreadable


def _kind(entry: os.DirEntry[str]) -> Literal["folder", "file", ""]:
    return "folder" if entry.is_dir(follow_symlinks=False) else "file" if entry.is_file(follow_symlinks=False) else ""


def _regular(status: os.stat_result) -> os.stat_result:
    if not stat.S_ISREG(status.st_mode):
        code = {stat.S_IFDIR: errno.EISDIR, stat.S_IFLNK: errno.ELOOP}.get(stat.S_IFMT(status.st_mode), errno.ENXIO)
        raise OSError(code, os.strerror(code))
    return status


@contextmanager
def _explained(relative: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fault = _FAULTS.get(error.errno or 0, f"cannot be used: {error.strerror}")
        kind = Missing if error.errno == errno.ENOENT else ToolError
        raise kind(f"{clip(relative, 200) or 'The workspace'} {fault}.") from None


async def in_thread(work: Callable[[Workspace, *Arguments], T], workspace: Workspace, *arguments: *Arguments) -> T:
    """Run blocking work on a thread, one at a time in each workspace, so that no conversation takes every thread.

    A cancelled caller's work keeps its place until it ends, so that a late write cannot outlive an erasure.
    """
    lock = _locks.setdefault(workspace.path, asyncio.Lock())
    await lock.acquire()
    future = asyncio.get_running_loop().run_in_executor(_threads, work, workspace, *arguments)
    future.add_done_callback(lambda _: lock.release())
    return await asyncio.shield(future)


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
    with workspace.folder("", create=True) as folder:
        if bytes_used(folder, enough=quota) + size > quota:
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
