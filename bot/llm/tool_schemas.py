"""Makes a tool's schema one that every provider accepts. An MCP server or a plugin may supply any."""

from typing import Any

from bot.core.model import Json

_BRANCHING = ("anyOf", "oneOf", "allOf")
_NOT_AT_TOP = frozenset((*_BRANCHING, "not", "enum"))
_HOLD_SCHEMAS = (*_BRANCHING, "items", "prefixItems", "additionalProperties")
_NAME_SCHEMAS = ("properties", "$defs", "definitions")
_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
# llama.cpp spells a count out, and gives up at 2,000. Its bounds on a number must fit in 64 bits.
_MAX_BOUNDS = {
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), 1000),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), 2**53),
}


def plain_object(schema: Json) -> Json:
    """The schema as one object. OpenAI and Anthropic refuse a whole request if a schema branches at its top.

    The model is shown the properties of every branch instead. Which of them go together is left to the tool to check.
    """
    if schema.get("type") == "object" and schema.get("properties") and _NOT_AT_TOP.isdisjoint(schema):
        return schema
    plain = {key: value for key, value in schema.items() if key not in _NOT_AT_TOP}
    properties: Json = {}
    for branch in (branch for key in _BRANCHING for branch in schema.get(key, ()) if isinstance(branch, dict)):
        for name, shape in branch.get("properties", {}).items():
            properties[name] = shape if properties.get(name, shape) == shape else {"anyOf": [properties[name], shape]}
    return plain | {"type": "object", "properties": properties | (plain.get("properties") or {})}


def for_grammar(schema: Json) -> Json:
    """The schema without what llama.cpp cannot turn into a grammar, which is left to the tool to check.

    One such keyword in one tool gets the request refused, or silently leaves every call unconstrained.
    """
    simple: Json = _simplified(schema, schema)
    return simple


def _simplified(schema: Any, root: Json) -> Any:
    if isinstance(schema, list):
        return [_simplified(each, root) for each in schema]
    if not isinstance(schema, dict):
        return {}  # `true`, for any value
    simple: Json = {}
    for key, value in schema.items():
        if key in _NAME_SCHEMAS and isinstance(value, dict):
            simple[key] = {name: _simplified(each, root) for name, each in value.items()}
        elif key in _HOLD_SCHEMAS and not (key == "additionalProperties" and isinstance(value, bool)):
            simple[key] = _simplified(value, root)
        elif _compiles(key, value, root):
            simple[key] = value
    if "pattern" in schema:  # the model still needs to know
        simple["description"] = f"{schema.get('description') or ''} Must match {schema['pattern']}".lstrip()
    return simple


def _compiles(key: str, value: Any, root: Json) -> bool:
    if key in _MAX_BOUNDS:
        return isinstance(value, int | float) and abs(value) <= _MAX_BOUNDS[key]
    if key == "type":
        return all(name in _TYPES for name in (value if isinstance(value, list) else [value]))
    if key == "$ref":
        return _resolves(str(value), root)
    return key != "pattern"  # it knows only a part of regular expressions: no \d, and none without ^ and $


def _resolves(reference: str, root: Json) -> bool:
    start, *steps = reference.split("/")
    target: Any = root
    for step in steps:
        if isinstance(target, list):
            target = {str(position): each for position, each in enumerate(target)}
        target = target.get(step) if isinstance(target, dict) else None
    return start == "#" and bool(steps) and isinstance(target, dict)
