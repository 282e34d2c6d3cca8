"""What an event holds besides its text. Each type of event has one shape."""

from typing import Literal

from pydantic import BaseModel, JsonValue

from bot.core.chat import Attachment
from bot.core.model import ToolCall
from bot.core.provenance import Origin


class _Details(BaseModel, frozen=True):
    sources: tuple[int, ...] = ()
    """The keys of the events whose words it holds, in this conversation or another."""
    outside: bool = False
    """It holds outside content: a page, a feed, or a remote agent's or MCP server's answer."""
    addresses: tuple[str, ...] = ()
    """The fingerprints of the web addresses that it gives."""
    former_keys: tuple[str, ...] = ()
    """The keys that it had before it was imported."""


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


class ResultDetails(_Details, frozen=True):
    call_id: str = ""
    failed: bool = False
    confirmation: str = ""
    metadata: dict[str, JsonValue] = {}
    """The tool's own data."""


class OutputDetails(_Details, frozen=True):
    starred: bool = False
    unanswered: bool = False
    """It says why the turn gave no answer."""


Details = InputDetails | StepDetails | ResultDetails | OutputDetails
