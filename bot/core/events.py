"""The permanent record, and the part of it that the model is shown."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, JsonValue, NonNegativeInt

from bot.core.chat import Attachment
from bot.core.model import Message, ToolCall
from bot.core.provenance import Origin

Failure = Literal["failed", "denied", "not_approved", "interrupted", "not_run"]
"""How a tool call fell short. It ran and failed; a rule or a hook forbade it; nobody approved it; it was cut off, with
an unknown outcome; or it was passed over, as when a new message came first."""


class Spent(BaseModel, frozen=True):
    """The tokens of one attempt at a model call."""

    provider: str
    model: str
    prompt_tokens: NonNegativeInt = 0
    """Cached ones included."""
    completion_tokens: NonNegativeInt = 0
    cached_tokens: NonNegativeInt = 0
    answered: bool = True
    """False if it broke off or was stopped."""
    estimated: bool = False
    """The provider did not report its tokens."""


class _Details(BaseModel, frozen=True):
    sources: tuple[int, ...] = ()
    """The keys of the events whose words it holds, in this conversation or another."""
    outside: bool = False
    """It holds outside content: a page, a feed, or a remote agent's or MCP server's answer."""
    addresses: tuple[str, ...] = ()
    """The fingerprints of the web addresses that it gives."""
    former_keys: tuple[str, ...] = ()
    """The keys that it had before it was imported."""
    within: str = ""
    """For a child agent's event, the id of the call that ran the agent: its step's key, a dash and its index there."""


class InputDetails(_Details, frozen=True):
    source: str | None = None
    """The feature that it came from. None for a person's message."""
    origin: Origin | None = None
    """For news of deferred work, such as a task's result, what started the work."""
    role: str | None = None
    username: str = ""
    quote: str | None = None
    quotes_bot: bool = False
    attachments: tuple[Attachment, ...] = ()
    aside: Literal["overheard", "edit"] | None = None
    voice_note: int | None = None
    """For a transcript, which of its turn's voice notes it is of."""
    metadata: dict[str, JsonValue] = {}
    """The producing feature's own data."""


class StepDetails(_Details, frozen=True):
    calls: tuple[ToolCall, ...] = ()
    sent: bool = False
    """Its text went to the chat."""
    spent: tuple[Spent, ...] = ()
    """The model calls since the agent's step before."""


class ResultDetails(_Details, frozen=True):
    call_id: str = ""
    failed: bool = False
    failure: Failure = "failed"
    """How it fell short, if it `failed`."""
    confirmation: str = ""
    metadata: dict[str, JsonValue] = {}
    """The tool's own data."""

    @property
    def outcome(self) -> Failure | Literal["done"]:
        return self.failure if self.failed else "done"


class OutputDetails(_Details, frozen=True):
    starred: bool = False
    unanswered: bool = False
    """It says why the turn gave no answer."""
    stopped: bool = False
    """It gave none because it was stopped."""
    spent: tuple[Spent, ...] = ()
    """The model calls since the agent's last step."""


Details = InputDetails | StepDetails | ResultDetails | OutputDetails


class EventType(StrEnum):
    INPUT = "external_input"
    STEP = "thinking_plan"
    RESULT = "action_command"
    OUTPUT = "agent_output"


DETAILS: dict[EventType, type[Details]] = {
    EventType.INPUT: InputDetails,
    EventType.STEP: StepDetails,
    EventType.RESULT: ResultDetails,
    EventType.OUTPUT: OutputDetails,
}
_NO_DETAILS = InputDetails()


