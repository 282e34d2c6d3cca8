import pytest

from tests.cli.conftest import cardloop, model, telegram
from tests.features.web_tools.conftest import names, open_site, site
from tests.manual.reader import Reader

__all__ = ["cardloop", "model", "names", "open_site", "site", "telegram"]


@pytest.fixture
async def reader(cardloop, telegram, model, site, names, monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME")
    names.update({f"{name}.example": ["127.0.0.1"] for name in ("shop", "news", "hall")})
    reader = Reader(cardloop, telegram, model, site)
    yield reader
    await reader.bot.stop()
