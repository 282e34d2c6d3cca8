"""The bubblewrap command that confines a job to its workspace and read-only system files."""

import shutil
import subprocess
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from pathlib import Path

from bot import Config, Conversation, Role
from bot.features.tasks.config import TasksConfig
from bot.features.tasks.sandbox_faults import explain
from bot.features.workspace.folder import MOUNT
from bot.kit.settings import CONFIG_FILE_NAME
from bot.kit.text import clip

Mounts = Callable[[Conversation], Awaitable[Mapping[str, Path]]]
"""Folders that a conversation's jobs may read: the host's folder for each absolute path in the sandbox."""
RoleMounts = Callable[[Conversation, Role], Awaitable[Mapping[str, Path]]]
"""The same, where it depends on the role of whoever starts the job."""

PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
# Only these parts of /etc: the rest holds other programs' secrets, which a bot that runs as root could read.
ETC = (
    *("alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "localtime", "os-release", "fonts"),
    *("hosts", "resolv.conf", "services", "protocols", "mime.types", "terminfo"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "pki/tls/certs", "pki/ca-trust"),
)


class Sandbox:
    def __init__(self, config: Config, identity: tuple[int, int] | None, workspaces: Path) -> None:
        self._config, self._identity, self._workspaces = config, identity, workspaces
        self.mounts: list[Mounts] = []
        self.role_mounts: list[RoleMounts] = []
        self.hidden: list[Path] = []
        """Paths to hide from jobs besides this bot's own. Add to it before the sandbox is first used."""

    @cached_property
    def problem(self) -> str | None:
        """Why it cannot be used here. Found by trying it once, when first asked, which takes some milliseconds."""
        if TasksConfig.of(self._config).sandbox == "off":
            return "tasks.sandbox is off"
        if not shutil.which("bwrap"):
            return "bubblewrap is not installed (apt install bubblewrap)"
        try:
            trial = [*self._walls, *self._entry, "true"]
            done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, env={"PATH": PATH}, timeout=10)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"bubblewrap does not run here ({type(error).__name__}). Reinstall it, and restart the bot"
        complaint = clip(done.stderr.decode(errors="replace").strip(), 200)
        return explain(complaint) if done.returncode else None

    async def command(self, conversation: Conversation, role: Role, workspace: Path) -> list[str]:
        """To be followed by the program to run."""
        arguments = [*self._walls, "--bind", str(workspace), MOUNT, "--chdir", "/"]
        shown = [await mounts(conversation) for mounts in self.mounts]
        shown += [await mounts(conversation, role) for mounts in self.role_mounts]
        for folders in shown:
            for inside, outside in folders.items():
                arguments += ["--dir", str(Path(inside).parent), "--ro-bind-try", str(outside), inside]
        return [*arguments, *self._entry]

    @cached_property
    def _walls(self) -> list[str]:
        program, tasks = shutil.which("bwrap") or "bwrap", TasksConfig.of(self._config)
        known = subprocess.run([program, "--help"], capture_output=True, text=True, env={}).stdout
        arguments = [program, "--die-with-parent", "--cap-drop", "ALL", "--unshare-pid", "--unshare-ipc"]
        arguments += ["--unshare-uts", "--unshare-cgroup-try", "--unshare-net"]
        if self._identity:  # the other user would not exist in a new user namespace
            arguments += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        else:
            arguments += ["--unshare-user", *(["--disable-userns"] if "--disable-userns" in known else [])]
        arguments += [*self._system_files(), "--proc", "/proc", "--dev", "/dev"]
        size = ["--size", str(tasks.max_memory_mb << 18)] if "--size" in known else []  # a quarter of its memory
        for scratch in ("/tmp", "/dev/shm"):
            arguments += [*size, "--perms", "1777", "--tmpfs", scratch]
        return arguments

    @property
    def _entry(self) -> list[str]:
        seal = ["--remount-ro", "/dev", "--remount-ro", "/", "--"]
        if not self._identity:
            return seal
        user, group = self._identity
        return [*seal, "setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups", "--inh-caps=-all", "--"]

    def _system_files(self) -> list[str]:
        arguments, shown = [], {}
        for path in (*(Path("/", name) for name in SYSTEM), *(Path("/etc", name) for name in ETC)):
            if path.name in SYSTEM and path.is_symlink():
                arguments += ["--symlink", str(path.readlink()), str(path)]
            elif path.exists():
                arguments += ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]
                shown[path.resolve()] = path
        for private in self.private_paths():
            for outside, inside in shown.items():
                if private.is_relative_to(outside):
                    place = str(inside / private.relative_to(outside))
                    cover = ["--tmpfs", place, "--remount-ro"] if private.is_dir() else ["--ro-bind", "/dev/null"]
                    arguments += [*cover, place]
        return arguments

    def private_paths(self) -> list[Path]:
        """Each before any folder that holds it, so that there is still something to cover."""
        config = self._config
        folders = (config.folder, self._workspaces, *(value for _, value in config if isinstance(value, Path)))
        paths = (*folders, config.folder / CONFIG_FILE_NAME, config.folder / ".env", *self.hidden)
        return sorted({path.resolve() for path in paths if path and path.exists()}, reverse=True)
