import os
import signal
from unittest.mock import patch

import pytest
from hypothesis import settings

pytest_plugins = ["bot.testing.plugin"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's `&` starts us with Ctrl-C ignored, which the processes that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_environment(tmp_path_factory):
    """No test sees the developer's keys, proxies or configuration, or leaves a variable behind."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().endswith(("_KEY", "_TOKEN", "_PROXY", "_BASE_URL", "_API_BASE"))
    }
    home = tmp_path_factory.mktemp("home")
    folders = {f"XDG_{kind.upper()}_HOME": str(home / kind) for kind in ("config", "data", "cache")}
    with patch.dict(os.environ, kept | folders | {"HOME": str(home)}, clear=True):
        yield
