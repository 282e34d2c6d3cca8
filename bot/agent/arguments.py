"""Reads a tool call's arguments, forgiving the mistakes that leave one meaning."""

import json

from pydantic_core import from_json

from bot.core.errors import ToolError
from bot.core.model import Json
from bot.kit.text import clip

_DEEPEST = 8
_KINDS: dict[type, tuple[str, ...]] = {
    list: ("array",),
    dict: ("object",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    type(None): ("null",),
}


def read_arguments(text: str, schema: Json) -> Json:
    """Read a call's arguments from the text that the model wrote.

    Raises `ToolError` unless `text` is a JSON object. A value is unquoted or quoted where `schema` demands it.
    """
    try:
        given = from_json(text.strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise ToolError(f"The arguments are not valid JSON ({error}). Call it again with a JSON object.") from None
    given = _fitted(given, schema | {"type": "object"}, schema, _DEEPEST)
    if not isinstance(given, dict):
        raise ToolError(f"The arguments must be a JSON object, not {clip(json.dumps(given), 80)}. Call it again.")
    return given


def _fitted(value: object, schema: object, root: Json, depth: int) -> object:
    branches = _branches(schema, root, depth)
    if not depth or not all("type" in branch for branch in branches):
        return value  # it may be anything, so it is what it is
    kinds = [kind for branch in branches for kind in _listed(branch["type"])]
    if isinstance(value, str) and "string" not in kinds:
        value = _unquoted(value, kinds)
    elif type(value) is int and "string" in kinds and not any(kind in kinds for kind in _KINDS[int]):
        return str(value)
    fitting = [each for each in branches if any(kind in _listed(each["type"]) for kind in _KINDS.get(type(value), ()))]
    match value, fitting:
        case list(items), [{"items": shape}]:
            return [_fitted(item, shape, root, depth - 1) for item in items]
        case dict(fields), [{"properties": dict(shapes)}]:
            return {name: _fitted(field, shapes.get(name), root, depth - 1) for name, field in fields.items()}
    return value


def _unquoted(text: str, kinds: list[object]) -> object:
    if not (bare := text.strip()) and "null" in kinds:
        return None
    try:
        value = from_json(bare.lower() if bare in ("True", "False") else bare, allow_inf_nan=False)
    except ValueError:
        return text
    return value if any(kind in kinds for kind in _KINDS.get(type(value), ())) else text


def _branches(schema: object, root: Json, depth: int) -> list[Json]:
    """The schemas of which a value must fit one, with references into the root's definitions followed."""
    match schema:
        case {"$ref": str(reference)} if depth:
            section, _, name = reference.removeprefix("#/").partition("/")
            definitions = root.get(section)
            return _branches(definitions.get(name) if isinstance(definitions, dict) else None, root, depth - 1)
        case {"type": _} if isinstance(schema, dict):
            return [schema]
        case {"anyOf": list(options)} | {"oneOf": list(options)} if depth:
            return [branch for option in options for branch in _branches(option, root, depth // 2)]
    return [{}]


def _listed(kind: object) -> list[object]:
    return kind if isinstance(kind, list) else [kind]
