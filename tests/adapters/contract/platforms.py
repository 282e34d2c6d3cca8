"""The contract's driver for each platform, over its stand-in."""

from contextlib import asynccontextmanager, suppress

from aiohttp import ClientError
from aiohttp.test_utils import unused_port

from bot.testing.contract import Driver
from tests.support import ilink, wecom
from tests.support.telegram import FakeTelegram


class StandIn(Driver):
    """Runs a `Server`, which must have no `mistakes` to report at the end."""

    mistakes = ()

    @asynccontextmanager
    async def platform(self):
        async with self.Server(self.bot.clock) as self.server:
            yield self.config()
        assert not self.mistakes


class Polling(StandIn):
    Server, address = FakeTelegram, "telegram:1"
    environment = {"TELEGRAM_BOT_TOKEN": FakeTelegram.token}

    def config(self):
        return {"api_base": self.server.url, "rate_limit": False}

    async def say(self, text):
        self.server.say(1, text)
        return self.server.pending[-1]

    async def repeat(self, update):
        await self.wait(lambda: self.acknowledged)
        self.server.pending.append(update)
        self.server._wake()
        await self.wait(lambda: self.acknowledged)

    def fail_sends(self, times):
        self.server.fail("sendMessage", 502, times=times)

    def recover(self):
        self.server.recover()

    @property
    def acknowledged(self):
        return not self.server.pending

    @property
    def texts(self):
        return self.server.texts(1)

    @property
    def files(self):
        return [message.file[1:] for message in self.server.sent if message.file]

    async def upload(self, name, data):
        self.server.upload(1, name, data)


class Webhook(Polling):
    def config(self):
        port = unused_port()
        return super().config() | {"webhook_url": f"http://127.0.0.1:{port}/hook", "webhook_listen": port}

    async def tick(self):
        if self.server.webhook["url"] and self.server.pending:
            with suppress(ClientError):  # the bot is starting
                await self.server.deliver()


class ILink(StandIn):
    Server, address = ilink.FakeILink, f"wechat:{ilink.USER}"
    environment = {"WECHAT_BOT_TOKEN": ilink.TOKEN}

    def config(self):
        return self.server.config

    async def say(self, text):
        return self.server.phone.say(text)

    async def repeat(self, message):
        self.server.phone.deliver(message)

    def fail_sends(self, times):
        self.server.faults["sendmessage"] += [502] * times

    def recover(self):
        self.server.faults.clear()

    @property
    def acknowledged(self):
        return self.server.phone.confirmed == len(self.server.phone.inbound)

    @property
    def texts(self):
        return self.server.phone.texts

    @property
    def files(self):
        return [message.file[1:] for message in self.server.phone.sent if message.file]

    @property
    def mistakes(self):
        return self.server.mistakes

    async def upload(self, name, data):
        file = {"media": self.server.media(data), "file_name": name, "len": str(len(data))}
        self.server.phone.send({"type": 4, "file_item": file})


class WeCom(StandIn):
    Server, address = wecom.FakeWeCom, "wecom:ana"
    environment = {"WECOM_SECRET": wecom.SECRET}
    acknowledged = None  # the protocol has no acknowledgement, and keeps nothing for a bot that is away

    def config(self):
        return self.server.config

    async def say(self, text):
        return await self.server.say("ana", text)

    async def repeat(self, frame):
        await self.server.push(frame)

    def fail_sends(self, times):
        for command in wecom.RESPOND, wecom.PUSH:
            self.server.fail(command, -1, times)

    def recover(self):
        self.server.recover()

    @property
    def texts(self):
        return [text for text in self.server.texts("ana") if text]

    @property
    def files(self):
        return [bubble.file[1:] for bubble in self.server.bubbles if bubble.file]

    @property
    def mistakes(self):
        return self.server.mistakes

    async def upload(self, name, data):
        await self.server.say("ana", **self.server.media("file", name, data))
