"""The optional extras: which this installation has, and how to add one to it."""

import json
import re
import shlex
import shutil
import sys
import tomllib
from importlib.metadata import distribution, distributions, requires
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

PROJECT = "cardloop"


def extras() -> dict[str, bool]:
    """Whether each extra is installed, by its name."""
    found: dict[str, bool] = {}
    for requirement in requires(PROJECT) or ():
        if match := re.match(r"([\w.-]+).*extra == ['\"]([\w-]+)", requirement):
            package, extra = match.groups()
            found[extra] = found.get(extra, True) and any(distributions(name=package))
    return found


def install_command(extra: str) -> str:
    """The command that adds the extra. It names where Cardloop came from, because the project is not on PyPI."""
    if (receipt := Path(sys.prefix, "uv-receipt.toml")).exists():
        # uv removes whatever the command does not name.
        _, *others = (each["name"] for each in tomllib.loads(receipt.read_text("utf-8"))["tool"]["requirements"])
        kept = [word for name in others for word in ("--with", _requirement(name))]
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        return shlex.join(["uv", "tool", "install", "--python", version, *kept, *_source(_with_installed(extra))])
    if Path(sys.prefix, "pipx_metadata.json").exists():
        return shlex.join(["pipx", "install", "--force", *_source(_with_installed(extra))])
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *_source(extra)])
    uv = shutil.which("uv", path=Path(sys.prefix).parent / ".tools" / "bin") or "uv"  # where scripts/start puts it
    return shlex.join([uv, "pip", "install", "--python", sys.executable, *_source(extra)])


def _with_installed(extra: str) -> str:
    return ",".join(sorted({extra, *(name for name, installed in extras().items() if installed)}))


def _source(wanted: str) -> list[str]:
    origin = _origin(PROJECT)
    url = urlsplit(origin.get("url", "file:///path/to/cardloop"))
    if url.scheme != "file" or "vcs_info" in origin:
        return [_requirement(PROJECT, f"[{wanted}]")]
    editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    return [*editable, f"{unquote(url.path)}[{wanted}]"]


def _requirement(package: str, wanted: str = "") -> str:
    origin = _origin(package)
    if vcs := origin.get("vcs_info"):
        # The very commit, so that adding an extra is never an upgrade.
        return f"{package}{wanted} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"{package}{wanted} @ {origin['url']}" if origin else package


def _origin(package: str) -> dict[str, Any]:
    return dict(json.loads(distribution(package).read_text("direct_url.json") or "{}"))
