import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from bot.core.errors import ConfigError
from bot.core.feature import Feature
from bot.features.plugins.discovery import parse_manifest
from bot.testing import STRANGER, call, until

ORDER = {"dish": "soup; $(echo 汤) *", "serves": 4, "vegan": True}
AS_JSON = json.dumps(ORDER, ensure_ascii=False)
FLAGS = {"argMode": "args", "argSpec": {"style": "flag", "flags": {"serves": "-n"}}}
POSITIONAL = {"argMode": "args", "argSpec": {"style": "positional", "order": ["serves", "dish"]}}
FILE = {"type": "object", "properties": {"file_path": {"type": "string"}}}
WITH_CHILD = """
import pathlib, subprocess, sys, time
child = subprocess.Popen(["sleep", "100"], start_new_session=sys.platform == "linux")
pathlib.Path("child").write_text(str(child.pid))
print("started")
"""


async def child_in(workspace):
    return int(await until(lambda: (workspace / "child").exists() and (workspace / "child").read_text()))


def is_gone(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.parametrize(
    ("manifest", "arguments", "argv", "stdin"),
    [
        ({}, ORDER, [], AS_JSON),
        ({"argMode": "args"}, ORDER, [f"--args={AS_JSON}"], ""),
        (FLAGS, ORDER, ["--dish", ORDER["dish"], "-n", "4", "--vegan"], ""),
        (FLAGS, {"dish": "--help", "serves": None, "vegan": False}, ["--dish=--help"], ""),
        (POSITIONAL, ORDER, ["4", ORDER["dish"]], ""),
    ],
)
async def test_argument_styles(start, install, manifest, arguments, argv, stdin):
    install(**manifest)
    assert json.loads(await (await start()).ana.use("cook", **arguments)) == [argv, stdin]


async def test_bad_arguments_never_reach_the_script(start, install):
    install("print('ran')", **POSITIONAL)
    bot = await start()
    assert "cannot start with '-'" in await bot.ana.use("cook", dish="--output=x")
    assert "$.serves: 'four' is not of type 'integer'" in await bot.ana.use("cook", serves="four")
    assert "no argument named 'config'" in await bot.ana.use("cook", config="x")
    assert "no NUL" in await bot.ana.use("cook", dish="a\0b")


async def test_a_ref_outside_the_schema_is_not_fetched(start, install, tmp_path):
    (other := tmp_path / "other.json").write_text('{"type": "string"}')
    install(schema={"type": "object", "properties": {"dish": {"$ref": other.as_uri()}}})
    assert "which is not in it" in await (await start()).ana.use("cook", dish="soup")


async def test_a_native_script_and_its_failure(start, install):
    script = install("#!/bin/sh\necho out\necho fire >&2\nexit 37\n", file="run") / "run"
    script.chmod(0o755)
    bot = await start()
    assert (await bot.ana.use("cook")).endswith("cook failed with exit code 37.\nout\nfire")
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    assert "not CRLF" in await bot.ana.use("cook")


async def test_it_gets_the_workspace_and_only_the_named_variables(start, install, workspace, monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", "the-bot's-own")
    monkeypatch.setenv("OVEN_KEY", "the-oven's-key")
    install("import json, os\nprint(json.dumps([os.getcwd(), dict(os.environ)]))")
    bot = await start(plugins={"Cook": {"pass_env": "OVEN_KEY", "env": {"HEAT": 200}}})
    cwd, env = json.loads(await bot.ana.use("cook"))
    assert (Path(cwd), env["HEAT"], env["OVEN_KEY"]) == (workspace, "200", "[secret]")
    assert "BOT_TOKEN" not in env


@pytest.mark.parametrize(
    ("ending", "timeout", "told"),
    [("", 30, "started"), ("time.sleep(100)", 3, "time limit"), ("while True: print('x' * 999)", 30, "printing more")],
)
async def test_however_it_ends_its_children_end(start, install, workspace, ending, timeout, told):
    install(WITH_CHILD + ending, timeout=timeout)
    assert told in await (await start()).ana.use("cook")
    assert is_gone(await child_in(workspace))


async def test_stop_ends_the_script(start, install, workspace):
    install(WITH_CHILD + "time.sleep(100)")
    bot = await start()
    bot.model.script(call("cook"))
    await bot.ana.send("Cook")
    child = await child_in(workspace)
    await bot.ana.say("/stop")
    await until(lambda: is_gone(child))


async def test_file_path_is_a_private_copy_from_this_workspace(start, install, workspace, tmp_path):
    install("import json, sys\na = json.load(sys.stdin)\nprint(*a, open(a['file_path']).read())", schema=FILE)
    (workspace / "a.txt").write_text("mine")
    (outside := tmp_path / "outside.txt").write_text("private")
    (workspace / "link").symlink_to(outside)
    bot = await start()
    assert await bot.ana.use("cook", file_path="/workspace/a.txt", pages_dir=str(tmp_path)) == "file_path mine"
    assert "outside the workspace" in await bot.ana.use("cook", file_path=str(outside))
    assert "symbolic link" in await bot.ana.use("cook", file_path="link")
    assert "does not exist" in await bot.bo.use("cook", file_path="a.txt")
    assert not list((tmp_path / "data" / "plugin-files").iterdir())


async def test_guests_get_none_and_a_write_is_confirmed(start, install):
    install("print('cooked')", readOnly=False)
    bot = await start(access={"policy": "open"})
    await bot.person(STRANGER).say("Hello")
    assert not {"cook", "vision"} & set(bot.model.last.tools)
    bot.model.script(call("cook"), lambda seen: f"It said {seen.results[0]}")
    await bot.ana.send("Cook")
    await bot.ana.press((await until(lambda: [m for m in bot.ana.sent if m.buttons]))[0], "Approve")
    await bot.ana.expect("It said cooked")


async def test_broken_ones_are_reported_and_changes_need_no_restart(start, install, tmp_path):
    install(id_="typo", readonly=True)
    install(id_="clash", name="read_file")
    install(id_="odd", schema={"type": "object", "properties": {"a": {"type": "text"}}})
    install(id_="bare", file="notes.txt")
    bot = await start(plugins={"gone": {"timeout": 1}})
    status = await bot.owner.say("/status")
    for reason in ("Did you mean 'readOnly'", "already named", "$.properties.a.type", "no script", "plugin gone"):
        assert reason in status
    assert "The plugin bare did not load." in (status := await bot.ana.say("/status")) and "chmod" not in status
    install(id_="typo")
    (tmp_path / "data/plugins/.plugin_states.json").write_text('{"Vision": {"enabled": false}}')
    plugins = next(feature for feature in bot.host.features if feature.name == "plugins")
    await bot.clock.run_until(lambda: [tool.name for tool in plugins.tools] == ["typo"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_as_windows_saves_it(encoding):
    text = '{\r\n"name": "a", "author": "me", "description": "菜", "schema": {}, "argMode": "Args"\r\n}\r\n'
    manifest = parse_manifest(text.encode(encoding))
    assert (manifest.description, manifest.arg_mode) == ("菜", "args")


@pytest.mark.parametrize(
    ("more", "told"), [('"name": "b"', "repeated"), ('"argSpec": {"style": "flag"}', "argMode"), ("", "line 1")]
)
def test_an_unclear_manifest_is_refused(more, told):
    with pytest.raises(ConfigError, match=told):
        parse_manifest(f'{{"name": "a", "description": "b", "schema": {{}}, {more}}}'.encode())


async def test_a_resident_plugin_is_one_background_task(start, install, workspace):
    install(WITH_CHILD + "while not pathlib.Path('go').exists(): time.sleep(0.01)\nprint('baked')", lifetime="resident")
    bot = await start()
    first, second = json.loads(await bot.ana.use("cook")), json.loads(await bot.ana.use("cook"))
    assert (first["status"], first["task_id"]) == ("running", second["task_id"])
    child = await child_in(workspace)
    assert "cancelled" in await bot.ana.use("cancel_task", task_id=first["task_id"])
    assert is_gone(child)
    await bot.ana.use("cook")
    (workspace / "go").touch()
    await until(lambda: "baked" in bot.model.last.prompt)
    await bot.settled()
    assert "baked" in await bot.ana.use("relaunch_task", task_id=first["task_id"])


async def test_a_killed_bot_leaves_no_script_running(workspace):
    program = (
        "import sys; from bot.kit.processes import run_blocking; "
        "run_blocking([sys.executable, '-c', sys.argv[1]], seconds=None, cwd=sys.argv[2], env={}, kill='tree')"
    )
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, WITH_CHILD + "time.sleep(100)", workspace
    )
    child = await child_in(workspace)
    process.kill()
    await process.wait()
    await until(lambda: is_gone(child))


async def test_a_resident_plugin_is_reported_dead_after_a_restart(start, install, workspace):
    install(WITH_CHILD + "time.sleep(100)", lifetime="resident")
    bot = await start(tasks={"on_exit": "keep"})
    await bot.ana.use("cook")
    child = await child_in(workspace)
    await bot.restart()
    assert is_gone(child)
    await until(lambda: "the plugin ended with it" in bot.model.last.prompt)


async def test_a_broken_installed_feature_is_reported_and_the_rest_load(start, tmp_path, monkeypatch):
    (info := tmp_path / "pack-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: pack\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[cardloop.features]\na = absent_module:create\nb = pack:create\n")
    (tmp_path / "pack.py").write_text("from bot import Feature\ndef create(config): return Feature('packed')")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    bot = await start()
    assert "feature a did not load. ModuleNotFoundError" in await bot.owner.say("/status")
    assert bot.host.features[-1].name == "packed"

    async def fail(self, host):
        raise KeyError("shelf")

    monkeypatch.setattr(sys.modules["pack"], "create", lambda config: type("Bad", (Feature,), {"start": fail})("bad"))
    with pytest.raises(ConfigError, match=r"feature b failed to start.*KeyError: 'shelf'.*test_plugins.py.*uninstall"):
        await bot.restart()
