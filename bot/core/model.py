"""What is sent to a model and what comes back, in no provider's dialect."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from bot.core.chat import Effort
from bot.core.errors import CardloopError

EMBEDDED = "embedded"

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class ModelChoice:
    provider: str
    model: str

    @property
    def is_embedded(self) -> bool:
        """Whether it is the small model that runs inside the bot."""
        return self.provider == EMBEDDED

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}"


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be JSON."""


@dataclass(frozen=True, slots=True)
class Reasoning:
    """A model's reasoning.

    Stored verbatim with its producer, because providers want their own reasoning back and refuse another's.
    """

    provider: str
    model: str
    text: str = ""
    opaque: Json = field(default_factory=dict)
    """Signatures and blocks that only the producing provider reads."""


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    base64: str = field(default="", repr=False)
    read: Callable[[], Awaitable[bytes]] | None = field(default=None, repr=False)
    """Given in place of `base64`, so that the image is in memory only during an attempt."""
    size: int = 0
    """How many bytes `read` gives."""


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    reasoning: Reasoning | None = None
    call_id: str | None = None
    failed: bool = False
    images: tuple[Image, ...] = ()
    """On a user's message, beside its text. They are for one request, and never stored."""
    key: int = 0
    """For an input in a turn's request, its event's key."""
    words: str = ""
    """With `key`, its text without the heading and the note."""


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json
    examples: tuple[tuple[str, Json], ...] = ()
    """Pairs of a request and its arguments. The embedded model can call only tools that have some."""
    _tokens: int = field(default=0, init=False, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    effort: Effort | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    must_call: bool = False
    """The answer should be a tool call. A provider enforces this where it can."""


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    """The whole prompt, cached tokens included."""
    completion_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Completion:
    model: ModelChoice
    """Who answered, which after a fallback is not who was asked."""
    text: str
    calls: tuple[ToolCall, ...] = ()
    reasoning: Reasoning | None = None
    usage: Usage | None = None
    finish: Literal["stop", "length", "refusal"] = "stop"
    images: Literal["none", "seen", "unseen"] = "none"
    """Whether the request had images and, if so, whether this model could take them."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """One request that a provider worked on, and so may bill."""

    model: ModelChoice
    request: Request
    completion: Completion | None = None
    streamed: str = ""
    """The text and reasoning that had arrived, if the answer broke off or was cancelled."""


_REQUEST_FAULTS = ("context_overflow", "refusal", "failing_request", "http_200", "http_400", "http_422", "http_451")


class ModelError(CardloopError):
    """A model call that failed. `docs/models.md#when-a-model-fails` lists the reasons."""

    def __init__(
        self, reason: str, message: str, *, recoverable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.reason, self.message = reason, message
        self.recoverable, self.retry_after = recoverable, retry_after
        self.hung = False
        """The server took the request and then used up a whole time-out."""
        self.billed = False
        """The model had begun work, so the attempt may cost tokens."""
        self.status: int | None = None
        """The HTTP status, if the server itself said no."""
        self.model: ModelChoice | None = None
        """Who failed, which may be a fallback."""

    @property
    def needs_operator(self) -> bool:
        """The set-up is at fault, whatever was asked."""
        return self.reason in ("invalid_api_key", "insufficient_balance", "unsupported_model")

    @property
    def may_be_content(self) -> bool:
        """Whether the request's content may have caused it.

        A 403 is among these, since moderation and a gateway's firewall both answer so to certain words.
        """
        return self.reason == "refusal" or (self.reason.startswith("http_") and (self.status or 0) >= 400)

    @property
    def concerns_request(self) -> bool:
        """This request is at fault, and the provider would take another."""
        return self.reason in _REQUEST_FAULTS
