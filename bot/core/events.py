"""The permanent record, and the part of it that the model is shown."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

from bot.core.chat import Attachment
from bot.core.details import Details, InputDetails, OutputDetails, ResultDetails, StepDetails
from bot.core.model import Message, ToolCall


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
    """A row that never changes."""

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

    @property
    def steps(self) -> int:
        """How many model steps with tool calls it stands for."""
        return self.chain.steps if self.chain else int(self.type is EventType.STEP)


_KEY = re.compile(r"\[?\s*(?:evt_)?(?:0x)?([0-9a-f]{1,16})(?:\|[^\]\n]*)?\s*\]?")


def format_key(key: int) -> str:
    return f"{key:x}"


def parse_key(text: str) -> int | None:
    """Reads a key as models and people copy it: `1a2b`, `0x1A2B`, or a whole heading, `[evt_1a2b|…]`."""
    match = _KEY.fullmatch(text.strip().lower())
    return key if match and 0 < (key := int(match[1], 16)) < 2**63 else None
