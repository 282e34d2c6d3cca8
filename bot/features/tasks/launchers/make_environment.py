"""Makes a workspace's Python environment. The system's Python runs it inside a job, so it needs no package."""

import fcntl
import os
import shutil
import sys
import venv
import zipfile
from importlib.util import find_spec
from pathlib import Path

EARLIER_PACKAGES = ".python-packages"  # where python_runner installed before there were environments
# A cache and compiled copies of unused modules would only fill the quota. Few retries let an offline pip fail soon.
PIP_SETTINGS = """[global]
no-cache-dir = true
disable-pip-version-check = true
progress-bar = off
retries = 2

[install]
compile = false
"""


def make(folder: Path, spare_pip: str) -> None:
    """Make the environment, or mend it. Installed packages stay."""
    for link in folder.glob("bin/python*"):
        if link.is_symlink():
            link.unlink()
    venv.create(folder, system_site_packages=True, symlinks=True)  # without pip, so without ensurepip
    packages = folder / "lib" / f"python{sys.version_info.major}.{sys.version_info.minor}" / "site-packages"
    (packages / "earlier.pth").write_text(os.path.relpath(folder.parent / EARLIER_PACKAGES, packages) + "\n")
    (folder / "pip.conf").write_text(PIP_SETTINGS)
    (folder / ".gitignore").write_text("*\n")
    if spare_pip and not getattr(find_spec("pip"), "origin", None):
        if Path(spare_pip).is_dir():
            unwanted = shutil.ignore_patterns("__pycache__")
            shutil.copytree(spare_pip, packages / "pip", ignore=unwanted, dirs_exist_ok=True)
        else:
            with zipfile.ZipFile(spare_pip) as wheel:
                wheel.extractall(packages)


def main(environment: str, system: str, spare_pip: str) -> None:
    folder = Path(environment)
    mark = folder / "made-for"
    try:
        folder.mkdir(exist_ok=True)
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)  # jobs may start together
        if not (mark.exists() and mark.read_text() == f"{system}\n" and (folder / "bin" / "python3").exists()):
            mark.unlink(missing_ok=True)
            make(folder, spare_pip)
            mark.write_text(f"{system}\n")  # last, so that an interrupted attempt is repeated
    except (OSError, ValueError) as error:
        sys.exit(f"[python] The workspace's environment cannot be made, so this is the system's Python: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
