"""Turns stored text into one short line that holds no secret, and cannot pass for another line of a receipt."""

import json
import re

from pydantic import JsonValue

from bot.kit.secrets import MASK, redact, redact_diagnostic
from bot.kit.text import clip, well_formed

MAX_VALUE = 300
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # controls, and marks that reorder a line
_SECRET_NAME = re.compile(
    r"(?i)(?:passw(?:or)?d|passphrase|secret|token|(?:api|private|access).?key|authorization|cookie)$"
)


def excerpt(text: str, length: int) -> str:
    """The text's beginning. It is masked first, because half of a secret would not be recognised."""
    start = redact_diagnostic(well_formed(redact(text)[: 8 * length]))
    return clip(" ".join(_UNSEEN.sub(" ", start).split()), length)


def arguments_line(written: str, length: int) -> str:
    """A call's arguments as `name=value` pairs, the short ones first, so that a file's content cannot hide its path."""
    try:
        arguments = _masked(json.loads(written or "{}"))
        if isinstance(arguments, dict):
            pairs = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items()]
            return excerpt(", ".join(sorted(pairs, key=lambda pair: max(len(pair), 60))), length)
    except (ValueError, RecursionError):
        pass  # a model's arguments need not be JSON
    return excerpt(written, length)


def _masked(value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return {name: MASK if _SECRET_NAME.search(name) else _masked(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return clip(redact_diagnostic(value), MAX_VALUE) if isinstance(value, str) else value
