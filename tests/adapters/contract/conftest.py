import pytest

from bot import Feature, tool
from bot.testing import FakeClock, FakeModel
from tests.adapters.contract.front_ends import FRONT_ENDS
from tests.adapters.contract.platforms import PLATFORMS
from tests.support.connected import ConnectedScenario


@pytest.fixture
def deployed():
    return []


@pytest.fixture(params=PLATFORMS + FRONT_ENDS)
async def chat(request, tmp_path, monkeypatch, deployed):
    @tool
    async def deploy(target: str) -> str:
        """Deploy."""
        deployed.append(target)
        return "deployed"

    platform, clock = request.param, FakeClock()
    for name, value in platform.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("adapters.wecom.streams.SLOW_SECONDS", 1000)  # or a busy machine's drafts would take the faults
    async with FakeModel() as model, platform.Server(clock) as server:
        chat = platform(server)
        config = {
            "language": "en",
            "adapters": {chat.name: chat.config()} if chat.name else {},
            "access": {"owners": [chat.address]},
            "gate": [{"tool": "deploy", "level": "approve"}],
        }
        chat.bot = await ConnectedScenario(tmp_path, model, clock, config, [Feature("ops", tools=[deploy])]).start()
        chat.model = model
        try:
            yield chat
        finally:
            await chat.leave()
            await chat.bot.stop()
    assert not chat.mistakes
