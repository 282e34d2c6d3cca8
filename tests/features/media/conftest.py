import pytest

from bot.core.adapter import Adapter
from bot.core.chat import Attachment
from bot.core.errors import CardloopError


@pytest.fixture
def upload(monkeypatch):
    """Puts a file on the platform and gives its attachment."""
    files = []

    async def fetch(self, attachment):
        if (data := files[int(attachment.ref)]) is None:
            raise CardloopError("The file has expired.")
        return data

    def upload(kind, data, **fields):
        files.append(data)
        return Attachment(kind=kind, ref=str(len(files) - 1), **fields)

    monkeypatch.setattr(Adapter, "fetch", fetch)
    return upload
