import pytest

from adapters.telegram import TelegramAdapter
from bot.testing import FakeClock, FakeModel, Scenario, until
from tests.support.telegram import FakeTelegram


@pytest.fixture
async def live(tmp_path, monkeypatch):
    """A whole bot behind the real Telegram adapter. `live.telegram` is the stand-in."""
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", FakeTelegram.token)
    clock = FakeClock()
    async with FakeModel() as model, FakeTelegram(clock) as telegram:
        config = {"adapters": {"test": {"api_base": telegram.url}}}
        scenario = Scenario(tmp_path, model, clock, config, adapters={"test": TelegramAdapter})

        async def caught_up():
            await until(lambda: not telegram.pending)
            await scenario.settled()

        scenario.telegram, scenario.caught_up = telegram, caught_up
        yield await scenario.start()
        await scenario.stop()
