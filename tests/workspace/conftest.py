import pytest

from bot.features.workspace.folder import Workspace


@pytest.fixture
async def workspace(bot):
    """Ana's."""
    await bot.ana.say("/whoami")
    [(conversation_id,)] = bot.sql("SELECT id FROM conversations")
    workspace = Workspace(bot.host.config, conversation_id)
    workspace.create()
    return workspace


@pytest.fixture
def folder(workspace):
    return workspace.path
