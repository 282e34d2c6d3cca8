"""The terminal's conversation in a bot that another process runs."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from bot import CardloopError, Language, Words
from bot.kit import attaching
from bot.kit.attaching import Action, Call, Changed, Happened, Hello, Outcome, Taken, Welcome
from bot.kit.stream import StreamEvent

WELCOME_SECONDS = 30
MAX_MESSAGE_BYTES = 1 << 20
GONE = Words(
    "The bot has stopped, so this chat has ended. What it had received is answered when it next starts.",
    "机器人已停止，本次对话结束。它已收到的消息会在下次启动时回答。",
)
TOO_LONG = Words("The message is larger than 1 MB. Send a part of it.", "消息超过 1 MB。请只发送其中一部分。")


class AttachedChat:
    """Does what a `Chat` does, over the running bot's socket. Once the bot has gone, it raises `CardloopError`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, welcome: Welcome) -> None:
        self.model, self.commands, self.state = welcome.model, welcome.commands, welcome.state
        self._writer, self._language = writer, welcome.language
        self._events: asyncio.Queue[StreamEvent | None] = asyncio.Queue()
        self._calls: deque[asyncio.Future[Outcome]] = deque()
        self._receiving = asyncio.create_task(self._receive(reader))

    @classmethod
    async def connect(cls, data_dir: Path, name: str) -> Self | None:
        """Attach to the bot that runs on this data folder. None if no bot listens there."""
        try:
            with attaching.socket_address(data_dir) as address:
                reader, writer = await asyncio.open_unix_connection(address)
        except PermissionError:
            raise CardloopError(f"You may not use {data_dir}. Run this as the bot's user.") from None
        except OSError:  # there is no socket, or only one that a killed bot left
            return None
        attaching.write_frame(writer, Hello(name))
        try:
            answer = await asyncio.wait_for(attaching.read_frame(reader), WELCOME_SECONDS)
        except TimeoutError:
            answer = Outcome(error=f"The bot that runs on {data_dir} does not answer. Look at its log, or restart it.")
        except ValueError:
            answer = Outcome(error=attaching.OTHER_VERSION)
        if isinstance(answer, Welcome):
            return cls(reader, writer, answer)
        writer.close()
        if isinstance(answer, Outcome):
            raise CardloopError(answer.error)
        return None  # it was just stopping

    async def send(self, text: str) -> str:
        if len(text.encode(errors="replace")) > MAX_MESSAGE_BYTES:
            raise CardloopError(TOO_LONG(self._language))
        return await self._call("send", text)

    async def events(self) -> AsyncIterator[StreamEvent]:
        while event := await self._events.get():
            attaching.write_frame(self._writer, Taken())
            yield event
        self._events.put_nowait(None)
        raise CardloopError(GONE(self._language))

    async def cancel(self) -> bool:
        return bool(await self._call("cancel"))

    async def is_alone(self) -> bool:
        return bool(await self._call("is_alone"))

    async def withdraw(self) -> None:
        await self._call("withdraw")

    async def approve(self, approval_id: str | None = None) -> None:
        await self._call("approve", approval_id or "")

    async def reject(self, approval_id: str | None = None) -> None:
        await self._call("reject", approval_id or "")

    async def language(self) -> Language:
        with suppress(CardloopError):  # what the bot sent before it went is still to be shown
            self._language = "zh" if await self._call("language") == "zh" else "en"
        return self._language

    async def aclose(self) -> None:
        self._receiving.cancel()
        self._writer.close()
        with suppress(OSError):
            await self._writer.wait_closed()

    async def _call(self, action: Action, argument: str = "") -> str:
        if self._receiving.done():
            raise CardloopError(GONE(self._language))
        waiting: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._calls.append(waiting)
        attaching.write_frame(self._writer, Call(action, argument))
        if (outcome := await asyncio.shield(waiting)).error is not None:
            raise CardloopError(outcome.error)
        return outcome.value

    async def _receive(self, reader: asyncio.StreamReader) -> None:
        try:
            while frame := await attaching.read_frame(reader):
                match frame:
                    case Changed():
                        self.state = frame.state
                    case Happened():
                        self._events.put_nowait(frame.whole())
                    case Outcome() if self._calls:
                        self._calls.popleft().set_result(frame)
        finally:
            self.state = "idle"
            self._events.put_nowait(None)
            while self._calls:
                self._calls.popleft().set_result(Outcome(error=GONE(self._language)))
