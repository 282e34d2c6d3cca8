"""A checkout finds its files through links, so only a built wheel shows whether an installation would have them."""

import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parent.parent
PLACES = {"adapters": "", "bot": "", "plugins": "bot/", "resources": "bot/", "skills": "bot/"}


def test_the_wheel_carries_every_file_once(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        carried = [name for name in archive.namelist() if ".dist-info/" not in name]
    expected = [
        place + file.relative_to(ROOT).as_posix()
        for folder, place in PLACES.items()
        for file in (ROOT / folder).rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    ]
    assert sorted(carried) == sorted(expected)
