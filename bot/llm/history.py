"""Makes any history one that every provider accepts, whichever model wrote it.

What becomes of a message depends only on what precedes it and on its own results, so a longer history still
begins with the same bytes and providers' caches hit.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from pydantic_core import from_json

from bot.core.model import Message, Reasoning, ToolCall
from bot.llm.catalog import Service

LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
PLACEHOLDER = Message("user", "…")
"""Stands where a protocol demands a user's turn and there was none."""

_NO_REASONING = Reasoning("", "")


def is_json_object(text: str) -> bool:
    try:
        return isinstance(from_json(text, allow_inf_nan=False), dict)
    except (ValueError, TypeError):
        return False


def normalize_history(messages: Sequence[Message]) -> list[Message]:
    """Return a history in which nothing is blank, and each call is well formed and has its result next.

    It neither starts nor ends with the model's turn, and the model never speaks twice in a row.
    """
    history: list[Message] = []
    used_ids: set[str] = set()
    for position, message in enumerate(messages):
        has_text = message.text and not message.text.isspace()
        if not message.calls and (message.role == "tool" or not (has_text or message.images)):
            continue
        if message.role == "assistant" and _awaits_user(history):
            history.append(PLACEHOLDER)
        history += _with_results(message, _results_after(messages, position), used_ids) if message.calls else [message]
    return [*history, PLACEHOLDER] if _awaits_user(history) else history


def _awaits_user(history: list[Message]) -> bool:
    return not history or history[-1].role == "assistant"


def _results_after(messages: Sequence[Message], position: int) -> list[Message]:
    results = []
    for later in range(position + 1, len(messages)):
        if (message := messages[later]).role == "assistant":
            break
        if message.role == "tool":
            results.append(message)
    return results


def _with_results(message: Message, results: list[Message], used_ids: set[str]) -> list[Message]:
    calls, answers = [], []
    for call in message.calls:
        calls.append(legal := _legal(call, used_ids))
        for position, result in enumerate(results):
            if result.call_id == call.id:
                answers.append(result if legal.id == call.id else replace(result, call_id=legal.id))
                del results[position]
                break
        else:
            answers.append(Message("tool", "No result was recorded.", call_id=legal.id, failed=True))
    return [message if tuple(calls) == message.calls else replace(message, calls=tuple(calls)), *answers]


def _legal(call: ToolCall, used_ids: set[str]) -> ToolCall:
    if call.id in used_ids or not LEGAL_ID.fullmatch(call.id):
        call = replace(call, id=unused_id("call_", used_ids))
    used_ids.add(call.id)
    if not _LEGAL_NAME.fullmatch(call.name):
        call = replace(call, name=re.sub(r"[^A-Za-z0-9_-]", "_", call.name[:64]) or "_")
    if not is_json_object(call.arguments):
        wrapped = {"invalid_arguments": call.arguments} if call.arguments.strip() else {}
        call = replace(call, arguments=json.dumps(wrapped, ensure_ascii=False))
    return call


def own_reasoning(message: Message, service: Service, model: str) -> Reasoning:
    """The message's reasoning if this very model wrote it, and an empty one if not."""
    reasoning = message.reasoning
    return reasoning if reasoning and (reasoning.provider, reasoning.model) == (service.name, model) else _NO_REASONING


def split_as_written(text: str, lengths: Sequence[int]) -> list[str]:
    """Cut an answer into the blocks in which it came. If it has been edited since, the last block gets all of it."""
    if sum(lengths) != len(text):
        lengths = [len(text) if position == len(lengths) else 0 for position in range(1, len(lengths) + 1)]
    pieces = []
    for length in lengths:
        pieces.append(text[:length])
        text = text[length:]
    return pieces


def unused_id(prefix: str, used: set[str]) -> str:
    number = len(used)
    while f"{prefix}{number}" in used:
        number += 1
    return f"{prefix}{number}"
