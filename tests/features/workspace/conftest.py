import pytest

from bot.features.workspace.folder import Workspace
from bot.store import conversations


@pytest.fixture
async def workspace(bot):
    """Ana's."""
    await bot.ana.say("/whoami")
    workspace = Workspace(bot.host.config, await bot.host.store.read(conversations.find, bot.ana.address))
    workspace.create()
    return workspace


@pytest.fixture
def folder(workspace):
    return workspace.path
