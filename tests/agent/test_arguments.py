import json

import pytest

from bot.agent.arguments import read_arguments

LIST = {"type": "array", "items": {"type": "integer"}}


@pytest.mark.parametrize(
    ("shape", "given", "read"),
    [
        ({"type": "integer"}, " 2", 2),
        ({"type": "number"}, "2.5", 2.5),
        ({"type": "boolean"}, "True", True),
        ({"type": "string"}, 7, "7"),
        (LIST, '["1", 2]', [1, 2]),
        ({"anyOf": [LIST, {"type": "null"}]}, "[1]", [1]),
        ({"type": ["integer", "null"]}, "", None),
        ({"$ref": "#/$defs/Bag"}, '{"nights": "2"}', {"nights": 2}),
        # These have another reading, or none, and are left for the tool to take or refuse.
        ({"type": "string"}, "[1]", "[1]"),
        ({"type": ["string", "integer"]}, "2", "2"),
        ({}, "2", "2"),
        ({"type": "integer"}, "2.5", "2.5"),
        ({"type": "integer"}, "true", "true"),
        ({"type": "number"}, "NaN", "NaN"),
        (LIST, "1, 2", "1, 2"),
        ({"$ref": "#/$defs/Loop"}, "2", "2"),
    ],
)
def test_a_value_is_changed_only_where_the_schema_leaves_one_reading(shape, given, read):
    bag = {"type": "object", "properties": {"nights": {"type": "integer"}}}
    schema = {"properties": {"x": shape}, "$defs": {"Bag": bag, "Loop": {"$ref": "#/$defs/Loop"}}}
    assert json.dumps(read_arguments(json.dumps({"x": given}), schema)) == json.dumps({"x": read})


def test_arguments_that_are_quoted_as_a_whole():
    assert read_arguments(json.dumps('{"x": 1}'), {}) == {"x": 1}


async def test_a_quoted_list_reaches_a_tool(bot):
    await bot.ana.say("The ferry leaves at nine")
    assert "ferry leaves" in await bot.ana.use("recall", event_types='["external_input"]', limit="5")
