"""Gives a job its workspace's Python environment.

A job finds `python3`, `python`, `pip` and `pip3` in `launchers/` first. They make the environment when it is first
used, inside the job and under its limits. So other commands pay nothing, and the bot runs nothing that a job wrote.
"""

import os
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from bot.features.tasks.sandbox import PATH, SYSTEM
from bot.features.workspace import MOUNT

FOLDER = ".python"
LAUNCHERS = Path(__file__).with_name("launchers")
_LAUNCHERS_INSIDE, _PIP_INSIDE = "/opt/python/bin", "/opt/python/pip"


def mounts() -> dict[str, Path]:
    """What the sandbox must show, by its path there."""
    return {_LAUNCHERS_INSIDE: LAUNCHERS} | ({_PIP_INSIDE: pip} if (pip := spare_pip()) else {})


def sandbox_variables() -> dict[str, str]:
    """The variables of a job in the sandbox. None are needed if the sandbox has no Python."""
    if not (python := system_python()):
        return {}
    folder = f"{MOUNT}/{FOLDER}"
    path = f"{_LAUNCHERS_INSIDE}:{folder}/bin:{PATH}"
    return _variables(path, folder, python, _PIP_INSIDE if spare_pip() else "")


def host_variables(workspace: Path) -> dict[str, str]:
    """The variables of a job on a machine that has no sandbox."""
    folder = str(workspace / FOLDER)
    # The environment's programs come last, so that none stands in for a command that an owner has approved.
    path = f"{LAUNCHERS}:{os.environ.get('PATH', PATH)}:{folder}/bin"
    return _variables(path, folder, system_python() or os.path.realpath(sys.executable), str(spare_pip() or ""))


def _variables(path: str, folder: str, python: str, pip: str) -> dict[str, str]:
    return {
        "PATH": path,
        "WORKSPACE_PYTHON": folder,
        "SYSTEM_PYTHON": python,
        "SPARE_PIP": pip,
        "MPLCONFIGDIR": f"{folder}/matplotlib",  # or its font cache would be among the person's files
    }


def system_python() -> str | None:
    """The `python3` among the files that the sandbox shows. Its real name changes when the system upgrades it."""
    found = (shutil.which("python3", path=folder) for folder in PATH.split(":"))
    real = (Path(each).resolve() for each in found if each)
    return next((str(each) for each in real if each.parts[1] in SYSTEM), None)


@cache
def spare_pip() -> Path | None:
    """The bot's own pip, as a folder or a wheel, for a system whose Python has none."""
    if (pip := find_spec("pip")) and pip.origin:
        return Path(pip.origin).parent
    ensurepip = find_spec("ensurepip")
    return (
        next(Path(ensurepip.origin).parent.glob("_bundled/pip-*.whl"), None) if ensurepip and ensurepip.origin else None
    )
