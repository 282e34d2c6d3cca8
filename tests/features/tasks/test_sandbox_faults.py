import os

import pytest

from bot.features.tasks import sandbox

UID_MAP = "bwrap: setting up uid map: Permission denied"
LOOPBACK = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"
NO_NAMESPACE = "bwrap: Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded"
APPARMOR = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}
PROFILE = "apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"


@pytest.mark.parametrize(
    ("complaint", "machine", "remedy"),
    [
        (UID_MAP, APPARMOR, PROFILE),
        (LOOPBACK, APPARMOR, PROFILE),
        (NO_NAMESPACE, {"proc/sys/user/max_user_namespaces": "0\n"}, "sysctl -w user.max_user_namespaces=15000"),
        (UID_MAP, {"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, "kernel.unprivileged_userns_clone=1"),
        (UID_MAP, {".dockerenv": ""}, "seccomp=unconfined"),
        (UID_MAP, {"run/.containerenv": "", **APPARMOR}, "The host's AppArmor"),
        (UID_MAP, dict.fromkeys(APPARMOR, "0\n"), "Lift whatever forbids them"),
        ("bwrap: Unknown option --perms", APPARMOR, "Upgrade it"),
        ("bwrap: execvp setpriv: No such file or directory", APPARMOR, "Mend what it names"),
    ],
)
async def test_status_names_what_blocks_the_sandbox(start, tmp_path_factory, monkeypatch, complaint, machine, remedy):
    root = tmp_path_factory.mktemp("machine")
    for name, content in (machine | {"bin/bwrap": f"#!/bin/sh\necho '{complaint}' >&2\nexit 1\n"}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    (root / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{root / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setattr(sandbox, "ROOT", root)
    bot = await start()
    status = await bot.owner.say("/status")
    assert complaint in status and remedy in status
