"""examples/standup works as an outsider's package would: installed beside the built wheel, far from the checkout."""

import ast
import json
import os
import shutil
import subprocess
import sysconfig
import venv
import zipfile
from importlib.metadata import distributions
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parent.parent.resolve()
EXAMPLE = ROOT / "examples" / "standup"
WHERE_FROM = """
import json, sys, adapters, bot, cardloop_standup
print(json.dumps([[each.__file__ for each in (adapters, bot, cardloop_standup)], sys.path]))
"""


def link_third_parties(packages):
    """Stand in for a registry: link what this environment has installed, except Cardloop and any `.pth` file."""
    for each in distributions(path=[sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]):
        if not each.name.startswith("cardloop"):
            for top in {file.parts[0] for file in each.files or ()} - {"..", "__pycache__"}:
                if not top.endswith(".pth") and not (packages / top).is_symlink():
                    (packages / top).symlink_to(each.locate_file(top))


def install(project, packages, scratch):
    """Build its wheel and unpack it, which is all that installing a pure wheel does, scripts apart."""
    [wheel] = WheelBuilder(str(project)).build(directory=str(scratch), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(packages)


def test_the_example_passes_its_tests_beside_the_wheel(tmp_path):
    venv.create(environment := tmp_path / "environment", symlinks=True)
    [packages] = environment.glob("lib/python*/site-packages")
    for project in ROOT, EXAMPLE:
        install(project, packages, tmp_path / "wheels")
    link_third_parties(packages)
    shutil.copytree(EXAMPLE / "tests", (outside := tmp_path / "outside") / "tests")
    shutil.copy(EXAMPLE / "pyproject.toml", outside)

    def python(*arguments):
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST"))}
        variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # an outsider has none of this project's other plugins
        command = [environment / "bin" / "python", *arguments]
        done = subprocess.run(command, cwd=outside, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    modules, search_path = json.loads(python("-c", WHERE_FROM))
    assert all(Path(module).resolve().is_relative_to(packages.resolve()) for module in modules)
    assert not {ROOT, EXAMPLE / "src"} & {(outside / entry).resolve() for entry in search_path}

    assert "StandupConfig" in python("-c", "from bot.cli import main; main()", "schema")
    summary = python("-m", "pytest", "-p", "pytest_asyncio.plugin", "-q", "--basetemp", tmp_path / "runs")
    assert " passed" in summary and "skipped" not in summary


def test_the_example_imports_only_the_public_interface():
    imported = set()
    for file in (EXAMPLE / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                imported.add(node.module)
            elif isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
    ours = {name for name in imported if name.partition(".")[0] in ("bot", "adapters")}
    assert {name for name in ours if not name.startswith("bot.kit.")} == {"bot"}
