"""A program, script or configuration written for a release keeps working."""

import ast
from pathlib import Path

import pytest
from pydantic import create_model

from tests.promises.surface import chat_commands, of_function, of_schema, surface

PINNED = Path(__file__).with_name("public_api.txt").read_text("utf-8").splitlines()


def test_nothing_has_changed_or_gone():
    assert sorted(set(PINNED) - set(surface())) == []


async def test_the_pin_sees_every_chat_command(bot):
    assert {f"/{each.name} {each.role.name}" for each in bot.host.commands} <= set(chat_commands())


@pytest.mark.parametrize(
    ("later", "keeps"),
    [
        ("def f(a: int, b: str = '', c: int = 0, *, d: int = 0) -> str", True),
        ("def f(a: int, c: int = 0, b: str = '') -> str", False),
        ("def f(a: int, b: str = '', *, d: int) -> str", False),
        ("def f(a: int, *, b: str = '') -> str", False),
        ("def f(a: int, b: str = 'x') -> str", False),
        ("def f(a: str, b: str = '') -> str", False),
        ("async def f(a: int, b: str = '') -> str", False),
    ],
)
def test_the_pin_tells_an_added_parameter_from_a_change(later, keeps):
    def facts(signature):
        return set(of_function("f", ast.parse(f"{signature}: ...").body[0]))

    assert (facts("def f(a: int, b: str = '') -> str") <= facts(later)) == keeps


@pytest.mark.parametrize(
    ("later", "keeps"),
    [
        ({"a": (int, 0), "b": (str, "")}, True),
        ({"a": (int | str, 0)}, True),
        ({"a": (int, 0), "b": (str, ...)}, False),
        ({"a": (int, 2)}, False),
        ({"a": (str, "")}, False),
        ({"renamed": (int, 0)}, False),
    ],
)
def test_the_pin_tells_an_added_key_from_a_change(later, keeps):
    def facts(fields):
        schema = create_model("Section", **fields).model_json_schema()
        return set(of_schema("yaml", schema, schema))

    assert (facts({"a": (int, 0)}) <= facts(later)) == keeps
