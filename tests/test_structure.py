"""Each feature is whole in its own folder. `lint-imports` holds the imports; this holds the rest."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import bot
from bot.bundled import BUNDLED
from tests.contracts import package_of

ROOT = Path(bot.__file__).parent
FEATURES = {package_of(name.partition(":")[0]): resolve_name(name) for name in BUNDLED if ".features." in name}
FOLDERS = [package.rpartition(".")[2] for package in FEATURES]
CHAT = """
import asyncio, pathlib, sys
from bot.cli import main
from bot.testing import FakeClock, FakeModel, Scenario

async def chat():
    async with FakeModel() as model:
        bot = await Scenario(pathlib.Path.cwd(), model, FakeClock(), {"adapters": {"test": {}}}, ()).start()
        model.script("Hello, Ana.")
        print(await bot.ana.say("My PIN is 48151623"), await bot.owner.say("/status"), await bot.ana.say("/export"))
        [(key,)] = bot.sql("SELECT min(key) FROM events")
        print(await bot.ana.say(f"/forget {key:x}"))
        print("features:", *(feature.name for feature in bot.host.features), "end")
        await bot.stop()
        assert b"48151623" not in bot.database.read_bytes()

asyncio.run(chat())
main(["--help"])
"""


def with_dependents(folder):
    """The folder, and those of the features that require its feature, at any remove."""
    required = FEATURES[f"bot.features.{folder}"]
    needing = [package.rpartition(".")[2] for package, feature in FEATURES.items() if required in feature.requires]
    return {folder}.union(*map(with_dependents, needing))


@pytest.mark.parametrize("gone", [*(sorted(with_dependents(folder)) for folder in FOLDERS), FOLDERS], ids="+".join)
def test_the_bot_starts_and_chats_without_a_features_folder(tmp_path, gone):
    shutil.copytree(ROOT, copy := tmp_path / "source" / "bot")
    listed = (copy / "bundled.py").read_text()
    for folder in gone:
        shutil.rmtree(copy / "features" / folder)
        listed, count = re.subn(rf'.*"bot\.features\.{folder}:.*\n', "", listed)
        assert count == 1
    (copy / "bundled.py").write_text(listed)
    environment = os.environ | {"PYTHONPATH": str(copy.parent)}
    ran = subprocess.run([sys.executable, "-c", CHAT], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "") and "Hello, Ana." in ran.stdout and "⚠️ The feature" not in ran.stdout
    loaded = re.search("features: (.*) end", ran.stdout)[1].split()
    assert len(loaded) == len(BUNDLED) - len(gone)


def test_every_folder_is_registered():
    assert sorted(FOLDERS) == sorted(each.name for each in (ROOT / "features").glob("[a-z]*") if any(each.glob("*.py")))


def texts_in(*folders):
    """The string literals and SQL files under these folders, without docstrings."""
    for file in (file for folder in folders for file in (ROOT / folder).rglob("*")):
        if file.suffix == ".sql":
            yield file, file.read_text()
        elif file.suffix == ".py":
            nodes = list(ast.walk(ast.parse(file.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            strings = (node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
            yield from ((file, node.value) for node in strings if node not in docstrings)


def tables(pattern, *folders):
    return {(name, file.name) for file, text in texts_in(*folders) for name in re.findall(pattern, text)}


def created_in(*folders):
    return {name for name, _ in tables(r"CREATE (?:VIRTUAL )?TABLE (?:IF NOT EXISTS )?(\w+)", *folders)}


def named_in(*folders, by="FROM|JOIN|INTO|UPDATE"):
    """The tables that their SQL names. An upgrade may read the released format, whoever owns its tables now."""
    return {name for name, file in tables(rf"\b(?:{by}) (\w+)", *folders) if not file.startswith("old_")}


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_features_sql_uses_only_its_own_tables_and_reads_events(folder):
    others = created_in(".") - created_in(own := f"features/{folder}")
    assert named_in(own) & others <= {"events"}
    assert not named_in(own, by="DELETE FROM|INTO|UPDATE") & others


def test_the_kernel_and_the_privileged_features_use_no_table_of_the_others():
    assert "reminders" in created_in("features") and "outbox" in named_in("store")
    assert not named_in("agent", "core", "kit", "runtime", "store", "builtin") & created_in("features")


def test_every_public_name_can_be_imported_and_is_in_the_manual():
    listed = set(
        re.findall(r"`(\w+)`", (ROOT.parent / "docs" / "extending.md").read_text().partition("## The whole")[2])
    )
    helpers = {file.stem for file in (ROOT / "kit").glob("[a-z]*.py")} - {"process_reaper"}  # `processes` runs that one
    assert [name for name in bot.__all__ if not hasattr(bot, name)] == []
    assert {*bot.__all__, *helpers} - listed == set()
