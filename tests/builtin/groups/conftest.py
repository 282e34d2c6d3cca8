from unittest.mock import patch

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
        scenario = Scenario(tmp_path, model, clock, {}, ())
        section = TelegramAdapter.Config(api_base=telegram.url, rate_limit=False)

        async def caught_up():
            await until(lambda: not telegram.pending)
            await scenario.settled()

        scenario.telegram, scenario.caught_up = telegram, caught_up
        scenario.platform.adapter_class = lambda: TelegramAdapter
        with patch("bot.testing.scenario.AdapterConfig", return_value=section):
            yield await scenario.start()
            await scenario.stop()
