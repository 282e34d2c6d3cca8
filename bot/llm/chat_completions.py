"""OpenAI's chat completions, as the many compatible services speak it."""

import json
import re
from typing import Literal

from bot.core.model import Completion, Image, Json, Message, Request, ToolSpec, Usage
from bot.kit.stream import Emit
from bot.kit.text import well_formed
from bot.llm import openai_models
from bot.llm.answer import AnswerReader, PartialCall, token_count
from bot.llm.catalog import Service
from bot.llm.chat_templates import Strictness, breaks_template, fit, strictness_of, with_expected_ids
from bot.llm.connection import Connection, encode
from bot.llm.errors import Rejection
from bot.llm.history import is_json_object, normalize_history, own_reasoning
from bot.llm.presets import PLAIN
from bot.llm.tool_schemas import for_grammar, plain_object

_UNSIGNED = "skip_thought_signature_validator"  # Gemini's word for a call that another model made


class ChatCompletionsProvider:
    def __init__(self, service: Service) -> None:
        self._service, self._preset = service, service.preset
        self._connection = Connection(service, "/chat/completions", service.bearer)
        self._strictness: dict[str, Strictness] = {}

    async def complete(self, model: str, request: Request, emit: Emit, extra: Json | None = None) -> Completion:
        """Ask once, or again in a stricter form if the model's chat template refuses. `extra` adds to the body."""
        strictness = self._strictness.get(model) or strictness_of(model)
        while True:
            body: Json = {"model": model, "stream": True, "messages": self._messages(model, request, strictness)}
            if request.tools:
                body["tools"] = [self._tool(tool) for tool in request.tools]
            reader = ChatReader(emit)
            try:
                await self._connection.post(body | (extra or {}), self._settings(model, request), reader)
                break
            except Rejection as error:
                if strictness == max(Strictness) or not breaks_template(error):
                    raise
                strictness = Strictness(strictness + 1)
        if strictness:
            self._strictness[model] = strictness
        reader.content.flush()
        opaque = reader.opaque()
        if self._preset.replays_verbatim:
            opaque["verbatim"] = reader.verbatim()
        return reader.completion(self._service, model, request, opaque)

    async def close(self) -> None:
        await self._connection.close()

    def _settings(self, model: str, request: Request) -> Json:
        preset, effort = self._preset, request.effort
        settings: Json = {"stream_options": {"include_usage": True}}
        if request.temperature is not None:
            settings["temperature"] = request.temperature
        if request.max_output_tokens:
            settings[preset.output_limit_field] = request.max_output_tokens
        if preset.cached_on_request and re.match(preset.cached_on_request, model):
            settings["cache_control"] = {"type": "ephemeral"}
        if request.tools:
            settings |= preset.tool_fields | ({"tool_choice": "required"} if request.must_call else {})
        if preset.serves_gpt and openai_models.can_reason(model):
            # A relay that was chosen for its chat completions may translate them, and so take both.
            may_take_both = preset is PLAIN and self._service.api == "chat"
            if request.tools and openai_models.reasons_only_without_tools(model) and not may_take_both:
                effort = "off"
            return settings | {"reasoning_effort": openai_models.level(model, effort, "xhigh")} if effort else settings
        own = (efforts for pattern, efforts in preset.efforts_by_model.items() if re.match(pattern, model))
        return settings | next(own, preset.efforts)[effort] if effort else settings

    def _tool(self, tool: ToolSpec) -> Json:
        schema = plain_object(tool.parameters)
        if self._preset.compiles_grammar:
            schema = for_grammar(schema)
        return {
            "type": "function",
            "function": {"name": tool.name, "description": tool.description, "parameters": schema},
        }

    def _messages(self, model: str, request: Request, strictness: Strictness) -> list[Json]:
        messages: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
        for message in with_expected_ids(normalize_history(request.messages), self._service, model, strictness):
            if message.role == "tool":
                messages.append({"role": "tool", "tool_call_id": message.call_id, "content": message.text})
            elif message.role == "assistant":
                messages.append(self._answer(model, message))
            else:
                messages.append({"role": "user", "content": _content(message)})
        return fit(messages, strictness)

    def _answer(self, model: str, message: Message) -> Json:
        rendered: Json = {"role": "assistant", "content": message.text or None}
        if not (message.calls or message.reasoning or self._preset.always_replays_reasoning):
            return rendered
        reasoning = own_reasoning(message, self._service, model)
        thoughts, opaque = reasoning.text, reasoning.opaque
        if "verbatim" in opaque and opaque["verbatim"]["calls"] == len(message.calls):
            rendered |= opaque["verbatim"]["fields"]
        elif self._preset.always_replays_reasoning:
            rendered["reasoning_content"] = thoughts
        elif message.calls and "details" in opaque:
            rendered["reasoning_details"] = opaque["details"]
        elif message.calls and "field" in opaque:
            rendered[opaque["field"]] = thoughts
        if message.calls:
            calls: list[Json] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in message.calls
            ]
            signatures = opaque.get("signatures") or ([_UNSIGNED] if self._preset.signs_calls else [])
            for call, signature in zip(calls, signatures, strict=False):
                if signature:
                    call["extra_content"] = {"google": {"thought_signature": signature}}
            rendered["tool_calls"] = calls
        return rendered


