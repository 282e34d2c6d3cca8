"""What a front end sees of a conversation as it happens. None of it is stored.

A turn is `TurnStarted`; per step `ReasoningDelta`, `TextDelta`, `Remark`, `ToolDispatch` and `ToolResult`; one
`Answer` if it succeeded; and exactly one `TurnDone`. The other kinds may come at any point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from bot.core.chat import Outgoing
from bot.core.model import Usage

State = Literal["idle", "running", "awaiting_approval"]
"""What a conversation is doing."""


@dataclass(frozen=True, slots=True)
class TurnStarted:
    turn: int
    message_ids: tuple[str, ...]
    """The messages that this turn answers. When more join it, the event comes again with all of them."""
    type: Literal["turn_started"] = "turn_started"


@dataclass(frozen=True, slots=True)
class ReasoningDelta:
    text: str
    type: Literal["reasoning"] = "reasoning"


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str
    type: Literal["text"] = "text"


@dataclass(frozen=True, slots=True)
class Remark:
    """The whole of a step's text, when it is meant for the person. The answer does not repeat it."""

    text: str
    type: Literal["remark"] = "remark"


@dataclass(frozen=True, slots=True)
class ToolDispatch:
    id: str
    name: str
    arguments: str
    read_only: bool
    type: Literal["tool_dispatch"] = "tool_dispatch"


@dataclass(frozen=True, slots=True)
class ToolProgress:
    id: str
    text: str
    type: Literal["tool_progress"] = "tool_progress"


@dataclass(frozen=True, slots=True)
class ToolResult:
    id: str
    name: str
    output: str
    error: bool
    truncated: bool
    type: Literal["tool_result"] = "tool_result"


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    id: str
    name: str
    arguments: str
    level: Literal["confirm", "approve"]
    type: Literal["approval_request"] = "approval_request"


@dataclass(frozen=True, slots=True)
class UsageReport:
    usage: Usage
    type: Literal["usage"] = "usage"


@dataclass(frozen=True, slots=True)
class Notice:
    text: str
    level: Literal["info", "warn"] = "info"
    type: Literal["notice"] = "notice"


@dataclass(frozen=True, slots=True)
class Retrying:
    """The step starts again: discard the text that it has streamed."""

    reason: str
    attempt: int
    delay: float
    type: Literal["retrying"] = "retrying"


@dataclass(frozen=True, slots=True)
class CompactionStarted:
    tokens: int
    type: Literal["compaction_started"] = "compaction_started"


@dataclass(frozen=True, slots=True)
class CompactionDone:
    tokens: int
    type: Literal["compaction_done"] = "compaction_done"


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    type: Literal["message"] = "message"


@dataclass(frozen=True, slots=True)
class TurnDone:
    error: str | None = None
    """Why there is no answer, in words for the person."""
    cancelled: bool = False
    type: Literal["turn_done"] = "turn_done"


@dataclass(frozen=True, slots=True)
class Posted:
    """A message from outside any turn that the front end watched: a command's reply, a ping, a held answer."""

    message: Outgoing
    type: Literal["posted"] = "posted"


StreamEvent = (
    TurnStarted
    | ReasoningDelta
    | TextDelta
    | Remark
    | ToolDispatch
    | ToolProgress
    | ToolResult
    | ApprovalRequest
    | UsageReport
    | Notice
    | Retrying
    | CompactionStarted
    | CompactionDone
    | Answer
    | TurnDone
    | Posted
)
Emit = Callable[[StreamEvent], None]


def discard(event: StreamEvent) -> None:
    """The `Emit` of work that nobody watches."""
