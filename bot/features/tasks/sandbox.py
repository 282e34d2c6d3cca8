"""The sandbox that jobs run in: its walls, its one way to the network, and what to do when it does not work."""

import json
import os
import re
import shutil
import sys
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path

from bot import Config, Conversation, Role
from bot.features.tasks import network_proxy
from bot.features.tasks.config import TasksConfig
from bot.features.workspace import MOUNT
from bot.kit import processes
from bot.kit.networks import NetworkConfig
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

BROKEN = "bubblewrap does not run here ({why}). Reinstall it, and restart the bot"
WITHHELD = (
    "This command was run without the network, because text from outside is in the conversation. "
    "If it needs the network, call exec again with network: true. The person will be asked."
)
# Isolated, because it runs on the host with the workspace as its folder.
_BOOT = "import sys; sys.path += sys.argv[1].split(':'); import network_proxy; network_proxy.main(*sys.argv[2:])"

ROOT = Path("/")
_PROFILE = "bwrap-userns-restrict"
_CONTAINER_MARKS = (".dockerenv", "run/.containerenv", "run/systemd/container", "run/secrets/kubernetes.io")
# The kernel settings that switch user namespaces off at 0, each with a value that switches them on.
_SWITCHES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}
_REFUSAL = re.compile(r"namespace|not permitted|permission denied", re.IGNORECASE)


class Sandbox:
    """Builds the bubblewrap command that confines a job to its workspace and read-only system files."""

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
            done = processes.run_blocking(
                [*self._confinement, *self._last_arguments, "true"], seconds=10, env={"PATH": PATH}
            )
        except OSError as error:
            return BROKEN.format(why=type(error).__name__)
        if done.timed_out:
            return BROKEN.format(why="TimeoutExpired")
        complaint = clip(done.stderr.decode(errors="replace").strip(), 200)
        return _explain(complaint) if done.failure else None

    async def command(
        self, conversation: Conversation, role: Role, workspace: Path, *more: Mapping[str, Path]
    ) -> list[str]:
        """The command that enters the conversation's sandbox, which also shows `more`. Follow it with the program."""
        arguments = [*self._confinement, "--bind", str(workspace), MOUNT, "--chdir", "/"]
        shown = [await mounts(conversation) for mounts in self.mounts]
        shown += [await mounts(conversation, role) for mounts in self.role_mounts]
        for folders in (*more, *shown):
            for inside, outside in folders.items():
                arguments += ["--dir", str(Path(inside).parent), "--ro-bind-try", str(outside), inside]
        return [*arguments, *self._last_arguments]

    @cached_property
    def _confinement(self) -> list[str]:
        program, tasks = shutil.which("bwrap") or "bwrap", TasksConfig.of(self._config)
        known = processes.run_blocking([program, "--help"], seconds=10, env={}).stdout.decode(errors="replace")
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
    def _last_arguments(self) -> list[str]:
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
        """The paths that jobs must not see. Each comes before any folder that holds it, or that would hide it."""
        config = self._config
        folders = (config.folder, self._workspaces, *(value for _, value in config if isinstance(value, Path)))
        paths = (*folders, config.folder / CONFIG_FILE_NAME, config.folder / ".env", *self.hidden)
        return sorted({path.resolve() for path in paths if path and path.exists()}, reverse=True)


def _explain(complaint: str) -> str:
    """Why bubblewrap fails and how to mend it, with no full stop. Its `complaint` reads alike for several causes."""
    return f"bubblewrap fails here ({complaint}). {_remedy(complaint)}, and then restart the bot"


def _remedy(complaint: str) -> str:
    if "Unknown option" in complaint:
        return "It is too old. Upgrade it"
    if not _REFUSAL.search(complaint):
        return "Mend what it names, or reinstall it"
    for setting, value in _SWITCHES.items():
        if _sysctl(setting) == "0":
            return (
                f"User namespaces are switched off. On the host, run `sudo sysctl -w {setting}={value}`, "
                "put that setting in a file in /etc/sysctl.d to keep it"
            )
    is_restricted = _sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1"
    if any((ROOT / mark).exists() for mark in _CONTAINER_MARKS):
        host = " The host's AppArmor restricts user namespaces too, and must allow them." if is_restricted else ""
        return (
            f"This container does not allow it.{host} With Docker, start the container with the security options "
            "seccomp=unconfined, apparmor=unconfined and systempaths=unconfined (docs/running.md says what that costs)"
        )
    if is_restricted:
        return (
            "AppArmor restricts user namespaces, as on Ubuntu 24.04. Load its profile for bubblewrap with "
            f"`sudo apt install apparmor-profiles && sudo cp /usr/share/apparmor/extra-profiles/{_PROFILE} "
            f"/etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/{_PROFILE}`"
        )
    return (
        "It needs user namespaces. Lift whatever forbids them to this process, such as a container, SELinux or a "
        "systemd unit's RestrictNamespaces"
    )


def _sysctl(name: str) -> str | None:
    try:
        return (ROOT / "proc/sys" / name.replace(".", "/")).read_text().strip()
    except OSError:  # this kernel has no such setting
        return None


def behind_proxy(sandbox_command: list[str]) -> list[str]:
    """The command that runs a sandbox and gives it the network, through `network_proxy`."""
    folders = [*sys.path, str(Path(__file__).parents[3]), str(Path(__file__).parent)]  # with `bot`, and the proxy
    path = ":".join(filter(os.path.isabs, folders))
    return [sys.executable, "-I", "-S", "-c", _BOOT, path, *sandbox_command]


def proxy_environment(web: NetworkConfig, mark: Path, is_granted: bool) -> dict[str, str]:
    """The proxy's settings, which it keeps from the job, and the variables by which programs find the proxy."""
    settings = network_proxy.Settings(
        allowed=list(map(str, web.allow_networks)),
        upstream=web.proxy,
        refusal=None if is_granted else WITHHELD,
        mark=str(mark),
    )
    # The job has a loopback interface of its own. An address there means the host's only if the owner allows it.
    own = [host for host in ("127.0.0.1", "::1") if not any(ip_address(host) in each for each in web.allow_networks)]
    variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{network_proxy.PORT}")
    variables["no_proxy"] = ",".join(["localhost", *own])
    variables |= {name.upper(): value for name, value in variables.items()}
    return variables | {"NODE_USE_ENV_PROXY": "1", network_proxy.SETTINGS_VARIABLE: json.dumps(settings)}
