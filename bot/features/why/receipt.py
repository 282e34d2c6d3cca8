"""What really happened for one answer. Keys are in hexadecimal, as people see them, and times in milliseconds."""

from typing import Literal

from pydantic import BaseModel

Outcome = Literal["done", "failed", "denied", "not_approved", "interrupted", "not_run", "running"]
State = Literal["answered", "silent", "stopped", "failed", "running"]
Kind = Literal["message", "answer", "tool", "news"]


class Call(BaseModel, frozen=True):
    """One tool call."""

    id: str
    tool: str
    outcome: Outcome
    depth: int
    """0 for the bot's own call. A sub-agent's or a skill's follows the call that ran it, and is one deeper."""
    arguments: str | None
    """None if the reader may not see them."""
    result: str | None
    """Its beginning. None if there is none, or the reader may not see it."""
    result_key: str | None


class Shown(BaseModel, frozen=True):
    """An old message that was brought back for the model."""

    key: str
    time: int
    kind: Kind
    speaker: str
    """The name of a person, a tool or a feature. Empty for the bot's own answer."""
    text: str | None
    """Its beginning. None if the reader may not see it."""
    files: list[str]


class ModelUse(BaseModel, frozen=True):
    """What one model did for the answer."""

    model: str
    calls: int
    unfinished: int
    """Those of its calls that broke off or were stopped."""
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    estimated: bool
    cost: float | None
    """At today's price. None if the model has none."""


class Receipt(BaseModel, frozen=True):
    """One turn's tool calls, the old messages that it was shown, and its models."""

    turn: str
    answer: str | None
    time: int
    state: State
    opening: str
    """The first words of the answer, or of why there was none."""
    calls: list[Call]
    more_calls: int
    shown: list[Shown]
    more_shown: int
    """Those of this chat that are past the limit, or that the reader may not see."""
    shown_from_groups: int
    shown_from_other_chats: int
    shown_expired: int
    models: list[ModelUse]
    currency: str
