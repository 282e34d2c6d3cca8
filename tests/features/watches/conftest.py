import pytest

from bot.testing import until
from tests.features.tasks.conftest import needs_sandbox, sandbox_problem
from tests.features.web_tools.conftest import names, open_site, site

__all__ = ["names", "needs_sandbox", "open_site", "sandbox_problem", "site"]


@pytest.fixture
async def bot(start):
    return await start(web={"allow_networks": "127.0.0.1"})


async def check(bot, minutes=5):
    """Let the next check fall due, and wait until all that it leads to is over."""
    await bot.advance(minutes=minutes)
    await until(lambda: not bot.sql("SELECT 1 FROM watches WHERE due IS NOT NULL"))
    await bot.settled()


def changes(bot):
    query = "SELECT content FROM events WHERE json_extract(details, '$.metadata.watch') ORDER BY key"
    return [content.partition("are new):\n")[2] for (content,) in bot.sql(query)]
