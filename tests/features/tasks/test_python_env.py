"""One Python environment for each workspace. Packages come from an index that the test builds and serves."""

import ensurepip
import json
import zipfile
from pathlib import Path

import pytest

from bot.features.tasks import python_env
from bot.features.tasks.offline import ADVICE
from bot.features.tasks.sandbox import Sandbox
from bot.testing import call, until
from tests.features.tasks.shell import ALWAYS, PUBLIC, decided, questions, run, workspace

pytestmark = pytest.mark.usefixtures("needs_sandbox")

FRAMES = """import csv, tinyplot
def plot(source, target):
    open(target, "w").write(tinyplot.bars([int(row["sold"]) for row in csv.DictReader(open(source))]))
"""
PLOT = """def bars(heights):
    return "<svg>" + "".join(f'<rect height="{height}"/>' for height in heights) + "</svg>"
def main():
    print("plotted")
"""


def publish(site, name, source, *, requires="", script=""):
    (folder := site / name).mkdir()
    info, wheel = f"{name}-2.0.dist-info", f"{name}-2.0-py3-none-any.whl"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 2.0\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{script}",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{wheel}">{wheel}</a>')


@pytest.fixture
async def start(start, serve, tmp_path, monkeypatch):
    """Starts a bot whose jobs use the test's index."""
    url, _ = await serve(PUBLIC)
    publish(tmp_path / "site", "tinyframes", FRAMES, requires="Requires-Dist: tinyplot\n")
    publish(tmp_path / "site", "tinyplot", PLOT, script="tinyplot = tinyplot:main\n")
    monkeypatch.setenv("PIP_INDEX_URL", url)
    return lambda **tasks: start(tasks={"pass_env": "PIP_INDEX_URL", **tasks}, web={"allow_networks": PUBLIC})


def system_installers():
    libraries = [library for top in ("/usr", "/usr/local") for library in Path(top).glob("lib*/python3*")]
    return [path for library in libraries for name in ("ensurepip", "*-packages/pip") for path in library.glob(name)]


async def install(bot, command="pip install tinyplot"):
    result = await decided(bot.owner, "Approve", run(bot.ana, command, network=True))
    assert result["status"] == "completed", result
    return result


async def test_install_a_package_plot_a_csv_and_send_the_chart(start):
    bot = await start()
    await bot.ana.use("write_file", path="sales.csv", content="month,sold\nMay,3\nJune,7\n")

    def asks_for_the_network(request):
        assert json.loads(request.results[0])["error"] == ADVICE
        return call("exec", command="pip install tinyframes", network=True)

    bot.model.script(
        call("exec", command="pip install tinyframes"),
        asks_for_the_network,
        call("python_runner", code="import tinyframes; tinyframes.plot('sales.csv', 'chart.svg')"),
        call("send_file", path="chart.svg"),
        "Here it is.",
    )
    await bot.ana.send("Install tinyframes, plot sales.csv and send me the chart")
    [question] = await until(lambda: questions(bot.owner))
    await bot.owner.press(question, ALWAYS)
    await bot.ana.expect("Here it is.")
    [chart] = [message.file for message in bot.ana.sent if message.file]
    assert (chart.name, chart.data) == ("chart.svg", b'<svg><rect height="3"/><rect height="7"/></svg>')
    assert len(questions(bot.owner)) == 1


async def test_every_way_of_running_python_shares_it_and_no_other_chat_does(start):
    bot = await start()
    await decided(bot.owner, "Approve", bot.ana.use("python_runner", action="pip", code="tinyplot"))
    await bot.settled()
    await bot.crash()
    uses = "python3 -c 'import tinyplot' && python -c 'import tinyplot' && pip3 -q show tinyplot && tinyplot"
    assert (await run(bot.ana, uses))["output"] == "plotted\n"
    assert "No module named" in (await run(bot.bo, uses))["output"]
    await run(bot.ana, "python3 -m pip uninstall -y tinyplot")
    assert "No module named" in await bot.ana.use("python_runner", code="import tinyplot")


