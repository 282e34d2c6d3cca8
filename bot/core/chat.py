"""People, conversations, and the messages between them and the bot."""

import hashlib
import re
from enum import IntEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, JsonValue

from bot.core.provenance import Origin
from bot.core.words import Language, Words
from bot.kit.text import well_formed

Text = Annotated[str, AfterValidator(well_formed)]
Effort = Literal["off", "low", "medium", "high", "max"]
Style = Literal["explanatory", "learning", "concise", "socratic"]


class Role(IntEnum):
    GUEST = 0
    MEMBER = 1
    ADMIN = 2
    OWNER = 3


class Sender(BaseModel, frozen=True):
    """The person whom a message or an input is from."""

    address: str
    name: Text = ""
    vouched: Role | None = None
    """Set by a front end that has itself established who this is. The access lists are then not consulted."""
    username: Text = ""
    """What others type after @ to mention them, where the platform has that."""

    @property
    def mention(self) -> str:
        """How to name them in the text of an `Outgoing` that has them in its `mentions`."""
        return f"@{self.username}" if self.username else " ".join(self.name.split()) or self.address


NOBODY = Sender(address="", vouched=Role.GUEST)
"""The sender of inputs that no person caused."""


class Settings(BaseModel, frozen=True):
    """What a conversation chose by command. None means the configured default."""

    model: str | None = None
    effort: Effort | None = None
    style: Style | None = None
    language: Language = "en"


class Conversation(BaseModel, frozen=True):
    """A private chat, a group or a group's topic."""

    id: int
    address: str
    group: str | None = None
    """The group's address: the conversation's own, or for a topic its parent's. None in a private chat."""
    settings: Settings = Settings()
    first_address: str | None = None
    """The address that it began with, if a group has been given another since."""

    @property
    def folder_name(self) -> str:
        """A name for a folder of its own. Unlike `id`, it never passes to another chat if the database is replaced."""
        address = self.first_address or self.address
        legible = re.sub(r"[^a-z0-9]+", "-", address.lower())[:40]
        return f"{legible}-{hashlib.sha256(address.encode(errors='surrogatepass')).hexdigest()[:16]}"

    @property
    def adapter(self) -> str:
        return self.address.partition(":")[0]

    @property
    def chat(self) -> str:
        """The address without the adapter's name: what the platform calls this conversation."""
        return self.address.partition(":")[2]


class Attachment(BaseModel, frozen=True):
    """A file that came with a message. `Host.fetch` downloads it."""

    kind: str
    """photo, file, voice, video, sticker, …"""
    name: Text = ""
    media_type: str | None = None
    size: int | None = None
    ref: str | None = None
    """What its adapter needs in order to fetch it."""


class Input(BaseModel, frozen=True):
    """Whatever a conversation's loop takes in: a person's message, or news from a feature."""

    text: Text
    time: int
    """When it happened, in milliseconds, which may be long before it is handled."""
    source: str = "user"
    sender: Sender = NOBODY
    role: Role = Role.GUEST
    """A ceiling: the turn runs at the lower of this and the sender's role at that time."""
    answer: Literal["send", "keep", "none"] = "send"
    """Whether the answer goes to the chat, is only stored, or the input joins the history without a turn."""
    message_id: str | None = None
    quote: Text | None = None
    quotes_bot: bool = False
    quoted_time: int | None = None
    attachments: tuple[Attachment, ...] = ()
    pressed: bool = False
    hold_until: int | None = None
    """If nothing follows it, its turn waits until then, because more is likely to come."""
    idle_only: bool = False
    """It gives way to anyone: dropped if another input wants a turn, and cancelled if one comes meanwhile."""
    scheduled: str | None = None
    """For a prompt that runs on a schedule, what to call it in the chat. Its turn begins a new chain of turns."""
    aside: Literal["overheard", "edit"] | None = None
    """It asks for nothing: it is a group's talk among itself, or the new text of the message with its id and time."""
    metadata: dict[str, JsonValue] = {}
    """The producing feature's own data. It is stored with the event; the runtime never reads it."""
    origin: Origin | None = None
    """The turn or command whose work this is news of."""
    sources: tuple[int, ...] = ()
    """The keys of the events whose words it holds."""
    outside: bool = False
    """It holds outside content: a page, a feed, or a remote agent's or MCP server's answer."""
    addresses: tuple[str, ...] = ()
    """Web addresses that a feature's news gives, which the model may follow unasked."""


