import json

import pytest

from bot.testing import workspace_in

FIELDS = {"dish": {"type": "string"}, "serves": {"type": "integer"}, "vegan": {"type": "boolean"}}
ECHO = "import json, sys\nprint(json.dumps([sys.argv[1:], sys.stdin.read()]))"


@pytest.fixture
def install(tmp_path):
    """Puts a plugin in the data folder, and gives the folder of its script."""

    def install(script=ECHO, id_="cook", file=None, **manifest):
        (folder := tmp_path / "data" / "plugins" / id_ / "agent").mkdir(parents=True, exist_ok=True)
        usual = {"name": id_, "description": "Cooks", "schema": {"type": "object", "properties": FIELDS}}
        (folder / (file or f"{id_}.py")).write_text(script)
        (folder / "manifest.json").write_text(json.dumps(usual | {"readOnly": True} | manifest))
        return folder

    return install


@pytest.fixture
def workspace(tmp_path):
    """Ana's."""
    (folder := workspace_in(tmp_path)).mkdir(parents=True)
    return folder
