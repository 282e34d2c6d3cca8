"""Token counts, estimated without a vocabulary."""

import json
from collections.abc import Iterable
from dataclasses import replace

from bot.core.events import Entry
from bot.core.model import Completion, Message, Request, ToolSpec, Usage

_PER_MESSAGE = 4


def estimate(text: str) -> int:
    """Four ASCII characters make a token, and so does one character of any other script."""
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return (plain + 3) // 4 + len(text) - plain


def message_tokens(message: Message) -> int:
    total = _PER_MESSAGE + estimate(message.text)
    for call in message.calls:
        total += 6 * _PER_MESSAGE + estimate(call.name) + estimate(call.arguments)
    return total + (estimate(message.reasoning.text) if message.reasoning else 0)


def entry_tokens(entry: Entry) -> int:
    if not entry._tokens:  # every step of many turns asks again
        note = _PER_MESSAGE + estimate(entry.note) if entry.note else 0
        object.__setattr__(entry, "_tokens", estimate(entry.heading) + message_tokens(entry.message) + note)
    return entry._tokens


def overhead_tokens(system: str, tools: Iterable[ToolSpec]) -> int:
    """What every request costs before any history."""
    return _PER_MESSAGE + estimate(system) + sum(map(_tool_tokens, tools))


def _tool_tokens(tool: ToolSpec) -> int:
    if not tool._tokens:  # every request asks again
        schema = json.dumps((tool.name, tool.description, tool.parameters), ensure_ascii=False)
        object.__setattr__(tool, "_tokens", 4 * _PER_MESSAGE + estimate(schema))
    return tool._tokens


def head(text: str, tokens: int) -> str:
    """A beginning of `text` that costs at most `tokens`."""
    text = text[: max(tokens, 0) * 4]
    while (cost := estimate(text)) > max(tokens, 0):
        text = text[: len(text) * tokens // cost]
    return text


def prompt_tokens(request: Request) -> int:
    return overhead_tokens(request.system, request.tools) + sum(map(message_tokens, request.messages))


def usage_of(request: Request, completion: Completion) -> Usage:
    """What the provider reported, with an estimate for whatever it left out."""
    reported = completion.usage or Usage()
    answer = Message("assistant", completion.text, completion.calls, completion.reasoning)
    return replace(
        reported,
        prompt_tokens=reported.prompt_tokens or prompt_tokens(request),
        completion_tokens=reported.completion_tokens or message_tokens(answer),
    )
