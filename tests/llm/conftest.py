import os

import pytest
from aiohttp import web

from bot.core.config import Config
from bot.llm import Models
from bot.llm.presets import PRESETS
from bot.testing import InstantClock
from tests.llm.wire import KEY, Wire


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    keys = [preset.key_variable for preset in PRESETS.values() if preset.key_variable]
    for name in [*keys, *(name for name in os.environ if name.lower().endswith(("_proxy", "_base_url", "_api_base")))]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TEST_KEY", KEY)


@pytest.fixture
async def serve():
    runners = []

    async def start():
        wire = Wire()
        runners.append(runner := web.ServerRunner(web.Server(wire.handle, handler_cancellation=True)))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        wire.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        return wire

    yield start
    for runner in runners:
        await runner.cleanup()


@pytest.fixture
async def wire(serve):
    return await serve()


@pytest.fixture
def instant():
    return InstantClock()


@pytest.fixture
async def connect(wire, instant):
    """Makes a `Models` whose default provider, `main`, is the wire."""
    made = []

    def make(dialect=None, providers=None, **settings):
        main = {"api_endpoint": f"{wire.url}/v1", "api_key_env": "TEST_KEY", "type": dialect}
        config = {"model": "m", "provider": "main", "providers": {"main": main} | (providers or {})} | settings
        made.append(Models(Config.model_validate(config), instant))
        return made[-1]

    yield make
    for models in made:
        await models.close()
