"""OpenAI's Responses API. Nothing is stored there, so the model's reasoning travels with each request, encrypted."""

import json

from bot.core.model import Completion, Json, Message, Request, ToolCall, ToolSpec, Usage
from bot.kit.stream import Emit
from bot.kit.text import well_formed
from bot.llm import openai_models
from bot.llm.answer import AnswerReader, PartialCall, token_count
from bot.llm.catalog import Service
from bot.llm.chat_completions import data_url
from bot.llm.connection import Connection, encode
from bot.llm.history import normalize_history, own_reasoning, split_as_written
from bot.llm.presets import THINKING_TOKENS
from bot.llm.tool_schemas import plain_object

_MIN_OUTPUT_TOKENS = 16  # a lower limit is refused
_BETWEEN_MESSAGES = "\n\n"


class ResponsesProvider:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._connection = Connection(service, "/responses", service.bearer)

    async def complete(self, model: str, request: Request, emit: Emit) -> Completion:
        body: Json = {"model": model, "stream": True, "store": False, "input": self._input(model, request)}
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        reader = _Reader(emit)
        await self._connection.post(body, _settings(model, request), reader)
        return reader.completion(self._service, model, request, reader.opaque())

    async def close(self) -> None:
        await self._connection.close()

    def _input(self, model: str, request: Request) -> list[Json]:
        # Not `instructions`, which the newest models place after the input, where it is never cached.
        items: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
        for message in normalize_history(request.messages):
            if message.role == "tool":
                items.append({"type": "function_call_output", "call_id": message.call_id, "output": message.text})
            elif message.role == "user":
                items.append({"role": "user", "content": _content(message)})
            else:
                layout = own_reasoning(message, self._service, model).opaque.get("items", [])
                items += _as_written(message, layout) or _without_reasoning(message, layout)
        return items


def _settings(model: str, request: Request) -> Json:
    settings: Json = {"include": ["reasoning.encrypted_content"]}
    reasons = openai_models.will_reason(model, request.effort)
    if request.effort:
        settings["reasoning"] = {"effort": openai_models.level(model, request.effort)}
    if request.temperature is not None and not (reasons and openai_models.can_reason(model)):
        settings["temperature"] = request.temperature
    if request.max_output_tokens:
        room = THINKING_TOKENS.get(request.effort or "medium", THINKING_TOKENS["low"]) if reasons else 0
        settings["max_output_tokens"] = max(request.max_output_tokens + room, _MIN_OUTPUT_TOKENS)
    return settings


def _tool(tool: ToolSpec) -> Json:
    schema = plain_object(tool.parameters)
    # Unless told not to be strict, the API makes every optional parameter a required one.
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": schema,
        "strict": False,
    }


def _content(message: Message) -> str | list[Json]:
    if not message.images:
        return message.text
    text: list[Json] = [{"type": "input_text", "text": message.text}] if message.text.strip() else []
    return text + [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images]


def _call(call: ToolCall) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _as_written(message: Message, layout: list[Json]) -> list[Json] | None:
    """The answer's items in their order, with its reasoning. None if the message no longer has those items.

    The API ties each reasoning item to the item after it, by their ids, and refuses either one alone.
    """
    lengths = [item["length"] for item in layout if item["type"] == "message"]
    texts = [text.removeprefix(_BETWEEN_MESSAGES) for text in split_as_written(message.text, lengths)]
    calls = list(message.calls)
    if (
        not all(item.get("id") for item in layout)
        or not all(item.get("encrypted_content") for item in layout if item["type"] == "reasoning")
        or not all(text.strip() for text in texts)
        or len(calls) != sum(item["type"] == "function_call" for item in layout)
    ):
        return None
    items: list[Json] = []
    for item in layout:
        if item["type"] == "message":
            content = [{"type": "output_text", "text": texts.pop(0), "annotations": []}]
            marks = {name: value for name, value in item.items() if name != "length"}
            items.append(marks | {"role": "assistant", "status": "completed", "content": content})
        else:
            items.append(item | _call(calls.pop(0)) if item["type"] == "function_call" else item)
    while items and items[-1]["type"] == "reasoning":  # an answer cut short
        items.pop()
    if items and message.text.strip() and not lengths:  # words that were added since
        items.insert(0, {"role": "assistant", "content": message.text})
    return items


