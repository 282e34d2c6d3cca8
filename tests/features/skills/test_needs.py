import shutil
import sys
from pathlib import Path

import pytest

from bot.features.skills import Skills
from bot.features.skills.needs import Needs
from bot.features.skills.skill import parse
from bot.features.tasks import Tasks


async def is_offered(bot, person, name):
    await bot.host.feature(Skills).rescan()
    await person.say("Hi")
    return f"- {name}:" in bot.model.last.messages[0]["content"]


def program(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("#!/bin/sh\n")
    file.chmod(0o755)


@pytest.mark.parametrize(
    ("metadata", "needs"),
    [
        ('{"clawdbot": {"requires": {"anyBins": ["a", "b"], "bins": ["c"]}}}', Needs(programs=(("c",), ("a", "b")))),
        ('\n  {\n    "openclaw":\n      { "os": ["darwin", "linux"], },\n  }', Needs(("darwin", "linux"))),
        ("""'{"openclaw": {"requires": {"env": ["KEY"]}}}'""", Needs(variables=("KEY",))),
        ("\n  os: macOS\n  requires:\n    bins: a, b", Needs(("darwin",), (("a",), ("b",)))),
        ("{x: {requires: {env: [{name: A}, {name: B, required: false}]}}}", Needs(variables=("A",))),
        ("{x: {always: true, os: [win32], requires: {bins: [a]}}}", Needs(("win32",))),
        ("{x: {os: [any], requires: {bins: [[]], env: null, anyBins: []}}, y: [1]}", Needs()),
        ("just words", Needs()),
    ],
)
def test_requirements_are_read_as_people_write_them(metadata, needs):
    for description in ("Fine", "Not: YAML"):
        assert parse(f"---\ndescription: {description}\nmetadata: {metadata}\n---\n", Path(), "x").needs == needs


@pytest.mark.skipif(sys.platform == "darwin", reason="the sample needs macOS")
async def test_a_skill_that_cannot_run_says_why_and_is_kept_from_the_model(start, tmp_path):
    shutil.copytree(Path(__file__).with_name("samples"), tmp_path / "data/skills")
    bot = await start()
    assert not await is_offered(bot, bot.ana, "needs-macos")
    said = [await bot.ana.say(f"/skill{rest}") for rest in ("s", "s find list", "s pin needs-macos", " needs-macos")]
    said.append(await bot.ana.use("run_skill", name="needs-macos"))
    said += [each.text for each in bot.host.feature(Skills).check(bot.host.config) if each.verdict == "warn"]
    assert len(said) == 6 and all(word in text for text in said for word in ("macOS", "listctl", "LIST_TOKEN"))


async def test_a_variable_counts_only_if_jobs_get_it(start, install, monkeypatch):
    monkeypatch.setenv("LIST_HOME", "lists")
    install("lists", "metadata: {requires: {env: [LIST_HOME], anyBins: [no-such-program, sh]}}")
    bot = await start()
    assert not await is_offered(bot, bot.ana, "lists")
    await bot.restart(tasks={"pass_env": ["LIST_HOME"]})
    assert await is_offered(bot, bot.ana, "lists")


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_a_program_on_the_bots_path_counts_only_outside_the_sandbox(
    start, install, tmp_path, monkeypatch, sandbox
):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    install("lists", "metadata: {requires: {bins: [listctl]}}")
    bot = await start(tasks={"sandbox": sandbox})
    assert not await is_offered(bot, bot.ana, "lists")
    program(tmp_path / "bin/listctl")
    assert await is_offered(bot, bot.ana, "lists") == bool(bot.host.feature(Tasks).sandbox.problem)


async def test_a_program_that_a_chat_installed_counts_for_that_chat(bot, install):
    install("lists", "metadata: {requires: {bins: [listctl]}}")
    await bot.ana.use("write_file", path="note", content="x")
    [note] = (bot.folder / "data/workspaces").rglob("note")
    program(note.parent / ".python/bin/listctl")
    assert await is_offered(bot, bot.ana, "lists") and not await is_offered(bot, bot.bo, "lists")
    assert "Body of lists." in await bot.ana.use("run_skill", name="lists")
