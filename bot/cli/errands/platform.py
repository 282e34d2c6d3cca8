"""The chat platform of an errand, which keeps what the bot sends instead of sending it anywhere."""

from collections.abc import Sequence
from itertools import count

from bot.core.adapter import Adapter, Gateway
from bot.core.chat import Attachment, Conversation, File, Incoming, Outgoing, Role, Sender
from bot.core.config import AdapterConfig
from bot.kit.stream import StreamEvent

NAME = "chat"
OWNER = Sender(address=f"{NAME}:1", name="Sam", vouched=Role.OWNER)


class Platform(Adapter[Outgoing]):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(AdapterConfig(rate_limit=False), gateway)
        self.delivered: list[Outgoing] = []
        self.events: list[StreamEvent] = []
        self._files: dict[str | None, bytes] = {}
        self._ids = map(str, count(1))

    async def write(self, text: str, file: File | None = None) -> None:
        """Hand the bot a message from its owner."""
        id_, attachments = next(self._ids), []
        if file:
            self._files[id_] = file.data
            attachments.append(Attachment(kind="file", name=file.name, size=len(file.data), ref=id_))
        message = Incoming(
            id=id_,
            address=OWNER.address,
            sender=OWNER,
            text=text,
            time=self.gateway.clock.now_ms(),
            message_id=id_,
            attachments=tuple(attachments),
        )
        await self.gateway.accept([message])

    async def listen(self) -> None:
        """Messages come through `write`."""

    def split(self, message: Outgoing) -> Sequence[Outgoing]:
        return [message]

    async def send(self, conversation: Conversation, part: Outgoing) -> None:
        self.delivered.append(part)

    async def fetch(self, attachment: Attachment) -> bytes:
        return self._files[attachment.ref]

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        self.events.append(event)
