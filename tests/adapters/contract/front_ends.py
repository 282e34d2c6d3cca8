"""The HTTP API, and the `Chat` that the terminal draws, as a client that reconnects and retries would use them."""

import asyncio
import json
from collections import deque
from contextlib import asynccontextmanager, suppress

import httpx
from aiohttp.test_utils import unused_port

from adapters.terminal.launch import ADDRESS
from adapters.web.relay import frame
from bot import Role
from bot.core.errors import StoreError
from bot.testing.contract import Driver


class FrontEnd(Driver):
    splits = False

    def __init__(self, bot):
        super().__init__(bot)
        self._texts, self._unsent = [], deque()
        self._process = self._listening = None

    @asynccontextmanager
    async def platform(self):
        yield self.config()

    @property
    def acknowledged(self):
        return not self._unsent

    @property
    def texts(self):
        return self._texts

    async def say(self, text):
        self._unsent.append(text)
        await self.tick()

    async def tick(self):
        if self._process is not self.bot.bot:
            await self.leave()
            if not (frames := await self.connect()):
                return
            self._process, self._listening = self.bot.bot, asyncio.create_task(self._listen(frames))
        while self._unsent and await self.hand_over(self._unsent[0]):
            self._unsent.popleft()

    async def leave(self):
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])

    async def _listen(self, frames):
        async for each in frames:
            if each["type"] in ("message", "posted"):
                self._texts.append(each["text"])


class Terminal(FrontEnd):
    address = ADDRESS

    def config(self):
        return None

    async def connect(self):
        self._chat = self.bot.bot.conversation(ADDRESS, role=Role.OWNER)
        return (frame(event) async for event in self._chat.events())

    async def hand_over(self, text):
        with suppress(StoreError):
            return await self._chat.send(text)


class Web(FrontEnd):
    address, environment = "web:main", {"CARDLOOP_TOKEN": "stand-in-web-token"}

    def config(self):
        port, headers = unused_port(), {"Authorization": f"Bearer {self.environment['CARDLOOP_TOKEN']}"}
        self._client = {"base_url": f"http://127.0.0.1:{port}", "headers": headers, "timeout": 20, "verify": False}
        return {"port": port}

    async def connect(self):
        frames = self._frames()
        with suppress(httpx.ConnectError):  # the bot is starting
            await anext(frames)
            return frames

    async def hand_over(self, text):
        async with (
            httpx.AsyncClient(**self._client) as http,
            http.stream("POST", "/agent/chat/stream", json={"input": text}) as response,
        ):
            assert response.status_code in (200, 503)
            return response.is_success

    async def _frames(self):
        """First None, once it is connected."""
        async with (
            httpx.AsyncClient(**self._client) as http,
            http.stream("GET", "/agent/sessions/main/events") as response,
        ):
            response.raise_for_status()
            yield None
            with suppress(httpx.TransportError):  # the bot has stopped
                async for line in response.aiter_lines():
                    if line.startswith("data:"):
                        yield json.loads(line[5:])
