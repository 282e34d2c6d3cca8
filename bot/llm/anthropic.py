"""Anthropic's Messages API."""

import hashlib
import json
import re
from dataclasses import replace

from bot.core.chat import Effort
from bot.core.model import Completion, Json, Message, Request, Usage
from bot.kit.stream import Emit
from bot.kit.text import well_formed
from bot.llm.answer import AnswerReader, PartialCall, token_count
from bot.llm.catalog import Service
from bot.llm.connection import Connection, encode
from bot.llm.history import PLACEHOLDER, normalize_history, own_reasoning, split_as_written
from bot.llm.presets import THINKING_TOKENS
from bot.llm.tool_schemas import plain_object

_VERSION, _GATEWAY_VERSION = "2026-10-21", "2023-06-01"
_CACHE = {"cache_control": {"type": "ephemeral"}}
_THINKING = ("thinking", "redacted_thinking")
_OUTPUT_TOKENS = 16_000
_TAKES_BUDGET = re.compile(r"claude-(3|[a-z]+-4($|-[015]\b|-\d{8}))")  # the models before adaptive thinking
_ALWAYS_THINKS = re.compile(r"claude-(fable|mythos|(opus|sonnet)-(5[-.][5-9]|[6-9]))")


class AnthropicProvider:
    def __init__(self, service: Service) -> None:
        self._service = service
        headers = {"anthropic-version": _VERSION if service.host == "api.anthropic.com" else _GATEWAY_VERSION}
        if service.key:
            headers["x-api-key"] = service.key
        self._connection = Connection(service, "/messages", headers)

    async def close(self) -> None:
        await self._connection.close()

    async def complete(self, model: str, request: Request, emit: Emit) -> Completion:
        if request.effort == "off" and _ALWAYS_THINKS.search(model):
            request = replace(request, effort="low")
        body: Json = {"model": model, "stream": True}
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": plain_object(tool.parameters)}
                for tool in request.tools
            ]
        if request.system.strip():
            body["system"] = [_text(request.system) | _CACHE]
        history = normalize_history(request.messages)
        contents = [_blocks(message) for message in history]
        replayable, prefix = self._replayable(model, body, history, contents)
        for position, layout in replayable:
            contents[position] = _with_thinking(history[position], layout)
        body["messages"] = turns = _turns(history, contents)
        # Thinking counts against the limit, so it gets room of its own.
        body["max_tokens"] = (request.max_output_tokens or _OUTPUT_TOKENS) + THINKING_TOKENS.get(
            request.effort or "off", 0
        )

        reader = _Reader(emit)
        await self._connection.post(body, _thinking(model, request.effort, turns), reader)
        layout = reader.layout()
        return reader.completion(self._service, model, request, {"layout": layout, "prefix": prefix} if layout else {})

    def _replayable(
        self, model: str, preamble: Json, history: list[Message], contents: list[list[Json]]
    ) -> tuple[list[tuple[int, list[Json]]], str]:
        """The thinking that may be sent back, by its message's position, and a fingerprint of this request.

        Newer models bind thinking to all that preceded it, so a changed prompt or a compaction voids it. Blocks may
        be left out only oldest first, so a void one takes all the earlier ones with it.
        """
        binds = not _TAKES_BUDGET.search(model)
        fingerprint = hashlib.sha256(encode(preamble))
        replayable: list[tuple[int, list[Json]]] = []
        for position, (message, blocks) in enumerate(zip(history, contents, strict=True)):
            reasoning = own_reasoning(message, self._service, model)
            if "layout" in reasoning.opaque:
                if binds and reasoning.opaque["prefix"] != fingerprint.hexdigest()[:32]:
                    replayable.clear()
                else:
                    replayable.append((position, reasoning.opaque["layout"]))
            fingerprint.update(encode(blocks))
        return replayable, fingerprint.hexdigest()[:32]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        result: Json = {"type": "tool_result", "tool_use_id": message.call_id, "is_error": message.failed}
        return [result | {"content": message.text if message.text.strip() else PLACEHOLDER.text}]
    blocks = [_text(message.text)] if message.text.strip() else []
    for image in message.images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        blocks.append({"type": "image", "source": source})
    for call in message.calls:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)})
    return blocks