async def test_it_is_made_when_first_used_even_by_several_at_once_and_is_mended(start):
    bot = await start()
    assert (await run(bot.ana, "ls -A"))["output"] == ""
    prefix = "python3 -c 'import os, sys; os.write(1, sys.prefix.encode())'"
    assert (await run(bot.ana, f"{prefix} & {prefix} & {prefix}; wait"))["output"] == "/workspace/.python" * 3
    for damage in "rm .python/bin/python3", "ln -sf /gone .python/bin/python3", "rm .python/{made-for,pyvenv.cfg}":
        assert (await run(bot.ana, f"{damage}; {prefix}"))["output"] == "/workspace/.python"
    output = (await run(bot.ana, "rm -r .python; touch .python; python3 -c 'print(6 * 7)'"))["output"]
    assert "cannot be made" in output and output.endswith("42\n")


async def test_a_projects_own_environment_is_left_alone(start):
    bot = await start()
    own = "python3 -m venv --without-pip own && . own/bin/activate && python -c 'import sys; print(sys.prefix)'"
    assert (await run(bot.ana, own))["output"] == "/workspace/own\n"


async def test_it_stays_out_of_grep_export_and_records_and_goes_with_forget_all(start):
    bot = await start()
    await install(bot)
    assert [path.name for path in workspace(bot).iterdir()] == [".python"]
    assert "No matches" in await bot.ana.use("grep", pattern="def bars")
    assert "tinyplot.py" in await bot.ana.use("grep", pattern="def bars", path=".python")
    assert "only pip writes there" in await bot.ana.use("write_file", path=".python/note", content="mine")
    assert not [name for name in await bot.ana.export() if ".python" in name]
    assert bot.sql("SELECT count(*) FROM files") == [(0,)]
    assert "Erased" in await bot.ana.say("/forget all confirm")
    assert not workspace(bot).exists()


async def test_it_counts_towards_the_quota(start):
    bot = await start()
    await bot.restart(agents={"main": {"workspace": {"quota_mb": 1}}})
    await run(bot.ana, "python3 -c pass; head -c 1040000 /dev/zero > .python/big")
    assert "quota" in await bot.ana.use("write_file", path="note", content="mine")


async def test_packages_from_before_environments_import_until_a_newer_one_is_installed(start):
    bot = await start()
    await run(bot.ana, "mkdir .python-packages; echo 'def main(): print(\"old\")' > .python-packages/tinyplot.py")
    use = "cd /tmp; python3 -c 'import tinyplot; tinyplot.main()'"
    assert (await run(bot.ana, use))["output"] == "old\n"
    await install(bot)
    assert (await run(bot.ana, use))["output"] == "plotted\n"


@pytest.mark.parametrize("bot_has_pip", [True, False])
async def test_the_systems_python_needs_neither_pip_nor_ensurepip(start, monkeypatch, request, bot_has_pip):
    if not bot_has_pip:
        if not any(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")):
            pytest.skip("this Python has no wheel of pip")
        find_spec = python_env.find_spec
        monkeypatch.setattr(python_env, "find_spec", lambda name: None if name == "pip" else find_spec(name))
    python_env.spare_pip.cache_clear()
    request.addfinalizer(python_env.spare_pip.cache_clear)
    monkeypatch.setattr(Sandbox, "private_paths", lambda self: system_installers())
    bot = await start()
    assert (await run(bot.ana, "$SYSTEM_PYTHON -m pip --version || $SYSTEM_PYTHON -m ensurepip -h"))["exit_code"]
    assert (await install(bot, "pip install -q tinyplot && tinyplot"))["output"] == "plotted\n"


async def test_without_a_sandbox_it_is_used_on_the_host(start):
    bot = await start(sandbox="off")
    assert (await install(bot, "pip install -q tinyplot && tinyplot"))["output"].endswith("plotted\n")
    assert list(workspace(bot).glob(".python/lib/*/site-packages/tinyplot.py"))


async def test_an_approved_command_on_the_host_runs_nothing_that_the_sandbox_installed(start):
    bot = await start()
    await install(bot)
    result = await decided(bot.owner, "Approve", run(bot.ana, "tinyplot || python3 -m tinyplot", on_host=True))
    assert result["status"] == "failed"
