"""Holds requests to the official SDKs' types, and builds answers from those types rather than from our beliefs."""

import json
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from aiohttp import web
from anthropic import types as claude
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types import chat, responses
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter
from typing_extensions import get_type_hints, is_typeddict

REQUESTS = {
    "/v1/chat/completions": CompletionCreateParamsStreaming,
    "/v1/responses": ResponseCreateParamsStreaming,
    "/v1/messages": MessageCreateParamsStreaming,
}


def faults(value, kind, where="body"):
    """How `value` departs from the type. Pydantic would pass unknown keys, and leave an `Iterable` unread."""
    origin, arguments = get_origin(kind), get_args(kind)
    if hasattr(kind, "__value__"):
        return faults(value, kind.__value__, where)
    if origin in (Annotated, Required, NotRequired):
        return faults(value, arguments[0], where)
    if origin in (Union, UnionType):
        return min((faults(value, each, where) for each in arguments), key=len)
    if kind in (object, Any):
        return []
    if is_typeddict(kind) and isinstance(value, dict):
        fields = _fields(kind)
        found = [f"{where}.{name} is unknown" for name in value.keys() - fields.keys()]
        found += [f"{where}.{n} is missing" for n in fields if get_origin(fields[n]) is Required and n not in value]
        return found + [f for n in value.keys() & fields.keys() for f in faults(value[n], fields[n], f"{where}.{n}")]
    if origin in (dict, Mapping) and isinstance(value, dict):
        return [fault for name, each in value.items() for fault in faults(each, arguments[1], f"{where}.{name}")]
    if isinstance(origin, type) and issubclass(origin, Iterable) and len(arguments) == 1 and isinstance(value, list):
        return [fault for at, each in enumerate(value) for fault in faults(each, arguments[0], f"{where}[{at}]")]
    if origin is Literal:
        fits = any(value == each and type(value) is type(each) for each in arguments)
    else:
        fits = type(value) is (NoneType if kind is None else kind) or (kind is float and type(value) is int)
    return [] if fits else [f"{where} cannot be {value!r:.60}"]


@cache
def _fields(kind):
    """A base class's annotations name types from its own module."""
    names = {}
    for base in (*getattr(kind, "__orig_bases__", ()), kind):
        names |= vars(sys.modules[base.__module__])
    return get_type_hints(kind, localns=names, include_extras=True)


def checked(wire):
    """The wire's requests, each of which the SDK for its route must allow."""
    for request, body in zip(wire.requests, wire.bodies, strict=True):
        assert not faults(body, REQUESTS[request.path])
    return wire.bodies


def _stream(kind, events, named=True):
    adapter = _adapter(kind)
    sent = [adapter.validate_python(event, extra="forbid").model_dump(mode="json", by_alias=True) for event in events]
    frames = [(f"event: {event['type']}\n" if named else "") + f"data: {json.dumps(event)}\n\n" for event in sent]

    async def answer(request):
        return web.Response(text="".join(frames), content_type="text/event-stream")

    return answer


_adapter = cache(TypeAdapter)


def chat_says(text=None, calls=()):
    """`calls` are pairs of an id and a tool's name."""
    made = [
        {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": "{}"}}
        for index, (call_id, name) in enumerate(calls)
    ]
    choices = [
        {"index": 0, "delta": {"role": "assistant", "content": text, "tool_calls": made or None}},
        {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"},
    ]
    chunk = {"id": "c", "created": 1, "model": "m", "object": "chat.completion.chunk"}
    return _stream(chat.ChatCompletionChunk, [chunk | {"choices": [choice]} for choice in choices], named=False)


def claude_says(*blocks):
    usage = {"input_tokens": 5, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": message}]
    for index, block in enumerate(blocks):
        streamed = [name for name in ("text", "thinking", "signature") if name in block]
        events.append(
            {"type": "content_block_start", "index": index, "content_block": block | dict.fromkeys(streamed, "")}
        )
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in streamed]
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 9}})
    return _stream(claude.RawMessageStreamEvent, [*events, {"type": "message_stop"}])


def reasoning(name, summary=None):
    parts = [{"type": "summary_text", "text": summary}] if summary else []
    return {"type": "reasoning", "id": f"rs_{name}", "summary": parts, "encrypted_content": f"sealed {name}"}


def message(text, phase="final_answer"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    fields = {"id": f"msg_{phase}", "role": "assistant", "status": "completed", "phase": phase, "content": content}
    return {"type": "message", **fields}


def function_call(name):
    return {"type": "function_call", "id": f"fc_{name}", "call_id": f"call_{name}", "name": "look", "arguments": "{}"}


def response(*items, status="completed", **fields):
    usage = {
        "input_tokens": 30,
        "input_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 0},
        "output_tokens": 9,
        "output_tokens_details": {"reasoning_tokens": 6},
        "total_tokens": 39,
    }
    whole = {"id": "resp", "created_at": 1, "model": "m", "object": "response", "parallel_tool_calls": True}
    whole |= {"tool_choice": "auto", "tools": [], "output": items, "status": status, "usage": usage, **fields}
    return responses.Response.model_validate(whole).model_dump(mode="json", by_alias=True, exclude_none=True)


def responds(*items, status="completed", ending=None, **fields):
    """`ending` lists the events that take the place of the last one."""
    events = [{"type": "response.created", "response": response(status="in_progress")}]
    for index, item in enumerate(items):
        unfinished = {"reasoning": {"encrypted_content": "sea"}, "message": {"content": []}}.get(item["type"], {})
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | unfinished})
        place = {"output_index": index, "item_id": item["id"], "content_index": 0, "logprobs": []}
        for text in (part.get("text", "") for part in item.get("content", ())):
            events += [{"type": "response.output_text.delta", "delta": half, **place} for half in (text[:2], text[2:])]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    last = {"type": f"response.{status}", "response": response(*items, status=status, **fields)}
    events += [last] if ending is None else ending
    return _stream(responses.ResponseStreamEvent, [event | {"sequence_number": n} for n, event in enumerate(events)])
