"""Responses that carry a chat's events. What the client did not get is kept for the next listener."""

import asyncio
import base64
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import asdict

from fastapi import Response
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from bot import Chat, Json
from bot.kit.secrets import redact
from bot.kit.stream import Posted, StreamEvent
from bot.kit.text import well_formed

KEEP_ALIVE_SECONDS = 15
STALL_SECONDS = 30


def frame(event: StreamEvent) -> Json:
    """The event as a client gets it."""
    if not isinstance(event, Posted):
        return {name: _shown(value) if isinstance(value, str) else value for name, value in asdict(event).items()}
    file = event.message.file
    fields = event.message.model_dump(include={"text", "markdown", "buttons", "reply_to", "late", "failed"})
    attached = {"name": file.name, "base64": base64.b64encode(file.data).decode()} if file else None
    return {"type": event.type, **fields, "file": attached}


def _shown(text: str) -> str:
    return redact(well_formed(text))


class _Relay(Response, ABC):
    """A response that passes on a chat's events. It closes the chat, however it ends."""

    def __init__(self, chat: Chat, events: AsyncIterator[StreamEvent], status_code: int = 200) -> None:
        super().__init__(status_code=status_code, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        del self.headers["Content-Length"]
        self._chat, self._events = chat, events
        self._unsent: list[StreamEvent] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        relaying, leaving = asyncio.create_task(self._relay(send)), asyncio.create_task(_disconnection(receive))
        try:
            await asyncio.wait([relaying, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            relaying.cancel()
            await asyncio.wait([relaying])
            await self._chat.close(self._unsent)
        with suppress(asyncio.CancelledError, TimeoutError):
            relaying.result()

    @abstractmethod
    async def _relay(self, send: Send) -> None: ...

    async def _begin(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})

    async def _write(self, send: Send, data: bytes, more: bool = True) -> None:
        async with asyncio.timeout(STALL_SECONDS):
            await send({"type": "http.response.body", "body": data, "more_body": more})


class EventList(_Relay):
    """All the events in one JSON body, once the last has come."""

    media_type = "application/json"

    async def _relay(self, send: Send) -> None:
        async for event in self._events:
            self._unsent.append(event)
        await self._begin(send)
        await self._write(send, to_json({"events": [frame(event) for event in self._unsent]}), more=False)
        self._unsent.clear()


class EventStream(_Relay):
    """Each event as it comes, as a server-sent event."""

    media_type = "text/event-stream"

    async def _relay(self, send: Send) -> None:
        await self._begin(send)
        keep_alive = asyncio.create_task(self._keep_alive(send))
        try:
            async for event in self._events:
                self._unsent.append(event)
                await self._write(send, b"data: " + to_json(frame(event), ensure_ascii=True) + b"\n\n")
                self._unsent.clear()
        finally:
            keep_alive.cancel()
        await self._write(send, b"", more=False)

    async def _keep_alive(self, send: Send) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            await send({"type": "http.response.body", "body": b":\n\n", "more_body": True})


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
