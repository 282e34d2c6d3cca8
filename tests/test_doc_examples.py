"""The examples in the manual, taken from its pages and run."""

import asyncio
import re
import sys
import tomllib
from configparser import ConfigParser
from pathlib import Path

import pytest
import yaml

from bot import Bot
from bot.testing import FakeModel, call, until

DOCS = Path(__file__).parent.parent / "docs"


def save_files(page, folder):
    """Each block of code whose paragraph names a file."""
    for name, code in re.findall(
        r"`([\w/]+\.(?:py|json))`[^`\n]*:\n\n```\w+\n(.*?)```", (DOCS / page).read_text(), re.S
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)


def first_block(page, language, beginning=""):
    return re.search(f"```{language}\n({beginning}.*?)```", (DOCS / page).read_text(), re.S)[1]


def configure(folder, model, **more):
    providers = {"fake": {"api_endpoint": model.url}}
    config = {"model": "stand-in", "provider": "fake", "providers": providers, "recall": {"embeddings": "off"}}
    (folder / "cardloop.yaml").write_text(yaml.safe_dump(config | more))


async def test_the_plugin(start, tmp_path, monkeypatch):
    save_files("skills.md", tmp_path)
    monkeypatch.setenv("WEATHER_KEY", "sunny")
    bot = await start(**yaml.safe_load(first_block("skills.md", "yaml", "plugins:")))
    await bot.ana.use("write_file", action="write", path="a.txt", content="Tea for two and tea for tea")
    assert await bot.ana.use("word_count", file_path="a.txt", top=2) == "tea 3\nfor 2"


async def test_the_program(tmp_path):
    save_files("extending.md", tmp_path)
    async with FakeModel() as model:
        configure(tmp_path, model)
        model.script(call("add_to_list", item="tea"), "Done.")
        program = await asyncio.create_subprocess_exec(
            sys.executable, "app.py", cwd=tmp_path, stdout=asyncio.subprocess.PIPE
        )
        assert (await program.communicate())[0] == b"Done.\ntea\n"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    save_files("extending.md", tmp_path)
    groups = tomllib.loads(first_block("extending.md", "toml"))["project"]["entry-points"]
    (info := tmp_path / "example-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: example\nVersion: 1\n")
    with (info / "entry_points.txt").open("w") as file:
        (entries := ConfigParser()).read_dict(groups)
        entries.write(file)
    monkeypatch.syspath_prepend(tmp_path)


async def test_the_feature_with_settings_a_table_and_a_schedule(installed, start):
    bot = await start(features=yaml.safe_load(first_block("extending.md", "yaml"))["features"])
    await bot.ana.say("/watered fern")
    bot.clock.advance(86_400)
    assert await bot.ana.say("/watered fern") == "Waterings so far: 2"
    await bot.restart()
    bot.clock.advance(2 * 86_400)
    await bot.ana.expect("The fern is thirsty.")
    await bot.ana.say("/watered ivy")
    await bot.ana.say("/forget all confirm")
    assert bot.ana.replies.count("The fern is thirsty.") == 1
    assert not bot.sql("SELECT 1 FROM plants UNION SELECT 1 FROM jobs")


async def test_the_feature_and_the_adapter_as_an_installed_package(installed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (chats := tmp_path / "chats").mkdir()
    (chats / "ana.txt").write_text("Tea and milk, please")
    async with FakeModel() as model:
        configure(tmp_path, model, **yaml.safe_load(first_block("extending.md", "yaml")))
        model.script(call("add_to_list", item="tea"), call("add_to_list", item="milk"), lambda seen: seen.results[0])
        async with Bot.from_config("cardloop.yaml"):
            await until(lambda: (chats / "ana.log").exists() and "The list is full." in (chats / "ana.log").read_text())
    assert not (chats / "ana.txt").exists()
