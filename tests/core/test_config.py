import json
import os

import pytest
from click.testing import CliRunner

from bot.cli import main
from bot.core.config_file import default_data_dir
from bot.core.errors import ConfigError
from bot.kit.secrets import redact
from bot.loading import load_config

CLEAN = """\
timezone: America/New_York
provider: deepseek
model: "4.1"
access:
  owners: ["telegram:1"]
  policy: allowlist
tasks: {sandbox: "off", dense_duration: 90}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        (file := tmp_path / "cardloop.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(file)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("allowlist", "AllowList").replace("deepseek", "DeepSeek"),
        CLEAN.replace("America/New_York", "america/new york"),
        CLEAN.replace('"off"', "off").replace("90", "1m 30S").replace('"4.1"', "4.1"),
        CLEAN.replace('["telegram:1"]', "Telegram:1"),
        CLEAN.replace('["telegram:1"]', "\n    - telegram: 1"),
        CLEAN + "agents:\nbudget:\n  # tokens_per_day: 5\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved).model_dump() == load(CLEAN).model_dump()


def test_json_is_read_and_paths_start_at_the_files_folder(load, tmp_path):
    config = load(json.dumps({"data_dir": "state", "agents": {"main": {"temperature": 0}}}, indent=2))
    assert (config.data_dir, config.entry_agent.temperature) == (tmp_path / "state", 0)
    assert load("").data_dir == tmp_path / "data"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("agents: {main: {max_tokenz: 1}}", "agents.main: unknown key 'max_tokenz'. Did you mean 'max_tokens'?"),
        ("Model: x", "Did you mean 'model'?"),
        ("access: {owners: [12345]}", "telegram:12345"),
        ("access: {policy: closed}", "'pairing', 'allowlist' or 'open'"),
        ("access: open", "access: expected `key: value` lines"),
        ("timezone: Shanghai", "such as Asia/Shanghai"),
        ("tasks: {dense_duration: soon}", "such as 2s"),
        ("providers: {mine: {api_endpoint: localhost:8000}}", "whole URL"),
        ("model: a\nmodel: b", "line 2: the key 'model' is repeated"),
        ("access:\n\towners: []", "line 2"),
        ("a: " + "[" * 5000, "nested more than 32 deep"),
        ("#" * (2 << 20), "larger than 1 MB"),
        ("model: 模型".encode("gbk"), "Save it as UTF-8"),
        ("web: {allow_networks: true}", "such as 192.168.1.0/24"),
        ("entry: boss", "'boss' is not among agents"),
        ("agents: {main: {tools: [{agent: ghost, description: Boo}]}}", "'ghost', which is not among agents"),
        ("agents: {main: {tools: [{agent: aide}]}, aide: {}}", "give the sub-agent 'aide' a description"),
        ("agents: {main: {tools: [{kind: tool, id: a}, {kind: tool, id: a}]}}", "lists 'a' twice"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_mistake_is_named_with_its_remedy(load, content, message):
    with pytest.raises(ConfigError) as caught:
        load(content)
    assert message in str(caught.value)


def test_a_key_pasted_where_its_variable_belongs_is_not_repeated(load):
    with pytest.raises(ConfigError, match="name of an environment variable") as caught:
        load("providers: {openai: {api_key_env: sk-live-abcdef123456}}")
    assert "abcdef" not in str(caught.value)


def test_without_a_file_a_token_turns_telegram_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config().adapters == {}
    (tmp_path / ".env").write_bytes(b"\xef\xbb\xbfTELEGRAM_BOT_TOKEN=1:a$b\r\n")
    config = load_config()
    assert (list(config.adapters), config.data_dir) == (["telegram"], default_data_dir())
    assert os.environ["TELEGRAM_BOT_TOKEN"] == "1:a$b"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Check the path given to --config"),
        ("", "no platform to serve"),
        ("model: m\nadapters: {irc: {}}", "no adapter of type 'irc'"),
        ("model: m\nadapters: {telegram: {tokn_env: X}}", "adapters.telegram: unknown key 'tokn_env'"),
        ("model: m\nadapters: {telegram: }", "TELEGRAM_BOT_TOKEN is not set"),
        ("model: m\nadapters: {telegram: }\ndata_dir: cardloop.yaml/data", "Set data_dir"),
    ],
)
def test_run_fails_with_cause_and_remedy(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr("bot.cli.serve.configure_logging", lambda level: None)
    if content is not None:
        (tmp_path / "cardloop.yaml").write_text(content)
    result = CliRunner().invoke(main, ["run", "--config", str(tmp_path / "cardloop.yaml")])
    assert isinstance(result.exception, SystemExit) and result.exit_code == 1
    assert message in result.output


@pytest.mark.parametrize("key", ["gsk_Zq81mPw04LxTn7Vb2Kd9", "f3a9c1d27b6e48059a1c7d3e5b2f8a60"])
def test_a_pasted_key_is_not_taken_for_a_name(load, key):
    with pytest.raises(ConfigError, match="name of an environment variable") as caught:
        load(f"providers: {{openai: {{api_key_env: {key}}}}}")
    assert key not in str(caught.value)
    assert load("providers: {openai: {api_key_env: my_second_openai_api_key_2}}")


def test_secrets_in_the_environment_are_masked_but_ordinary_words_are_not(load, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("OTHER_PASSWORD", "hunter2-hunter2")
    load("")
    assert redact("install postgres with hunter2-hunter2") == "install postgres with [secret]"
