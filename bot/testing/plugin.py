"""The pytest fixtures, which need pytest-asyncio. In conftest.py: `pytest_plugins = ["bot.testing.plugin"]`."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Protocol

import pytest
import pytest_asyncio

from bot.testing.clock import FakeClock
from bot.testing.model import FakeModel
from bot.testing.scenario import GivenFeature, Scenario

pytest.register_assert_rewrite("bot.testing.contract")


class Start(Protocol):
    """The type of the `start` fixture."""

    async def __call__(self, *features: GivenFeature, **config: object) -> Scenario: ...


@pytest_asyncio.fixture
async def start(tmp_path: Path) -> AsyncIterator[Start]:
    """`await start(*features, **config)` gives a running `Scenario`, which is stopped after the test."""
    async with FakeModel() as model, AsyncExitStack() as stack:

        async def start(*features: GivenFeature, **config: object) -> Scenario:
            scenario = Scenario(tmp_path, model, FakeClock(), config, features)
            stack.push_async_callback(scenario.stop)
            return await scenario.start()

        yield start


@pytest_asyncio.fixture
async def bot(start: Start) -> Scenario:
    """A running `Scenario` with the bundled features and the installed ones."""
    return await start()
