"""The fake chat platform, and the people on it."""

import asyncio
import io
import zipfile
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from bot.core.adapter import Adapter, Gateway
from bot.core.chat import Conversation, Incoming, Outgoing, Sender
from bot.core.config import AdapterConfig
from bot.kit.stream import StreamEvent
from bot.testing.clock import until
from bot.testing.model import Seen, call

if TYPE_CHECKING:
    from bot.testing.scenario import Scenario

OWNER, ANA, BO, STRANGER = 1, 2, 3, 900
GROUP = -100
NAMES: dict[int | str, str] = {OWNER: "Olu", ANA: "Ana", BO: "Bo"}
HISTORY = "history.jsonl"


class Platform:
    """The far side of the adapter named `test`. It outlives restarts, as a real platform does."""

    gateway: Gateway

    def __init__(self) -> None:
        self.sent: defaultdict[str, list[Outgoing]] = defaultdict(list)
        """By address. A form feed in a message's text starts a new part."""
        self.streams: defaultdict[str, list[StreamEvent]] = defaultdict(list)
        self.admins: set[str] = set()
        """The addresses of the people who are admins of every group."""
        self.members: defaultdict[str, set[str]] = defaultdict(set)
        """By a group's address, the addresses of the people in it. Whoever writes in a group joins it."""
        self.on_send: Callable[[str, Outgoing], Awaitable[object]] | None = None
        """Awaited with the address and the part before each send. It may raise."""

    def adapter_class(self) -> type[Adapter[Any]]:
        platform = self

        class FakeAdapter(Adapter[Outgoing]):
            sends_files = True

            def __init__(self, config: AdapterConfig, gateway: Gateway) -> None:
                super().__init__(config, gateway)
                platform.gateway = gateway

            async def listen(self) -> None:
                await asyncio.Event().wait()

            def split(self, message: Outgoing) -> list[Outgoing]:
                return [message.model_copy(update={"text": text}) for text in message.text.split("\f")]

            async def send(self, conversation: Conversation, part: Outgoing) -> None:
                if platform.on_send:
                    await platform.on_send(conversation.address, part)
                platform.sent[conversation.address].append(part)

            def observe(self, conversation: Conversation, event: StreamEvent) -> None:
                platform.streams[conversation.address].append(event)

            async def is_admin(self, conversation: Conversation, sender: Sender) -> bool:
                return sender.address in platform.admins

            async def is_member(self, group: str, person: str) -> bool:
                return person in platform.members[group]

        return FakeAdapter


class Person:
    """Someone in one chat of the fake platform. `fields` are those of `Incoming`, such as `quote`."""

    def __init__(self, scenario: "Scenario", user: int | str, chat: int | str) -> None:
        self.scenario, self.address = scenario, f"test:{chat}"
        self.sender = Sender(address=f"test:{user}", name=NAMES.get(user, f"User{user}"))
        self.group = self.address.partition("/")[0] if str(chat).startswith("-") else None

    @property
    def sent(self) -> list[Outgoing]:
        """What the bot has sent to this chat."""
        return self.scenario.platform.sent[self.address]

    @property
    def replies(self) -> list[str]:
        """The texts that the bot has sent to this chat."""
        return [message.text for message in self.sent]

    @property
    def stream(self) -> list[StreamEvent]:
        """The events of this chat's turns."""
        return self.scenario.platform.streams[self.address]

    def message(self, text: str, **fields: Any) -> Incoming:
        """Build a message of theirs, without sending it."""
        number = str(next(self.scenario.ids))
        where = {"address": self.address, "group": self.group, "sender": self.sender}
        usual = {"id": number, "message_id": number, "text": text, "time": self.scenario.clock.now_ms()}
        return Incoming(**where | usual | fields)

    async def send(self, text: str, **fields: Any) -> Incoming:
        """Hand the bot a message, without waiting for what comes of it."""
        if self.group:
            self.scenario.platform.members[self.group].add(self.sender.address)
        await self.scenario.platform.gateway.accept([message := self.message(text, **fields)])
        return message

    async def say(self, text: str, **fields: Any) -> str:
        """Send a message or a command, and return the reply to it."""
        message = await self.send(text, **fields)
        return (await until(lambda: [m for m in self.sent if m.reply_to == message.message_id]))[0].text

    async def use(self, tool: str, /, **arguments: object) -> str:
        """Have the model call a tool, and return the result that it gets."""
        results: list[str] = []

        def finish(seen: Seen) -> str:
            results.extend(seen.results)
            return "Done."

        self.scenario.model.script(call(tool, **arguments), finish)
        await self.say("Go ahead")
        return results[0]

    async def expect(self, text: str) -> Outgoing:
        """Wait for a message to this chat that holds the text, and return the newest such."""
        return (await until(lambda: [message for message in self.sent if text in message.text]))[-1]

    async def press(self, message: Outgoing, label: str) -> str:
        """Press the message's button whose label holds that text, and return the reply."""
        buttons = [button for row in message.buttons for button in row]
        found = [button for button in buttons if label in button.label]
        assert len(found) == 1, f"{label!r} must be in exactly one of {[button.label for button in buttons]}."
        return await self.say(found[0].command, pressed=True)

    async def export(self) -> dict[str, bytes]:
        """Send /export, and return its files unpacked: `history.jsonl`, and `FEATURE/NAME` for each feature's."""
        before = len(self.sent)
        await self.say("/export")
        files: dict[str, bytes] = {}
        for file in (message.file for message in self.sent[before:] if message.file and message.export):
            if file.name.endswith(".zip"):
                with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
                    files |= {name: archive.read(name) for name in archive.namelist()}
            else:
                files[HISTORY] = files.get(HISTORY, b"") + file.data
        return files
