"""An adapter translates between one platform and the bot, and does nothing more."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from pydantic import JsonValue

from bot.core.chat import Attachment, Conversation, Incoming, Membership, Outgoing, Sender
from bot.core.clock import Clock
from bot.core.command import Command
from bot.core.config import AdapterConfig
from bot.core.config import Config as BotConfig
from bot.core.errors import CardloopError
from bot.core.host import Host, State
from bot.core.words import Language, Words
from bot.kit.stream import StreamEvent

Part = TypeVar("Part")

LASTING = "lasting/"
"""Begins the keys of an adapter's state that say how things stand on its platform, such as a cursor or a device's keys.

They are in every backup. A restore cannot turn the platform back, so it keeps their newest values where it can.
"""
TURNED_BACK = f"{LASTING}turned_back"
"""The key that a restore sets when only the backup's lasting values were left. The adapter removes it."""


@dataclass(frozen=True, slots=True)
class SendId:
    """Names one part of one message, for a platform that can recognise a repeated send."""

    id: str
    """The same at every attempt, even after a crash or a restore, and never that of another part in any database."""
    since: int
    """When the message was queued, in milliseconds. No attempt was made before that."""


class SendError(Exception):
    """A send has failed. The message says why, and must hold no secret."""


class RetryLater(SendError):
    """A passing fault. The message keeps its place, and later ones wait behind it."""

    def __init__(self, why: str, after: float | None = None) -> None:
        super().__init__(why)
        self.after = after


class Unreachable(SendError):
    """The chat takes no messages, and only the person can change that. The message is parked until they next write."""


class Blocked(Unreachable):
    """The person has blocked the bot, or the group has removed it. Scheduled prompts there pause too."""


class Undeliverable(SendError):
    """The platform will never take this message. It shows in /status."""


class Gateway(Protocol):
    """The bot, as one adapter sees it."""

    @property
    def name(self) -> str:
        """The adapter's name in the configuration, and so the prefix of its addresses."""

    @property
    def config(self) -> BotConfig: ...
    @property
    def clock(self) -> Clock: ...
    @property
    def commands(self) -> Sequence[Command]: ...
    @property
    def state(self) -> State: ...
    @property
    def host(self) -> Host:
        """What features are handed, for a front end that shows or steers the bot. A `Chat` is opened on it."""

    async def whole_state(self) -> dict[str, JsonValue]:
        """Every value in `state`, by its key."""

    async def accept(self, messages: Sequence[Incoming], state: Mapping[str, JsonValue] | None = None) -> None:
        """Commit the messages, dropping repeats, together with `state` (a cursor, say).

        Acknowledge them to the platform only after this returns. It raises `StoreError` if nothing was stored.
        """

    async def admits(self, message: Incoming) -> bool:
        """Whether its sender has access there, for costly work that cannot wait until after `accept`."""

    async def joined(self, membership: Membership) -> None:
        """Record that the bot was added to a group. Like `accept`, it drops a repeat and raises `StoreError`."""

    async def moved(self, old_address: str, new_address: str) -> None:
        """Give a group its new id. It keeps its access, history, settings and topics. Repeating this is harmless."""

    async def reachable(self, address: str) -> None:
        """Release the messages that are parked for this chat and its topics."""

    async def forwards(self, address: str) -> bool:
        """Whether a message that this chat refuses would go to a linked one."""

    async def quoted(self, address: str, message_id: str, turn: int | None = None) -> str | None:
        """The words of the person's recent message with that id or, given a turn, of the bot's answer in it."""

    async def tell_owners(self, text: Callable[[Language], str], *, but: str) -> None:
        """Write to every owner. One whom the trouble has cut off at `but` is told in their linked chat, if any."""

    def report(self, problem: str | None) -> None:
        """Log what is wrong with the connection and show it in /status. None clears it."""


class Adapter(ABC, Generic[Part]):
    """Translates between one platform and the bot.

    `Part` is one platform message, in whatever form the adapter likes.
    """

    Config: ClassVar[type[AdapterConfig]] = AdapterConfig
    shows_buttons: ClassVar[bool] = True
    """If not, `split` begins with `bot.kit.splitting.buttons_as_text`."""
    sends_files: ClassVar[bool] = False
    """Whether it delivers a message's `file`. A text of many parts then goes as one."""
    platform: ClassVar[str] = ""
    """The platform's name, as the model is told it. By default the adapter's name in the configuration."""

    def __init__(self, config: AdapterConfig, gateway: Gateway) -> None:
        """Keep the adapter's settings, an instance of its own `Config`, and its gateway."""
        self.config, self.gateway = config, gateway

    @classmethod
    async def probe(cls, config: BotConfig, name: str, section: Any, running: bool) -> str | None:
        """Try `section`, an instance of `Config`, with a real call: say what answered, or raise `CardloopError`.

        It takes no messages and never disturbs a bot that is `running`. None means that nothing was tried.
        """
        return None

    @abstractmethod
    async def listen(self) -> None:
        """Hand messages to the gateway until cancelled. Raising `ConfigError` stops the bot with that message."""

    @abstractmethod
    def split(self, message: Outgoing) -> Sequence[Part]:
        """Turn a message into the platform's parts.

        Always the same parts for the same message: after a crash, delivery resumes by counting them.
        """

    def stamp(self, part: Part, send_id: SendId) -> Part:
        """The part as `send` will be given it. Add the id to it, if the platform can recognise a repeat by that."""
        return part

    @abstractmethod
    async def send(self, conversation: Conversation, part: Part) -> None:
        """Send one part, or raise a `SendError`. Calls for one conversation never overlap."""

    async def fetch(self, attachment: Attachment) -> bytes:
        """Download an attachment of this adapter's, or raise `CardloopError` saying why not."""
        raise CardloopError("This platform's attachments cannot be downloaded.")

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        """Sees each turn as it runs, for typing signs and previews. It must not block."""

    async def bot_name(self) -> str:
        """What people call the bot on this platform, if that is known. It goes in the system prompt."""
        return ""

    async def is_admin(self, conversation: Conversation, sender: Sender) -> bool:
        """Whether the platform says, now, that the sender is an admin of this group."""
        return False

    async def is_member(self, group: str, person: str) -> bool:
        """Whether the platform says, now, that the person is in the group. Both are addresses on this adapter.

        It decides who may read the group's talk from a private chat. So never keep an answer, and say no when in
        doubt, or when the bot has left the group.
        """
        return False

    async def delivery_warning(self, conversation: Conversation, at: int) -> str | None:
        """Words for the person, if the platform may refuse a message sent at that time, in milliseconds."""
        return None

    async def close(self) -> None:
        """Release connections. Runs after the last send."""


class FileRefused(Undeliverable):
    """The chat takes text but not this file, which must be its message's first part. The chat is given `advice`."""

    def __init__(self, why: str, advice: Words) -> None:
        super().__init__(why)
        self.advice = advice
