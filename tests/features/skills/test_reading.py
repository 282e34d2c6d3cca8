from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core.feature import ToolUse
from bot.features.skills import allowed_tools
from bot.features.skills.library import Found
from bot.features.skills.skill import BrokenSkill, parse

CLEAN = "---\nname: trips\ndescription: Plan trips\nallowed-tools: Read, recall\n---\nOne\n\n---\n\nTwo\n"


def read(header):
    return parse(f"---\n{header}\n---\nBody", Path("SKILL.md"), "folder")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.replace("---\n", "--- \n", 2),
        CLEAN.replace("name: trips", "Name: Trips").replace("allowed-tools", "allowedTools"),
        CLEAN.replace(": ", "："),
        CLEAN.replace(": ", ":"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace("Read, recall", "[Read, 'recall']"),
        CLEAN.replace("Read, recall", "\n\t- Read\n\t- recall"),
        CLEAN.replace("Read, recall", "Read recall # no more"),
        CLEAN.replace("Plan trips", ">-\n  Plan\n  trips"),
        CLEAN.replace("Plan trips", '"Plan trips"\nmetadata:\n  name: other\n  a: {b: [c]}'),
        CLEAN.replace("Plan trips", 'Plan trips\n# a remark\nmetadata: {"x": {"emoji": "a: b"}}\nhint: [a] [b]'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    (file := tmp_path / "SKILL.md").write_bytes(text.encode())
    skill = Found(file, "trips").load()
    assert (skill.name, skill.description, skill.allowed_tools) == ("trips", "Plan trips", ("Read", "recall"))
    assert skill.body == "One\n\n---\n\nTwo"


@pytest.mark.parametrize("text", ["Plan: trains", "Track order #12", "[Beta]", "No", '"Hi" in French', "*Any* day"])
def test_a_description_is_what_was_written(text):
    skill = read(f"description: {text}\nmode: subagent")
    assert skill.description == text and skill.isolated


@pytest.mark.parametrize(
    ("header", "why"),
    [
        ("name: x", "no description"),
        ("description: a\nDescription: b", "twice"),
        ("description: a\nrun_as: sometimes", "inline, subagent"),
        ("description: a\nallowed_tools: {exec: no}", "list of tool names"),
        ("description: a\ndisable-model-invocation: maybe", "true"),
        ("description: a\nname: ../..", "no letters"),
        ("description: " + "a" * 40_000, "frontmatter has more"),
    ],
)
def test_what_is_beyond_repair_says_why(header, why):
    with pytest.raises(BrokenSkill, match=why):
        read(header)


@pytest.mark.parametrize("key", ["allowed-tool", "disallowed-tools", "Use when", "mode"])
def test_no_key_is_ignored_silently(key):
    assert read(f"description: a\n{key}: Read").warnings == (f"these keys are ignored: {key}.",)


def test_null_is_the_default():
    assert read("description: a\nname: null\nallowed_tools: ~\nrun_as: null") == read("description: a")


@given(st.lists(st.sampled_from([*"\n\n:-[]{}#'\"|>&*! \t", "name", "description: ", "mode", "allowed_tools", "../"])))
def test_any_frontmatter_loads_or_is_refused(pieces):
    try:
        skill = read("".join(pieces))
    except BrokenSkill:
        return
    assert skill.description and Path(skill.name).name == skill.name != ".."


@pytest.mark.parametrize(
    ("written", "tool", "arguments", "permitted"),
    [
        ("Bash(git log:*), Read", "exec", {"command": "git log -3"}, True),
        ("Bash(gh *) Bash(git *) Read", "exec", {"command": "git"}, True),
        ("Bash(git:*)", "exec", {"command": "gitk"}, False),
        ("Bash(git:*)", "exec", {"command": "git log; ls"}, False),
        ("Bash(git:*)", "exec", {"command": "git $(ls)"}, False),
        ("Bash(git:*)", "exec", {"command": "git log", "env": {"PAGER": "ls"}}, False),
        ("Bash(git:*)", "python_runner", {"command": "git"}, False),
        ("Bash(git:*", "exec", {"command": "ls"}, False),
        ("Bash", "exec", {"command": "ls | wc"}, True),
        ("Read(docs/*)", "read_file", {}, False),
        ("Read", "write_file", {}, False),
        ("TodoWrite", "recall", {}, False),
        ("WebFetch", "web_fetch", {}, True),
    ],
)
def test_other_programs_tool_names(written, tool, arguments, permitted):
    assert allowed_tools.permits(allowed_tools.split(written), ToolUse(tool, arguments)) is permitted
