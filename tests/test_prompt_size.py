"""Every request pays for the system prompt and the tool schemas, so each role has a ceiling."""

import pytest

from bot.testing import Seen, tokens


@pytest.mark.parametrize(("user", "ceiling"), [(901, 2500), (1, 4000)], ids=["guest", "owner"])
async def test_the_prompt_and_the_tools_stay_small(start, user, ceiling):
    bot = await start(access={"policy": "open"})
    await bot.person(user).say("Hello")
    seen = bot.model.last
    assert seen.tools and tokens(Seen(seen.body | {"messages": seen.messages[:1]}).prompt) <= ceiling
