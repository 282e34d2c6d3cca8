"""A whole bot with the real WeChat adapter, on the stand-in for iLink, beside the adapter named `test`."""

import pytest

from bot.core.chat import Outgoing
from bot.store import conversations
from bot.testing import FakeClock, FakeModel, Scenario, until
from tests.support.ilink import USER, FakeILink

ADDRESS = f"wechat:{USER}"


class WeChatScenario(Scenario):
    def __init__(self, folder, model, ilink):
        super().__init__(folder, model, ilink.clock, {"language": "en", "adapters": {"wechat": ilink.config}}, ())
        self.config["access"]["allow"].append(ADDRESS)
        self.ilink, self.phone = ilink, ilink.phone

    async def after(self, message, phone=None):
        """What the phone is sent on account of `message`, which it has just written."""
        phone = phone or self.phone
        before, position = len(phone.texts), len(phone.inbound)
        assert phone.inbound[-1] is message
        await until(lambda: phone.confirmed >= position)
        await self.settled()
        return phone.texts[before:]

    async def ask(self, text, phone=None):
        return await self.after((phone or self.phone).say(text), phone)

    async def post(self, *messages):
        """Have the bot write to the phone unasked."""
        chat = await self.host.store.write(conversations.ensure, ADDRESS)
        for message in messages:
            await self.host.send(chat.id, Outgoing(text=message) if isinstance(message, str) else message)
        await self.settled()


@pytest.fixture
async def wechat(tmp_path, monkeypatch):
    monkeypatch.setenv("WECHAT_BOT_TOKEN", FakeILink.token)
    async with FakeModel() as model, FakeILink(FakeClock()) as ilink:
        yield (scenario := await WeChatScenario(tmp_path, model, ilink).start())
        await scenario.stop()
    assert not ilink.mistakes
