"""How to add one of the optional extras to this installation."""

import json
import shlex
import shutil
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit


def install_command(extra: str) -> str:
    """It names the folder that Cardloop came from, because the project is not on PyPI."""
    origin = urlsplit(json.loads(distribution("cardloop").read_text("direct_url.json") or "{}").get("url", ""))
    project = Path(unquote(origin.path) if origin.scheme == "file" else "/path/to/cardloop")
    editable = ["-e"] if (project / "bot").resolve() in Path(__file__).resolve().parents else []
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *editable, f"{project}[{extra}]"])
    uv = shutil.which("uv", path=project / ".tools" / "bin") or "uv"  # where scripts/start puts it
    return shlex.join([uv, "pip", "install", "--python", sys.executable, *editable, f"{project}[{extra}]"])
