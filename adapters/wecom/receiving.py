"""Hands messages to the bot. WeCom cannot be asked for one again, so each waits here until it is stored."""

import asyncio
import logging
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from adapters.wecom.downloads import Downloads
from adapters.wecom.frames import Frame, Message
from bot import Gateway, Incoming, Sender, StoreError
from bot.kit.background import backoff

log = logging.getLogger(__name__)

MAX_WAITING = 1000
MAX_WAITING_CHARACTERS = 8_000_000
MAX_ATTACHMENTS = 16
OVERFLOWED = "Messages were lost, because too many were waiting for the database. Ask people to send theirs again."


class _Arrival(NamedTuple):
    message: asyncio.Task[Incoming]
    size: int


class Receiver:
    def __init__(self, gateway: Gateway, downloads: Downloads, bot_name: str | None) -> None:
        self._gateway, self._downloads, self._bot_name = gateway, downloads, bot_name
        self._waiting: asyncio.Queue[_Arrival] = asyncio.Queue(MAX_WAITING)
        self._size = 0

    def receive(self, frame: Frame, size: int) -> None:
        """Queue a message. It never waits, so heartbeats and acknowledgements flow whatever the store does."""
        if self._waiting.full() or self._size + size > MAX_WAITING_CHARACTERS:
            self._gateway.report(OVERFLOWED)
            return
        try:
            message = self._translate(Message.model_validate(frame.body), frame.request_id)
        except (ValidationError, LookupError):
            log.warning("%s: skipped a message without a sender, a chat or an id.", self._gateway.name)
            return
        self._waiting.put_nowait(_Arrival(asyncio.create_task(self._with_files(message)), size))
        self._size += size

    async def run(self) -> None:
        while True:
            message, size = await self._waiting.get()
            try:
                await self._store(await message)
            except Exception:
                log.exception("%s: skipped a message that cannot be stored.", self._gateway.name)
            self._size -= size
            self._waiting.task_done()

    async def drain(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self._waiting.join(), seconds)
        except TimeoutError:
            log.error("%s: messages that could not be stored in time are lost.", self._gateway.name)
            while not self._waiting.empty():
                self._waiting.get_nowait().message.cancel()

    async def _with_files(self, message: Incoming) -> Incoming:
        """Start downloading the message's files.

        A stranger's are not downloaded: they would fill the disk, and push out those that wait for a turn.
        """
        with suppress(StoreError):  # its turn will try the download
            if message.attachments and await self._gateway.admits(message):
                return message.model_copy(update={"attachments": await self._downloads.begin(message.attachments)})
        return message

    async def _store(self, message: Incoming) -> None:
        failures = 0
        while True:
            try:
                return await self._gateway.accept([message])
            except StoreError:
                await self._gateway.clock.sleep(backoff(failures := failures + 1, longest=10))

    def _translate(self, message: Message, request_id: str) -> Incoming:
        chat, unique = message.chatid if message.in_group else message.userid, message.msgid or request_id
        if not (chat and unique):
            raise LookupError
        address = f"{self._gateway.name}:{chat}"
        attachments = *message.attachments(), *(message.quote.attachments() if message.quote else ())
        return Incoming(
            id=unique,
            address=address,
            group=address if message.in_group else None,
            sender=Sender(address=f"{self._gateway.name}:{message.userid}", name=message.userid),
            text=message.addressed_words(self._bot_name),
            time=self._gateway.clock.now_ms(),
            message_id=request_id or None,  # which is what a reply must quote, even after a restart
            quote=(message.quote.words() or None) if message.quote else None,
            attachments=attachments[:MAX_ATTACHMENTS],
            language="zh",
        )