def _with_thinking(message: Message, layout: list[Json]) -> list[Json]:
    """The message's text and calls, with its thinking back in the places where it stood.

    Text after a call is refused, so all of it goes before the first.
    """
    calls = [block for block in _blocks(message) if block["type"] == "tool_use"]
    first_call = next((at for at, block in enumerate(layout) if block["type"] == "tool_use"), len(layout))
    before, after = layout[:first_call], layout[first_call:]
    if not any(block["type"] == "text" for block in before):
        before.append({"type": "text", "length": 0})
    texts = split_as_written(message.text, [block["length"] for block in before if block["type"] == "text"])
    blocks = [_text(texts.pop(0)) if block["type"] == "text" else block for block in before]
    for block in after:
        if block["type"] in _THINKING:
            blocks.append(block)
        elif block["type"] == "tool_use" and calls:
            blocks.append(calls.pop(0))
    blocks = [block for block in [*blocks, *calls] if block["type"] != "text" or block["text"].strip()]
    while blocks[-1]["type"] in _THINKING:  # an answer cut short; a message may not end in thinking
        blocks.pop()
    return blocks


def _turns(history: list[Message], contents: list[list[Json]]) -> list[Json]:
    turns: list[Json] = []
    for message, blocks in zip(history, contents, strict=True):
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    # The last mark writes the cache. The one before reads what the previous request wrote, however many blocks back.
    # A note may go when its turn ends, so what precedes it is written too.
    has_note = not history[-1].text.endswith(history[-1].words)
    for turn in turns[-3:] if has_note else turns[-1:-4:-2]:
        turn["content"][-1] |= _CACHE
    return turns


def _thinking(model: str, effort: Effort | None, turns: list[Json]) -> Json:
    if effort is None:
        return {}
    if effort == "off":
        return {"thinking": {"type": "disabled"}}
    if not _TAKES_BUDGET.search(model):
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
    # These models cannot start thinking in the middle of a run of tool calls, such as one that a fallback began.
    opening = None
    for turn in reversed(turns):
        if turn["role"] == "assistant":
            opening = turn["content"][0]
        elif turn["content"][0]["type"] != "tool_result":
            break
    if opening and opening["type"] not in _THINKING:
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": THINKING_TOKENS[effort]}}


class _Reader(AnswerReader):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._blocks: dict[int, Json] = {}
        self._calls_by_index: dict[int, PartialCall] = {}
        self._counts: Json = {}

    def read_event(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "content_block_start":
                self._begin(event["index"], event["content_block"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                if stop_reason := event["delta"].get("stop_reason"):
                    self.stop_reason, self.finished = str(stop_reason), True
            case "message_stop":
                self.finished = True

    def read_whole(self, answer: Json) -> None:
        for index, block in enumerate(answer["content"]):
            self._begin(index, block)
        self._count(answer.get("usage"))
        self.stop_reason, self.finished = str(answer.get("stop_reason")), True

    def layout(self) -> list[Json]:
        """The signed thinking, verbatim, among markers for the text and calls. Empty if there was none."""
        layout: list[Json] = []
        for block in self._blocks.values():
            if block["type"] == "text":
                layout.append({"type": "text", "length": len(well_formed(block["text"]))})
            elif block["type"] == "tool_use":
                layout.append({"type": "tool_use"})
            elif block["type"] == "redacted_thinking":
                layout.append(block)
            elif block["type"] == "thinking" and block.get("signature"):
                layout.append(block | {"thinking": well_formed(block.get("thinking", ""))})
        return layout if any(block["type"] in _THINKING for block in layout) else []

    def _begin(self, index: int, block: Json) -> None:
        self._blocks[index] = block
        if block["type"] == "text":
            self.say(block.setdefault("text", ""))
        elif block["type"] == "thinking":
            self.think(block.setdefault("thinking", ""))
        elif block["type"] == "tool_use":
            arguments = json.dumps(block["input"], ensure_ascii=False) if block.get("input") else ""
            self._calls_by_index[index] = call = PartialCall(str(block.get("id") or ""), str(block["name"]), arguments)
            self.calls.append(call)

    def _extend(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        match delta["type"]:
            case "text_delta":
                block["text"] += delta["text"]
                self.say(delta["text"])
            case "thinking_delta":
                block["thinking"] += delta["thinking"]
                self.think(delta["thinking"])
            case "signature_delta":
                block["signature"] = (block.get("signature") or "") + delta["signature"]
            case "input_json_delta" if index in self._calls_by_index:
                self._calls_by_index[index].arguments += delta["partial_json"]

    def _count(self, usage: Json | None) -> None:
        """Take in a usage report. The counts are running totals, and a later event may leave some out."""
        if not usage:
            return
        self._counts |= {name: value for name, value in usage.items() if value}
        cached = token_count(self._counts, "cache_read_input_tokens")
        fresh = token_count(self._counts, "input_tokens") + token_count(self._counts, "cache_creation_input_tokens")
        thinking = token_count(self._counts.get("output_tokens_details"), "thinking_tokens")
        self.usage = Usage(fresh + cached, token_count(self._counts, "output_tokens"), cached, thinking)