def _without_reasoning(message: Message, layout: list[Json]) -> list[Json]:
    said: Json = {"role": "assistant", "content": message.text}
    if phases := [item["phase"] for item in layout if "phase" in item]:
        said["phase"] = phases[-1]
    return ([said] if message.text.strip() else []) + [_call(call) for call in message.calls]


class _Reader(AnswerReader):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._items: dict[int, Json] = {}
        self._said: dict[int, list[str]] = {}
        self._streamed_thoughts: set[int] = set()

    def read_event(self, event: Json) -> None:
        match event["type"]:
            case "response.output_text.delta" | "response.refusal.delta":
                self._add_text(event.get("output_index", 0), event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._streamed_thoughts.add(event.get("output_index", 0))
                self.think(event["delta"])
            case "response.output_item.done":  # only now is a reasoning item's encrypted content whole
                self._finish(event.get("output_index", len(self._items)), event["item"])
            case "response.completed" | "response.incomplete":
                self._end(event["response"])

    def read_whole(self, answer: Json) -> None:
        self._end(answer | {"output": answer["output"]})  # anything else than a response fails here

    def opaque(self) -> Json:
        """The reasoning items, verbatim, among markers for the messages and calls."""
        layout: list[Json] = []
        for index, item in sorted(self._items.items()):
            kept = {name: item[name] for name in ("type", "id", "phase", "encrypted_content") if item.get(name)}
            if item["type"] == "reasoning":
                layout.append(kept | {"summary": item.get("summary") or []})
            elif item["type"] == "message":
                layout.append(kept | {"length": len(well_formed("".join(self._said.get(index, ()))))})
            elif item["type"] == "function_call":
                layout.append(kept)
        if not any("encrypted_content" in item or "phase" in item for item in layout):
            return {}
        return {"items": json.loads(encode(layout))}  # through `encode`, which mends broken characters

    def _add_text(self, index: int, text: str) -> None:
        if not text:
            return
        if self._said and index not in self._said:
            text = _BETWEEN_MESSAGES + text
        self._said.setdefault(index, []).append(text)
        self.say(text)

    def _finish(self, index: int, item: Json) -> None:
        self._items[index] = item
        parts = item.get("content") or ()
        if item["type"] == "function_call":
            self.calls.append(PartialCall(item.get("call_id") or "", item["name"], item.get("arguments") or ""))
        elif item["type"] == "reasoning" and index not in self._streamed_thoughts:
            self.think("".join(part["text"] for part in item.get("summary") or parts))
        elif item["type"] == "message":
            if index not in self._said:
                self._add_text(index, "".join(part.get("text") or part.get("refusal") or "" for part in parts))
            if any(part["type"] == "refusal" for part in parts):
                self.stop_reason = "refusal"

    def _end(self, response: Json) -> None:
        if not self._items:  # it was not streamed item by item
            for index, item in enumerate(response.get("output") or ()):
                self._finish(index, item)
        if usage := response.get("usage"):
            self.usage = Usage(
                token_count(usage, "input_tokens"),
                token_count(usage, "output_tokens"),
                token_count(usage.get("input_tokens_details"), "cached_tokens"),
                token_count(usage.get("output_tokens_details"), "reasoning_tokens"),
            )
        if response.get("status") == "incomplete":
            is_filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
            self.stop_reason = "refusal" if is_filtered else "length"
        elif response.get("status") in ("failed", "cancelled"):
            self.stop_reason = "error"
        self.finished = True
