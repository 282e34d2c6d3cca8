"""Builds a completion from an answer as it arrives, whatever the provider's protocol."""

import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from bot.core.model import Completion, Json, ModelChoice, Reasoning, Request, ToolCall, Usage
from bot.kit.stream import Emit, ReasoningDelta, TextDelta
from bot.kit.text import well_formed
from bot.llm.catalog import Service
from bot.llm.errors import broken_off, overflow
from bot.llm.history import LEGAL_ID

_FINISHES: dict[str, Literal["length", "refusal"]] = {
    "length": "length",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
    "content_filter": "refusal",
    "sensitive": "refusal",
}
_FAILURES = ("error", "network_error", "insufficient_system_resource", "abort")


@dataclass(slots=True)
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    signature: str | None = None


class AnswerReader(ABC):
    """Gathers one answer and streams its text on. Each protocol has a subclass that reads its events."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.text: list[str] = []
        self.thoughts: list[str] = []
        self.calls: list[PartialCall] = []
        self.usage: Usage | None = None
        self.stop_reason = ""
        self.finished = False

    @abstractmethod
    def read_event(self, event: Json) -> None:
        """Take in one event of the stream."""

    @abstractmethod
    def read_whole(self, answer: Json) -> None:
        """Take in the whole answer, from a server that ignores the request to stream."""

    def say(self, text: str) -> None:
        if text:
            self._emit(TextDelta(well_formed(text)))
            self.text.append(text)

    def think(self, text: str) -> None:
        if text:
            self._emit(ReasoningDelta(well_formed(text)))
            self.thoughts.append(text)

    def completion(self, service: Service, model: str, request: Request, opaque: Json) -> Completion:
        """The finished answer. `opaque` is what the provider needs in order to be given its reasoning back."""
        text, thoughts = well_formed("".join(self.text)), well_formed("".join(self.thoughts))
        if self.stop_reason in _FAILURES:
            raise broken_off(service, self.stop_reason)
        if self.stop_reason == "model_context_window_exceeded" and not text:
            raise overflow(service)
        finish = _FINISHES.get(self.stop_reason)
        # An answer that was cut short may have lost calls, or the end of one, so none of them may run.
        calls = self._finished_calls(request) if self.calls and not finish else ()
        given = [well_formed(call.id) for call in self.calls]
        if any(theirs and theirs != ours.id for theirs, ours in zip(given, calls, strict=False)):
            opaque = opaque | {"call_ids": given}  # ours suit every provider, but a model may need its own back
        reasoning = Reasoning(service.name, model, thoughts, opaque) if thoughts or opaque else None
        return Completion(ModelChoice(service.name, model), text, calls, reasoning, self.usage, finish or "stop")

    def _finished_calls(self, request: Request) -> tuple[ToolCall, ...]:
        used_ids = {call.id for message in request.messages for call in message.calls}
        calls = []
        for call in self.calls:
            usable = call.id not in used_ids and LEGAL_ID.fullmatch(call.id)
            used_ids.add(call_id := call.id if usable else f"call_{secrets.token_hex(12)}")
            calls.append(ToolCall(call_id, well_formed(call.name), well_formed(call.arguments.strip()) or "{}"))
        return tuple(calls)


def token_count(usage: Json | None, name: str) -> int:
    """One count from a usage report. It is 0 if missing or malformed, which is no reason to lose the answer."""
    value = usage.get(name) if isinstance(usage, dict) else None
    return value if isinstance(value, int) and 0 < value < 2**32 else 0
