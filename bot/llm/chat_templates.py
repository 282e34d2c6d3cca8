"""Fits chat messages to the rules of a model's chat template, which may refuse what the protocol allows.

Every change depends only on what comes before it, so a longer history still begins with the same bytes.
"""

import hashlib
import re
from dataclasses import replace
from enum import IntEnum

from bot.core.model import Json, Message
from bot.llm.catalog import Service
from bot.llm.errors import Rejection
from bot.llm.history import PLACEHOLDER, own_reasoning, unused_id

_MISTRAL = re.compile(r"(mis|mix|minis|devs|magis|codes|pix|vox)tral", re.IGNORECASE)
_KIMI = re.compile(r"kimi|moonshot", re.IGNORECASE)
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
_CALL_AS_TEXT = '<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'
_COMPLAINT = re.compile(
    r"roles must alternate|unexpected role|system role not supported|only user.{0,40} roles"
    r"|tool (call|message).{0,120}(length (of )?9|id of 9 char)"
)


class Strictness(IntEnum):
    """How much a template demands. Each level adds to the one before."""

    ALTERNATING = 0
    """No two user's messages in a row. Every server gets this, since it costs nothing."""
    MISTRAL = 1
    """The model speaks between a tool's result and the user, and a call's id is nine letters or digits."""
    TALK_ONLY = 2
    """There are no roles but the user and the model, as in Gemma 2 and 3."""


def strictness_of(model: str) -> Strictness:
    """What to assume of a model until its server complains."""
    return Strictness.MISTRAL if _MISTRAL.search(model) else Strictness.ALTERNATING


def breaks_template(error: Rejection) -> bool:
    """Whether the server refused the order of the roles or a call's id. llama.cpp may do so with a 500."""
    return bool(_COMPLAINT.search(error.detail))


def with_expected_ids(history: list[Message], service: Service, model: str, strictness: Strictness) -> list[Message]:
    """Give each call the id that the model wrote or, failing that, one in the form that it was trained on."""
    renamed: dict[str | None, str] = {}
    used: set[str] = set()
    fitted = []
    for message in history:
        if not message.calls and message.role != "tool":
            fitted.append(message)
            continue
        written = own_reasoning(message, service, model).opaque.get("call_ids", ()) if message.calls else ()
        for position, call in enumerate(message.calls):
            if strictness >= Strictness.MISTRAL:
                wanted = call.id if _MISTRAL_ID.fullmatch(call.id) else hashlib.sha256(call.id.encode()).hexdigest()[:9]
            elif position < len(written) and written[position] and written[position] not in used:
                wanted = written[position]
            elif _KIMI.search(model):
                wanted = unused_id(f"functions.{call.name}:", used)
            else:
                wanted = call.id
            renamed[call.id] = wanted = unused_id("call_", used) if wanted in used else wanted
            used.add(wanted)
        if any(renamed[call.id] != call.id for call in message.calls):
            message = replace(message, calls=tuple(replace(call, id=renamed[call.id]) for call in message.calls))
        elif message.role == "tool" and renamed[message.call_id] != message.call_id:
            message = replace(message, call_id=renamed[message.call_id])
        fitted.append(message)
    return fitted


def fit(messages: list[Json], strictness: Strictness) -> list[Json]:
    """Make the roles alternate as strictly as the template demands. No word or image is lost."""
    fitted: list[Json] = []
    for message in map(_as_talk, messages) if strictness >= Strictness.TALK_ONLY else messages:
        before = fitted[-1]["role"] if fitted else None
        if message["role"] == before == "user":
            fitted[-1] = {"role": "user", "content": _joined(fitted[-1]["content"], message["content"])}
            continue
        if message["role"] == "user" and before == "tool" and strictness >= Strictness.MISTRAL:
            fitted.append({"role": "assistant", "content": PLACEHOLDER.text})
        fitted.append(message)
    return fitted


def _as_talk(message: Json) -> Json:
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>\n{message['content']}\n</tool_response>"}
    if message["role"] != "assistant":
        return {"role": "user", "content": message["content"]}
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = [_CALL_AS_TEXT.format(**function) for function in functions]
    return {"role": "assistant", "content": "\n".join(filter(None, [message["content"], *calls]))}


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    before, after = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in (first, second))
    if before[-1]["type"] == after[0]["type"] == "text":  # templates join parts with nothing between them
        return [*before[:-1], {"type": "text", "text": f"{before[-1]['text']}\n\n{after[0]['text']}"}, *after[1:]]
    return [*before, *after]
