import pytest

from bot.testing import FakeClock, FakeModel, Scenario
from tests.support.wecom import SECRET, FakeWeCom


@pytest.fixture
async def wecom(monkeypatch):
    monkeypatch.setenv("WECOM_SECRET", SECRET)
    # However busy the machine is, only the tests of streams see one.
    monkeypatch.setattr("adapters.wecom.streams.SLOW_SECONDS", 1000)
    async with FakeWeCom(FakeClock()) as server:
        yield server
    assert not server.mistakes


@pytest.fixture
async def bot(wecom, tmp_path):
    """Ana and the group `team` are let in. The owner writes on another platform."""
    config = {"language": "en", "adapters": {"wecom": wecom.config}, "access": {"allow": ["wecom:ana", "wecom:team"]}}
    async with FakeModel() as model:
        yield (scenario := await Scenario(tmp_path, model, wecom.clock, config, ()).start())
        await scenario.stop()


@pytest.fixture
def ask(bot, wecom):
    """Sends a message, and returns the reply to it."""

    async def ask(text=None, user="ana", **fields):
        request_id = (await wecom.say(user, text, **fields))["headers"]["req_id"]
        replies = await bot.clock.run_until(
            lambda: [bubble for bubble in wecom.bubbles if bubble.request_id == request_id and bubble.finished], 0.1
        )
        return replies[0].text

    return ask
