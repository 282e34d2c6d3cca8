"""Installs uv into the given folder, with nothing but the standard library, and leaves the system's Python alone."""

import hashlib
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen

PIP_URL = (
    "https://files.pythonhosted.org/packages/b7/3f/945ef7ab14dc4f9d7f40288d2df998d1837ee0888ec3659c813487572faa/"
    "pip-25.2-py3-none-any.whl"
)
PIP_SHA256 = "6d67a2b4e7f14d8b31b8b52648866fa717f45a1eb70e83002f4331d07e953717"


def pip_command(folder: Path) -> list[str]:
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    # Debian's Python comes with neither pip nor ensurepip. pip can run straight from its wheel.
    try:
        with urlopen(PIP_URL, timeout=60) as response:
            content = response.read()
    except OSError as error:
        sys.exit(f"Could not download pip: {error}")
    if hashlib.sha256(content).hexdigest() != PIP_SHA256:
        sys.exit("The download of pip does not match its checksum.")
    (folder / "pip.whl").write_bytes(content)
    return [sys.executable, str(folder / "pip.whl" / "pip")]


if __name__ == "__main__":
    tools = Path(sys.argv[1])
    tools.mkdir(exist_ok=True)
    options = ["--quiet", "--upgrade", "--no-user", "--only-binary=:all:", "--disable-pip-version-check"]
    sys.exit(subprocess.call([*pip_command(tools), "install", *options, "--target", str(tools), "uv"]))