def _content(message: Message) -> str | list[Json]:
    if not message.images:
        return message.text
    text: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    return text + [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


class ChatReader(AnswerReader):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self.content = ThinkTags(self)
        self._calls_by_index: dict[int, PartialCall] = {}
        self._reasoning_field: str | None = None
        self._details: list[Json] = []
        self._signature: str | None = None
        self._written: dict[str, list[str]] = {"content": []}

    def read_event(self, event: Json) -> None:
        if usage := event.get("usage"):
            self.usage = _usage(usage)
        if choices := event.get("choices"):
            if delta := choices[0].get("delta"):
                self._read_delta(delta)
            if stop_reason := choices[0].get("finish_reason"):
                # Gemini adds a detail: "content_filter: RECITATION".
                self.stop_reason = self.stop_reason or str(stop_reason).partition(":")[0]
                self.finished = True

    def read_whole(self, answer: Json) -> None:
        choice = answer["choices"][0]
        message = choice.get("message", {})  # Gemini has none for an answer that it blocked
        calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        self.read_event(answer | {"choices": [choice | {"delta": message | {"tool_calls": calls}}]})
        self.finished = True

    def opaque(self) -> Json:
        """What is needed to hand this answer's reasoning back in the form in which it came."""
        opaque: Json = {}
        if self._details:
            opaque["details"] = json.loads(encode(self._details))  # through `encode`, which mends broken characters
        elif self._reasoning_field:
            opaque["field"] = self._reasoning_field
        if calls := self.calls:
            calls[0].signature = calls[0].signature or self._signature
            if any(call.signature for call in calls):
                opaque["signatures"] = [call.signature for call in calls]
        return opaque

    def verbatim(self) -> Json:
        """The answer's text and reasoning as the server wrote them, before any tag or heading is taken out."""
        fields = {field: well_formed("".join(parts)) for field, parts in self._written.items()}
        return {"fields": fields, "calls": len(self.calls)}

    def _read_delta(self, delta: Json) -> None:
        for field in ("reasoning_content", "reasoning"):
            if thought := delta.get(field):
                self._reasoning_field = field
                self.think(thought)
                self._written.setdefault(field, []).append(thought)
                break
        if content := delta.get("content"):
            parts = [content] if isinstance(content, str) else [part.get("text") or "" for part in content]
            self.content.feed("".join(parts))
            self._written["content"] += parts
        if refusal := delta.get("refusal"):
            self.say(refusal)
            self.stop_reason = "refusal"
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)
        if "extra_content" in delta:
            self._signature = _signature(delta) or self._signature

    def _read_detail(self, detail: Json) -> None:
        """Join the pieces of a block of reasoning, since its signature holds only for the whole."""
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        same_block = (last.get("type"), last.get("index")) == (detail.get("type"), detail.get("index"))
        if field and same_block and not last.get("signature"):
            joined = (last.get(field) or "") + (detail.get(field) or "")
            last |= {name: value for name, value in detail.items() if value} | {field: joined}
        else:
            self._details.append(detail)

    def _read_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, call_id, name = fragment.get("index"), str(fragment.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        last = self.calls[-1] if self.calls else None
        call = last if index is None else self._calls_by_index.get(index)
        if call is None and not (call_id or name or arguments):  # a signature in a delta of its own
            self._signature = _signature(fragment) or self._signature
            return
        if call is None or _starts_another(call, call_id, name, arguments):
            self.calls.append(call := PartialCall())
            if index is not None:
                self._calls_by_index[index] = call
        call.id = call.id or call_id
        if name != call.name:  # some servers repeat the name with every fragment
            call.name += name
        call.arguments += arguments
        call.signature = _signature(fragment) or call.signature


def _starts_another(call: PartialCall, call_id: str, name: str, arguments: str) -> bool:
    """Whether a fragment begins a new call.

    Some servers give every call the same index, or none, and some the same id.
    """
    if not (name and call.name):
        return False
    if call_id and call.id and call_id != call.id:
        return True
    return bool(arguments.strip() or name != call.name) and is_json_object(call.arguments)


def _signature(holder: Json) -> str | None:
    signature: str | None = ((holder.get("extra_content") or {}).get("google") or {}).get("thought_signature")
    return signature


def _usage(usage: Json) -> Usage:
    prompt = token_count(usage, "prompt_tokens")
    written = (
        token_count(usage, "total_tokens") - prompt if prompt else 0
    )  # Gemini counts its thinking only in the total
    return Usage(
        prompt,
        max(token_count(usage, "completion_tokens"), written),
        token_count(usage.get("prompt_tokens_details"), "cached_tokens")
        or token_count(usage, "prompt_cache_hit_tokens"),
        token_count(usage.get("completion_tokens_details"), "reasoning_tokens"),
    )


class ThinkTags:
    """Takes out reasoning that a server left in the text, as a leading <think>…</think>. A later tag is only text."""

    def __init__(self, reader: AnswerReader) -> None:
        self._reader = reader
        self._place: Literal["start", "inside", "after", "answer"] = "start"
        self._held = ""

    def feed(self, text: str) -> None:
        if self._place == "answer":
            self._reader.say(text)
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
            self._reader.think(self._held)
        else:
            self._reader.say(self._held)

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
        self._reader.think(thought)
        if closed:
            self._enter("after", rest)

    def _enter(self, place: Literal["inside", "after", "answer"], text: str) -> None:
        self._place = place
        self.feed(text)
