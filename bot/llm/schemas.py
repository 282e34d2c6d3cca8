"""Makes a tool's schema one that every provider accepts. An MCP server or a plugin may supply any."""

from bot.core.model import Json

_BRANCHING = ("anyOf", "oneOf", "allOf")


def plain_object(schema: Json) -> Json:
    """OpenAI and Anthropic refuse a whole request if one schema branches at its top.

    The model is shown the properties of every branch instead. Which of them go together is left to the tool to check.
    """
    plain = {key: value for key, value in schema.items() if key not in (*_BRANCHING, "not", "enum")}
    properties: Json = {}
    for branch in (branch for key in _BRANCHING for branch in schema.get(key, ()) if isinstance(branch, dict)):
        for name, shape in branch.get("properties", {}).items():
            properties[name] = shape if properties.get(name, shape) == shape else {"anyOf": [properties[name], shape]}
    return plain | {"properties": properties | plain.get("properties", {})} if properties else plain
