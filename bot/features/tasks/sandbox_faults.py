"""Explains why bubblewrap fails on this machine, and how to mend that."""

import re
from pathlib import Path

ROOT = Path("/")
_PROFILE = "bwrap-userns-restrict"
_CONTAINER_MARKS = (".dockerenv", "run/.containerenv", "run/systemd/container", "run/secrets/kubernetes.io")
# The kernel settings that switch user namespaces off at 0, each with a value that switches them on.
_SWITCHES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}
_REFUSAL = re.compile(r"namespace|not permitted|permission denied", re.IGNORECASE)


def explain(complaint: str) -> str:
    """The cause and the remedy, with no full stop. bubblewrap's own `complaint` reads alike for several causes."""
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
            "seccomp=unconfined, apparmor=unconfined and systempaths=unconfined (docs/docker.md says what that costs)"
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
