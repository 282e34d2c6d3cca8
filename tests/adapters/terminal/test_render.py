import io
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from adapters.terminal import render
from adapters.terminal.render import Draft
from bot.kit.stream import ApprovalRequest

PIECES = ["word", " ", "\n", "\n\n", "\r\n", "```", "- ", "1. ", "# ", "| a |", "|---|", "**", "中文", "    "]
ESCAPES = [
    "\x1b[2J",
    "\x1b]52;c;AA\x07",
    "\x9b",
    "\r",
    "\x08",
    "&#27;",
    "&#13;",
    "&#x202e;",
    "[a](&#27;)",
    "![&#27;](b)",
]


def texts(pieces):
    return st.lists(st.sampled_from(pieces), max_size=25)


def shown(renderable):
    console = Console(file=io.StringIO(), width=80, color_system=None)
    console.print(renderable)
    return console.file.getvalue()


@settings(derandomize=True, deadline=None)
@given(texts(PIECES + ESCAPES).map("".join))
def test_no_text_reaches_the_terminal_as_a_control_character(text):
    for renderable in (render.markdown(text), render.line(text)):
        assert shown(renderable).replace("\n", "").isprintable()


@settings(derandomize=True, deadline=None)
@given(texts(PIECES))
def test_a_streamed_answer_is_printed_exactly_once(deltas):
    draft, answer = Draft(), "".join(deltas)
    printed = "".join(draft.add(delta) for delta in deltas) + draft.finish(answer)
    assert printed.split() == answer.split()


def test_a_block_is_printed_once_the_next_has_begun_and_code_is_never_cut():
    draft = Draft()
    assert draft.add("Intro\n\n```\none\n\n") == "Intro\n\n"
    assert draft.add("two\n\n") == ""
    assert draft.add("```\nDone\n") == "```\none\n\ntwo\n\n```\n"


def test_an_answer_that_differs_from_the_stream_is_printed_whole():
    draft = Draft()
    draft.add("First try\n\nmore\n")
    assert draft.finish("Something else") == "Something else"


def test_markdown_keeps_line_breaks_addresses_and_angle_brackets():
    lines = shown(render.markdown("**use** <name>\nsee [docs](https://example.org)")).splitlines()
    assert [line.rstrip() for line in lines] == ["use <name>", "see docs (https://example.org)"]


def test_an_approval_shows_all_of_a_long_call():
    request = ApprovalRequest("1", "exec", "true; " * 200 + "[red]last", "approve")
    assert "[red]last" in shown(render.approval(request, "en"))


def test_listing_the_command_loads_no_heavy_library():
    script = "import sys, adapters.terminal; print({'rich', 'prompt_toolkit', 'pydantic', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
