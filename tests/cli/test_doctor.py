# ruff: noqa: ASYNC240
import os
import re
import shutil
import socket
import sqlite3
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from bot import Feature, tool
from bot.core.clock import Clock
from bot.core.config import Config
from bot.runtime.liveness import sole_runner
from bot.store.database import Database
from bot.testing import FakeClock, Reply
from tests.support.ilink import FakeILink
from tests.support.wecom import SECRET, FakeWeCom

DATABASE = Path("data/cardloop.db")


@pytest.fixture
def findings(cardloop):
    """The lines with that verdict."""

    async def findings(verdict="FAIL", **variables):
        status, said = await cardloop("doctor", **variables)
        assert status == ("\nFAIL" in f"\n{said}"), said
        return "\n".join(each for each in re.split(r"\n(?! )", said) if each.startswith(verdict))

    return findings


async def create_database():
    async with Database.open(Config(data_dir=DATABASE.parent), Clock()):
        pass


async def test_a_sound_set_up_passes_and_is_left_as_it_was(configure, findings, telegram):
    configure()
    telegram.say(7, "Waiting")
    passed = await findings("ok")
    assert all(text in passed for text in ("cardloop.yaml is valid", "@card_bot", "fake/m answers"))
    assert telegram.pending and not DATABASE.parent.exists() and not await findings()


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"access": {"owners": ["telegarm:7"]}}, "Begin it with one of telegram"),
        ({"adapters": {"telegram": {"token_env": "OTHER_TOKEN"}}}, "OTHER_TOKEN is not set. Put"),
        ({"adapters": {"telegram": {"proxi": "x"}}}, "adapters.telegram"),
        ({"adapters": {"telegran": {}}}, "telegram"),
        ({"adapters": {"wechat": {}}}, "Run: cardloop login wechat"),
        ({"fallback": [{"model": "x", "provider": "deepseek"}]}, "DEEPSEEK_API_KEY is not set. Put"),
        ({"provider": "deepsek"}, "Did you mean 'deepseek'?"),
        ({"gate": [{"tool": "exce", "level": "deny"}]}, "Did you mean 'exec'?"),
        ({"agents": {"main": {"tools": ["recal"]}}}, "Did you mean 'recall'?"),
        ({"agents": {"main": {"system_prompt": {"files": ["gone.md"]}}}}, "gone.md"),
        ({"mcp": {"time": {"command": "no-such-program"}}}, "Install it, or give its path"),
        ({"data_sources": {"s": {"url": "http://127.0.0.1:1", "token_env": "S_TOKEN"}}}, "S_TOKEN is not set. Put"),
        ({"data_dir": "cardloop.yaml/data"}, "Change its owner, or data_dir"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_mistake_in_the_configuration(configure, findings, change, remedy):
    configure(**change)
    assert remedy in await findings()


async def test_one_run_finds_every_fault(configure, findings, telegram, model):
    configure()
    for file in Path("data/skills/bad/SKILL.md"), Path("data/plugins/worse/agent/manifest.json"):
        file.parent.mkdir(parents=True)
        file.write_text("---\n{")
    DATABASE.write_text("not a database, " * 100)
    telegram.fail("getMe", 401)
    model.script(Reply("Insufficient Balance", status=402))
    failed = await findings()
    expected = ("SKILL.md", "The plugin worse", "cardloop restore", "@BotFather", "Top it up")
    assert [text for text in expected if text not in failed] == []


async def test_one_run_names_every_prompt_file_that_cannot_be_read(configure, findings):
    tools = [{"kind": "tool", "id": "exec", "description_file": "c.md"}, {"agent": "aide", "description_file": "d.md"}]
    main = {"system_prompt": {"files": ["a.md", "b.md"]}, "tools": tools, "meditation": {"prompt_file": "e.md"}}
    configure(prompt_dir="own", agents={"main": main, "aide": {"system_prompt": {"files": ["a.md", "f.md"]}}})
    Path("own").mkdir()
    Path("own/persona.md").write_bytes("你好".encode("gbk"))
    named = re.findall(r"(?m)^FAIL  prompts: .*?(\w+)\.md", await findings())
    assert sorted(named) == [*"abcdef", "persona"]


async def test_a_secret_that_two_features_miss_is_named_once(configure, findings):
    server = {"url": "http://127.0.0.1:1", "token_env": "S_TOKEN"}
    configure(mcp={"m": server}, data_sources={"s": server})
    assert (await findings()).count("S_TOKEN") == 1


async def test_a_faulty_installed_feature_is_named_and_the_checks_go_on(configure, findings, monkeypatch):
    @tool
    async def recall() -> str:
        """Has the name of a bundled tool."""

    class Faulty(Feature):
        def check(self, config):
            raise KeyError("shelf")

    entry = SimpleNamespace(name="faulty", load=lambda: lambda config: Faulty("faulty", tools=[recall]))
    monkeypatch.setattr("bot.loading.entry_points", lambda group: [entry])
    configure(provider="deepsek")
    failed = await findings()
    assert "faulty: Its check failed (KeyError: 'shelf')" in failed
    assert "recall and faulty each have a tool named 'recall'" in failed and "Did you mean 'deepseek'?" in failed


async def test_an_old_sqlite(configure, findings, monkeypatch):
    configure()
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    assert "needs 3.35 or later" in await findings()


async def test_a_newer_database(configure, findings):
    configure()
    await create_database()
    assert "intact" in await findings("ok")
    with closing(sqlite3.connect(DATABASE)) as db:
        db.execute("PRAGMA user_version = 9999")
    assert "Upgrade Cardloop" in await findings()


async def test_a_nearly_full_disk(configure, findings, monkeypatch):
    configure()
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "Free some space" in await findings()


async def test_open_secrets_and_missing_programs(configure, findings):
    configure(tasks={"sandbox": "required"})
    Path(".env").chmod(0o644)
    Path("bin").mkdir()
    warned = await findings("warn", PATH="bin")
    assert "chmod go=" in warned and "apt install tmux" in warned
    Path("bin/tmux").symlink_to(shutil.which("tmux"))
    assert "apt install bubblewrap" in await findings(PATH="bin")


async def test_another_programs_webhook(configure, findings, telegram):
    configure()
    telegram.webhook = {"url": "https://example.org/private-path"}
    assert "deleteWebhook" in (failed := await findings()) and "private-path" not in failed


async def test_an_expired_wechat_login(configure, findings):
    async with FakeILink(FakeClock()) as ilink:
        configure(adapters={"wechat": ilink.config})
        assert "WeChat accepts" in await findings("ok", WECHAT_BOT_TOKEN=ilink.token)
        ilink.expire(ilink.phone)
        assert "expired. Run: cardloop login wechat" in await findings(WECHAT_BOT_TOKEN=ilink.token)
    assert not ilink.cursors


async def test_a_running_bot_keeps_its_port_and_its_wecom_connection(configure, findings):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        async with FakeWeCom(FakeClock()) as wecom:
            configure(adapters={"wecom": wecom.config, "web": {"port": taken.getsockname()[1]}})
            with sole_runner(DATABASE.parent):
                assert not await findings(WECOM_SECRET=SECRET) and not wecom.commands
            assert "set adapters.web.port" in await findings(WECOM_SECRET=SECRET) and wecom.commands


@pytest.mark.skipif(not find_spec("xllamacpp"), reason="needs the `local` extra")
async def test_with_no_set_up_it_says_so_and_downloads_nothing(cardloop):
    status, said = await cardloop("doctor")
    assert status == 0 and "There is no file" in said and "will be downloaded" in said
    assert not Path(os.environ["XDG_CACHE_HOME"]).exists()
