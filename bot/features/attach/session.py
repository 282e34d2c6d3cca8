"""One attached terminal: its calls go to a `Chat`, and that chat's events go back."""

import asyncio
import logging
from collections import deque
from contextlib import closing, suppress

from bot import CardloopError, Chat, Host, LocalAdapter, Role
from bot.kit import attaching
from bot.kit.attaching import Call, Changed, Frame, Happened, Hello, Outcome, Taken, Welcome
from bot.kit.secrets import redact_diagnostic
from bot.kit.stream import State, StreamEvent

log = logging.getLogger(__name__)

MAX_FRAME_BYTES = 8 << 20  # room for a terminal's largest input, with every character escaped
MAX_UNTAKEN = 1000
STATE_POLL_SECONDS = 0.1


class Session:
    def __init__(self, host: Host, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._host, self._reader, self._writer = host, reader, writer
        self._untaken: deque[StreamEvent] = deque()
        self._room = asyncio.Semaphore(MAX_UNTAKEN)
        self._state: State = "idle"
        self._is_ending = False

    async def run(self) -> None:
        """Serve the terminal until either side leaves."""
        with closing(self._writer):
            try:
                if isinstance(hello := await self._read(), Hello):
                    await self._serve(hello)
            except CardloopError as error:
                self._write(Outcome(error=redact_diagnostic(str(error))))
            except Exception:
                log.exception("An attached terminal was disconnected by a fault.")

    def say_goodbye(self) -> None:
        """Send no more. The terminal can still take what it has been sent."""
        self._is_ending = True
        with suppress(OSError):
            self._writer.write_eof()

    def hang_up(self) -> None:
        self._writer.transport.abort()

    async def _serve(self, hello: Hello) -> None:
        if hello.version != attaching.VERSION:
            raise CardloopError(attaching.OTHER_VERSION)
        chat = Chat(self._host, attaching.ADDRESS, hello.name, Role.OWNER)
        tasks = []
        try:
            commands = {command.name: command.description for command in self._host.commands}
            language, self._state = await chat.language(), chat.state
            self._write(Welcome(str(self._host.models.default), commands, language, self._state))
            tasks = [asyncio.create_task(self._forward_events(chat)), asyncio.create_task(self._watch_state(chat))]
            while frame := await self._read():
                if isinstance(frame, Taken) and self._untaken:
                    self._untaken.popleft()
                    self._room.release()
                elif isinstance(frame, Call) and not self._is_ending:
                    outcome = await _perform(self._host, chat, frame)
                    self._report_state(chat)
                    self._write(outcome)
        finally:
            for task in tasks:
                task.cancel()
            await chat.close(self._untaken)

    async def _forward_events(self, chat: Chat) -> None:
        try:
            async for event in chat.events():
                self._untaken.append(event)
                self._report_state(chat)
                self._write(Happened.of(event))
                await self._room.acquire()
        except Exception:
            log.exception("An event could not be sent to an attached terminal.")
        self.say_goodbye()

    async def _watch_state(self, chat: Chat) -> None:
        """Report changes that come with no event, such as the end of a turn that began before this terminal came."""
        while True:
            await asyncio.sleep(STATE_POLL_SECONDS)
            self._report_state(chat)

    def _report_state(self, chat: Chat) -> None:
        if (state := chat.state) != self._state:
            self._state = state
            self._write(Changed(state))

    def _write(self, frame: Frame) -> None:
        if not self._is_ending:
            attaching.write_frame(self._writer, frame)

    async def _read(self) -> Frame | None:
        try:
            return await attaching.read_frame(self._reader, MAX_FRAME_BYTES)
        except ValueError:
            log.warning("A terminal was disconnected: what it sent is too large, or is from another version.")
            return None


def _count_terminals(host: Host) -> int:
    """Those that are attached, and the one that runs the bot, if one does."""
    adapter = host.adapter(attaching.ADDRESS.partition(":")[0])
    assert isinstance(adapter, LocalAdapter)  # or there would be no `Chat`
    (probe := adapter.attach(attaching.ADDRESS)).leave()
    return len(probe.audience)


async def _perform(host: Host, chat: Chat, call: Call) -> Outcome:
    try:
        match call.action:
            case "send":
                return Outcome(await chat.send(call.argument))
            case "language":
                return Outcome(await chat.language())
            case "cancel":
                return Outcome("stopped" if await chat.cancel() else "")
            case "is_alone":
                return Outcome("alone" if _count_terminals(host) == 1 else "")
            case "withdraw":
                await chat.withdraw()
            case "approve":
                await chat.approve(call.argument or None)
            case "reject":
                await chat.reject(call.argument or None)
    except CardloopError as error:
        return Outcome(error=redact_diagnostic(str(error)))
    return Outcome()
