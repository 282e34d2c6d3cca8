"""Each platform, behind the few verbs that the contract needs. A new adapter adds a class to `PLATFORMS`."""

from contextlib import suppress

from aiohttp import ClientError
from aiohttp.test_utils import unused_port

from tests.support import ilink, wecom
from tests.support.telegram import FakeTelegram


class Chat:
    """An owner's chat with the bot. `say` returns what `repeat` delivers again."""

    mistakes = ()

    def __init__(self, server):
        self.server = server

    async def tick(self):
        """Whatever the platform does as time passes."""

    async def leave(self):
        """At the end of the test."""

    async def wait(self, probe):
        async def ticked():
            await self.tick()
            return probe()

        return await self.bot.clock.run_until(ticked, step=0.1)

    async def expect(self, text):
        return (await self.wait(lambda: [shown for shown in self.texts if text in shown]))[-1]

    async def ask(self, text):
        """Everything that the bot says to it."""
        before = len(self.texts)
        await self.say(text)
        await self.wait(lambda: self.texts[before:])
        await self.settled()
        return "\n".join(self.texts[before:])

    async def settled(self):
        pending = "SELECT 1 FROM inbox UNION SELECT 1 FROM turns UNION SELECT 1 FROM outbox WHERE status = 'pending'"
        await self.wait(lambda: not self.bot.sql(pending))


class Polling(Chat):
    Server, name, address = FakeTelegram, "telegram", "telegram:1"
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


class ILink(Chat):
    Server, name, address = ilink.FakeILink, "wechat", f"wechat:{ilink.USER}"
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


class WeCom(Chat):
    Server, name, address = wecom.FakeWeCom, "wecom", "wecom:ana"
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


PLATFORMS = [Polling, Webhook, ILink, WeCom]