@dataclass(frozen=True, slots=True)
class Event:
    """One entry of the permanent record. It never changes."""

    type: EventType
    time: int
    """Milliseconds. Sorting and ageing use this; keys only break ties."""
    content: str
    key: int = 0
    """Given by the store, rising with the time of writing."""
    turn: int | None = None
    """The key of the first input of the turn that it belongs to."""
    namespace: str = ""
    speaker: str = ""
    """A person's name, or for a result the tool's."""
    sender: str = ""
    """The address of the person who wrote it, or whose turn produced it."""
    source_id: str | None = None
    """The platform's id for the message."""
    details: Details = field(default_factory=lambda: _NO_DETAILS)
    """In the shape that `DETAILS` gives for its type."""

    def __post_init__(self) -> None:
        if not isinstance(self.details, shape := DETAILS[self.type]):
            if self.details is not _NO_DETAILS:
                raise TypeError(f"An event of type {self.type} takes {shape.__name__}.")
            object.__setattr__(self, "details", shape())

    @property
    def source(self) -> str | None:
        return self.details.source if isinstance(self.details, InputDetails) else None

    @property
    def is_persons(self) -> bool:
        """Whether it is a person's own message."""
        return self.type is EventType.INPUT and not self.source

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return self.details.attachments if isinstance(self.details, InputDetails) else ()

    @property
    def quote(self) -> str | None:
        return self.details.quote if isinstance(self.details, InputDetails) else None

    @property
    def aside(self) -> str | None:
        return self.details.aside if isinstance(self.details, InputDetails) else None

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return self.details.calls if isinstance(self.details, StepDetails) else ()

    @property
    def starred(self) -> bool:
        return isinstance(self.details, OutputDetails) and self.details.starred

    @property
    def unanswered(self) -> bool:
        return isinstance(self.details, OutputDetails) and self.details.unanswered


@dataclass(frozen=True, slots=True)
class Chain:
    """A run of tool steps that is shown as one line."""

    tools: tuple[str, ...]
    steps: int
    last_key: int
    remarks: tuple[str, ...]
    calls: tuple[str, ...] = ()
    """Each call with its arguments, such as a page's address, and the key of its result."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One event's place in the projection, holding the very text that the model is shown for it."""

    key: int
    turn: int | None
    type: EventType
    message: Message
    note: str = ""
    """What features observed when the turn began. It follows the message, and is no part of the event."""
    chain: Chain | None = None
    heading: str = ""
    """For an input, the line above its words: its key, its time and who it is from."""
    pinned: bool = False
    """A result that stays whole while its turn runs."""
    tools: tuple[str, ...] = ()
    """On-demand tools whose schemas are sent for as long as this entry is in the context."""
    sources: tuple[int, ...] = ()
    """The keys of the events whose words it, its note or the steps folded into it were given."""
    outside: bool = False
    """It, its note or a step folded into it held outside content."""
    _sent: Message | None = field(default=None, init=False, repr=False, compare=False)
    _tokens: int = field(default=0, init=False, repr=False, compare=False)

    def as_sent(self) -> Message:
        """The entry as the model is sent it: an input's words stand between its heading and its note."""
        if not self.heading:
            return self.message
        if not (sent := self._sent):
            words, note = self.message.text, f"\n\n[note] {self.note}" if self.note else ""
            sent = Message("user", f"{self.heading}\n{words}{note}", key=self.key, words=words)
            object.__setattr__(self, "_sent", sent)  # every request of many turns sends it again
        return sent

    @property
    def steps(self) -> int:
        """How many model steps with tool calls it stands for."""
        return self.chain.steps if self.chain else int(self.type is EventType.STEP)


class Card(BaseModel, frozen=True):
    key: int
    line: str
    starred: bool = False
    words: str = ""
    """The part of `line` that comes from the event's text. These four let /forget reach a card whose event expired."""
    words_at: int = 0
    """Where in `line` they begin."""
    turn: int | None = None
    sender: str = ""


class Archive(BaseModel, frozen=True):
    events: int = 0
    """How many have left, in all."""
    cards: tuple[Card, ...] = ()
    earlier: int = 0
    """How many cards have sunk out of sight."""
    sunk_keys: tuple[int, ...] = ()
    digest: str = ""
    condensed: str = ""
    """One line, with keys, for the cards that have sunk."""
    undigested: tuple[int, ...] = ()
    uncondensed: tuple[Card, ...] = ()
