"""An answer as it arrives, in no provider's dialect."""

import secrets
from dataclasses import dataclass
from typing import Literal

from bot.core.model import Completion, Json, ModelChoice, Reasoning, Request, ToolCall, Usage
from bot.kit.stream import Emit, ReasoningDelta, TextDelta
from bot.kit.text import well_formed
from bot.llm.errors import failure, overflow
from bot.llm.history import LEGAL_ID
from bot.llm.service import Service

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


class Draft:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.text: list[str] = []
        self.thoughts: list[str] = []
        self.calls: list[PartialCall] = []
        self.usage: Usage | None = None
        self.stop_reason = ""

    def say(self, text: str) -> None:
        if text:
            self._emit(TextDelta(well_formed(text)))
            self.text.append(text)

    def think(self, text: str) -> None:
        if text:
            self._emit(ReasoningDelta(well_formed(text)))
            self.thoughts.append(text)

    def completion(self, service: Service, model: str, request: Request, opaque: Json) -> Completion:
        text, thoughts = well_formed("".join(self.text)), well_formed("".join(self.thoughts))
        if self.stop_reason in _FAILURES:
            remedy = "If this lasts, check its status."
            raise failure(service, "server_error", "broke off its answer", remedy, self.stop_reason)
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


def count(usage: Json | None, name: str) -> int:
    """A count that is missing or malformed is no reason to lose the answer."""
    value = usage.get(name) if isinstance(usage, dict) else None
    return value if isinstance(value, int) and 0 < value < 2**32 else 0


class ThinkTags:
    """Some servers leave reasoning in the text, as a leading <think>…</think>. A later tag is only text."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._place: Literal["start", "inside", "after", "answer"] = "start"
        self._held = ""

    def feed(self, text: str) -> None:
        if self._place == "answer":
            self._draft.say(text)
            return
        text, self._held = self._held + text, ""
        if self._place == "start":
            self._at_start(text)
        elif self._place == "inside":
            self._inside(text)
        elif answer := text.lstrip():
            self._enter("answer", answer)

    def flush(self) -> None:
        if self._place == "inside":
            self._draft.think(self._held)
        else:
            self._draft.say(self._held)

    def _at_start(self, text: str) -> None:
        if (start := text.lstrip()).startswith("<think>"):
            self._enter("inside", start.removeprefix("<think>"))
        elif "<think>".startswith(start):
            self._held = text
        else:
            self._enter("answer", text)

    def _inside(self, text: str) -> None:
        thought, closed, rest = text.partition("</think>")
        if not closed and (tag := text.rfind("<")) >= 0 and "</think>".startswith(text[tag:]):
            thought, self._held = text[:tag], text[tag:]
        self._draft.think(thought)
        if closed:
            self._enter("after", rest)

    def _enter(self, place: Literal["inside", "after", "answer"], text: str) -> None:
        self._place = place
        self.feed(text)
