"""OpenAI's chat completions, as the many compatible services speak it."""

import json
import re

from bot.core.model import Completion, Json, Message, Request, ToolSpec, Usage
from bot.core.stream import Emit
from bot.llm.connection import Connection, encode
from bot.llm.draft import Draft, PartialCall, ThinkTags, count
from bot.llm.history import acceptable, is_json_object
from bot.llm.schemas import plain_object
from bot.llm.service import Service

_UNSIGNED = "skip_thought_signature_validator"  # Gemini's word for a call that another model made


class OpenAIProvider:
    def __init__(self, service: Service) -> None:
        self._service, self._preset = service, service.preset
        headers = {"Authorization": f"Bearer {service.key}"} if service.key else {}
        self._connection = Connection(service, "/chat/completions", headers)

    async def complete(self, model: str, request: Request, emit: Emit, extra: Json | None = None) -> Completion:
        """`extra` adds fields to the request's body."""
        body: Json = {"model": model, "stream": True, "messages": self._messages(model, request)}
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        reader = _Reader(emit)
        await self._connection.post(body | (extra or {}), self._settings(model, request), reader)
        reader.content.flush()
        return reader.draft.completion(self._service, model, request, reader.opaque())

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
            settings |= preset.tool_fields
            if preset.no_reasoning_with_tools and re.match(preset.no_reasoning_with_tools, model):
                effort = "off"
        own = (efforts for pattern, efforts in preset.efforts_by_model.items() if re.match(pattern, model))
        return settings | next(own, preset.efforts)[effort] if effort else settings

    def _messages(self, model: str, request: Request) -> list[Json]:
        messages: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
        for message in acceptable(request.messages):
            if message.role == "tool":
                messages.append({"role": "tool", "tool_call_id": message.call_id, "content": message.text})
            elif message.calls or (message.role == "assistant" and self._preset.always_replays_reasoning):
                messages.append(self._with_reasoning(model, message))
            else:
                messages.append({"role": message.role, "content": _content(message)})
        return messages

    def _with_reasoning(self, model: str, message: Message) -> Json:
        thoughts, opaque = "", {}
        if (reasoning := message.reasoning) and (reasoning.provider, reasoning.model) == (self._service.name, model):
            thoughts, opaque = reasoning.text, reasoning.opaque
        rendered: Json = {"role": "assistant", "content": message.text or None}
        if self._preset.always_replays_reasoning:
            rendered["reasoning_content"] = thoughts
        elif "details" in opaque:
            rendered["reasoning_details"] = opaque["details"]
        elif "field" in opaque:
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
    urls = [f"data:{image.media_type};base64,{image.base64}" for image in message.images]
    return [{"type": "text", "text": message.text}, *({"type": "image_url", "image_url": {"url": url}} for url in urls)]


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": plain_object(tool.parameters)}
    return {"type": "function", "function": function}


class _Reader:
    def __init__(self, emit: Emit) -> None:
        self.draft = Draft(emit)
        self.content = ThinkTags(self.draft)
        self.finished = False
        self._calls_by_index: dict[int, PartialCall] = {}
        self._reasoning_field: str | None = None
        self._details: list[Json] = []
        self._signature: str | None = None

    def read_event(self, event: Json) -> None:
        if usage := event.get("usage"):
            self.draft.usage = _usage(usage)
        if choices := event.get("choices"):
            if delta := choices[0].get("delta"):
                self._read_delta(delta)
            if stop_reason := choices[0].get("finish_reason"):
                # Gemini adds a detail: "content_filter: RECITATION".
                self.draft.stop_reason = self.draft.stop_reason or str(stop_reason).partition(":")[0]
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
        if calls := self.draft.calls:
            calls[0].signature = calls[0].signature or self._signature
            if any(call.signature for call in calls):
                opaque["signatures"] = [call.signature for call in calls]
        return opaque

    def _read_delta(self, delta: Json) -> None:
        for field in ("reasoning_content", "reasoning"):
            if thought := delta.get(field):
                self._reasoning_field = field
                self.draft.think(thought)
                break
        if content := delta.get("content"):
            parts = [content] if isinstance(content, str) else [part.get("text") or "" for part in content]
            self.content.feed("".join(parts))
        if refusal := delta.get("refusal"):
            self.draft.say(refusal)
            self.draft.stop_reason = "refusal"
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)
        if "extra_content" in delta:
            self._signature = _signature(delta) or self._signature

    def _read_detail(self, detail: Json) -> None:
        """A block of reasoning streams in pieces, but its signature holds only for the whole."""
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
        last = self.draft.calls[-1] if self.draft.calls else None
        call = last if index is None else self._calls_by_index.get(index)
        if call is None and not (call_id or name or arguments):  # a signature in a delta of its own
            self._signature = _signature(fragment) or self._signature
            return
        if call is None or _starts_another(call, call_id, name, arguments):
            self.draft.calls.append(call := PartialCall())
            if index is not None:
                self._calls_by_index[index] = call
        call.id = call.id or call_id
        if name != call.name:  # some servers repeat the name with every fragment
            call.name += name
        call.arguments += arguments
        call.signature = _signature(fragment) or call.signature


def _starts_another(call: PartialCall, call_id: str, name: str, arguments: str) -> bool:
    """Some servers give every call the same index, or none, and some the same id."""
    if not (name and call.name):
        return False
    if call_id and call.id and call_id != call.id:
        return True
    return bool(arguments.strip() or name != call.name) and is_json_object(call.arguments)


def _signature(holder: Json) -> str | None:
    signature: str | None = ((holder.get("extra_content") or {}).get("google") or {}).get("thought_signature")
    return signature


def _usage(usage: Json) -> Usage:
    prompt = count(usage, "prompt_tokens")
    written = count(usage, "total_tokens") - prompt if prompt else 0  # Gemini counts its thinking only in the total
    return Usage(
        prompt,
        max(count(usage, "completion_tokens"), written),
        count(usage.get("prompt_tokens_details"), "cached_tokens") or count(usage, "prompt_cache_hit_tokens"),
        count(usage.get("completion_tokens_details"), "reasoning_tokens"),
    )