class Incoming(BaseModel, frozen=True):
    """A platform's message, as its adapter translates it. Addresses include the adapter's name."""

    id: str
    """Unique within the adapter, and the same when the platform delivers it again."""
    address: str
    group: str | None = None
    sender: Sender
    text: Text
    """Without the bot's own @-name, so that a command reads `/status` everywhere."""
    time: int
    message_id: str | None = None
    addressed: bool = True
    """False for group talk, bare commands included, that neither names the bot nor replies to it."""
    quote: Text | None = None
    quotes_bot: bool = False
    """The platform says that the quoted message is the bot's own."""
    quoted_time: int | None = None
    """When the quoted message was sent, in milliseconds. It tells /why which of several like answers is meant."""
    quoted_id: str | None = None
    """The `message_id` of the quoted message, if it may have had files. The bot looks for them in its history."""
    quoted_attachments: tuple[Attachment, ...] = ()
    """The quoted message's files, for when the history does not have it."""
    attachments: tuple[Attachment, ...] = ()
    pressed: bool = False
    """A button's command. `message_id` is then the message that carries the button."""
    more_coming: bool = False
    """It is one of several that the person sent as one, such as an album's photos, forwards or a paste's parts."""
    language: str | None = None
    """The sender's IETF language tag, if the platform knows it."""
    edited: bool = False
    """It is the new text of an earlier message, whose `message_id` and `time` it has."""
    deleted: bool = False
    """The message with this `message_id`, `time` and `sender` was deleted, here or in a topic. It is forgotten."""
    unreadable: Words | None = None
    """Why the adapter cannot read the message, and the remedy. A sender who has access is told, and no turn begins."""
    group_title: Text = ""
    """What the platform calls the group, if it says. The console shows it in place of the address."""
    topic_title: Text = ""
    """The same for a group's topic."""


class Membership(BaseModel, frozen=True):
    """The bot has been added to a group, or its rights there have changed."""

    id: str
    """As for `Incoming`."""
    group: str
    title: Text = ""
    by: Sender
    added: bool = True
    blind_spot: Words | None = None
    """Why the platform hides the group's talk from the bot, and the remedy. None if the bot sees it all."""
    was_private: bool = False
    """The chat was a private one until somebody else was let in. It is told that it now counts as a group."""
    language: str | None = None


class Button(BaseModel, frozen=True):
    """A button under a message. Pressing it is the same as typing `command`, which must fit 64 bytes."""

    label: str
    command: str
    emoji: str = ""
    """The reaction that presses it, on a platform that has reactions but no buttons."""


class File(BaseModel, frozen=True):
    name: Text
    data: bytes = Field(repr=False)


class Piece(BaseModel, frozen=True):
    """One of the messages that were merged into one."""

    length: int
    """In characters."""
    origin: Origin | None = None
    sources: tuple[int, ...] = ()


class Asking(BaseModel, frozen=True):
    """Marks a message as a request for approval."""

    id: str
    help_length: int
    """How many characters at the end of the text only say how to answer by typing."""
    always_means: str = ""
    """In words for the person, what the choice "always" would allow."""


class Outgoing(BaseModel, frozen=True):
    """A message for a chat."""

    text: Text
    markdown: bool = False
    file: File | None = None
    """Stored with the message, so what arrives is what was sent. `text` is then its caption, and may be empty."""
    buttons: tuple[tuple[Button, ...], ...] = ()
    mentions: tuple[Sender, ...] = ()
    """People whose `mention` is in the text. A platform that can do so notifies them."""
    reply_to: str | None = None
    """The message that this one answers."""
    edits: str | None = None
    """A message of the bot's that this one replaces, where the platform can do that."""
    turn: int | None = None
    """Set when that turn's event stream carries the same news, so that a front end shows it once."""
    late: bool = False
    """Its text already says that it is late."""
    failed: bool = False
    """It says why the message or command that it answers was not acted on."""
    origin: Origin | None = None
    """The turn or command that sent it."""
    pieces: tuple[Piece, ...] = ()
    """If it was merged from delayed messages, where each part of its text came from."""
    sources: tuple[int, ...] = ()
    """The keys of the events whose words it holds."""
    export: bool = False
    """Its file is a copy of what is stored here, so any erasure withdraws it."""
    asking: Asking | None = None
    requeued: bool = False
    """It has been in the outbox before, and is back because its reader left without it."""


MAX_MESSAGE_CHARACTERS = 1_000_000
