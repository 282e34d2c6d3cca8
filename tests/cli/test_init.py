# ruff: noqa: ASYNC240
import os
from pathlib import Path

import pytest
import yaml
from dotenv import dotenv_values

from bot.testing import FakeClock, Reply
from tests.support.wecom import BOT_ID, SECRET, FakeWeCom

KEY, WRONG_TOKEN = "sk-0123$456 #'789", f"1:{'B' * 35}"
CONFIG, ENV = Path("cardloop.yaml"), Path(".env")


def written():
    return yaml.safe_load(CONFIG.read_text()), dotenv_values(ENV, interpolate=False)


@pytest.fixture
def init(cardloop, telegram, model):
    """With every answer given as an option."""

    def init(*more, typed=None, token=telegram.token):
        platform = ("--platform", "Telegram", "--set", f"api_base={telegram.url}")
        provider = ("--provider", "deepseek", "--api-endpoint", model.url, "--model", "m")
        return cardloop(
            "init", *platform, *provider, *more, typed=typed, TELEGRAM_BOT_TOKEN=token, DEEPSEEK_API_KEY=KEY
        )

    return init


async def test_it_tries_both_and_writes_a_set_up_that_doctor_passes(init, cardloop, telegram, model):
    status, said = await init("--owner", "telegram:7")
    config, secrets = written()
    assert status == 0 and "@card_bot" in said and said.endswith("Next: cardloop run\n")
    assert len(model.requests) == 1 and not telegram.called("getUpdates")
    assert secrets == {"TELEGRAM_BOT_TOKEN": telegram.token, "DEEPSEEK_API_KEY": KEY}
    assert ENV.stat().st_mode & 0o777 == 0o600 and config["access"]["owners"] == ["telegram:7"]
    assert not [secret for secret in secrets.values() if secret in said + CONFIG.read_text()]
    assert (await cardloop("doctor"))[0] == 0


async def test_a_wrong_answer_is_asked_for_again_and_the_right_ones_are_kept(cardloop, telegram, model):
    model.script(Reply("Bad key", status=401))
    platform = ["", WRONG_TOKEN, "y", "", f" {telegram.token} "]
    provider = ["mine", model.url, "sk-mistyped-1", "m", "y", "", "", KEY, ""]
    status, said = await cardloop("init", "--set", f"api_base={telegram.url}", typed=platform + provider)
    config, secrets = written()
    assert status == 0 and "rejected the token" in said and "rejected the key" in said
    assert secrets == {"TELEGRAM_BOT_TOKEN": telegram.token, "MODEL_API_KEY": KEY}
    assert config["providers"] == {"mine": {"api_endpoint": model.url, "api_key_env": "MODEL_API_KEY"}}
    assert not [secret for secret in (WRONG_TOKEN, *secrets.values()) if secret in said]


async def test_an_exported_token_that_would_win_is_pointed_out(init, telegram):
    _, said = await init(token=WRONG_TOKEN, typed=["y", "", telegram.token])
    assert "unset TELEGRAM_BOT_TOKEN" in said and "unset DEEPSEEK_API_KEY" not in said


@pytest.mark.parametrize(
    ("options", "token", "complaint"),
    [
        ((), WRONG_TOKEN, "rejected the token"),
        ((), "", "TELEGRAM_BOT_TOKEN is not set"),
        (("--owner", "7"), None, "--owner has a mistake"),
        (("--platform", "irc"), None, "Choose one of matrix, telegram"),
        (("--platform", "terminal"), None, "Leave out --set"),
        (("--set", "proxi=http://127.0.0.1:1"), None, "proxy"),
        (("--set", "proxy"), None, "KEY=VALUE"),
        (("--api-endpoint", "localhost"), None, "api_endpoint"),
    ],
)
async def test_a_mistake_is_named_and_nothing_is_written(init, telegram, options, token, complaint):
    status, said = await init(*options, token=telegram.token if token is None else token)
    assert status and complaint in said and not list(Path().iterdir())


async def test_a_failing_model_stops_it_unless_it_is_told_not_to_check(init, model):
    model.default = Reply(status=503)
    status, said = await init()
    assert status == 1 and "--no-check" in said and not CONFIG.exists()
    assert (await init("--no-check"))[0] == 0 and len(model.requests) == 1


async def test_a_mistyped_provider_gets_a_guess(cardloop):
    status, said = await cardloop("init", "--platform", "terminal", "--provider", "deepsek")
    assert status == 1 and "Did you mean deepseek?" in said


async def test_a_mistyped_provider_can_be_corrected_at_once(cardloop, model):
    typed = ["deepsek", "", "", KEY, ""]
    status, said = await cardloop("init", "--platform", "terminal", typed=typed, DEEPSEEK_BASE_URL=model.url)
    assert status == 0 and "Answer again?" not in said and written()[0]["provider"] == "deepseek"


async def test_a_rejected_secret_is_not_kept_when_another_provider_is_chosen(cardloop, model):
    model.script(Reply("Bad key", status=401))
    typed = ["deepseek", "sk-mistyped-1", "", "y", "vllm", "", "m"]
    status, _ = await cardloop("init", "--platform", "terminal", "--api-endpoint", model.url, typed=typed)
    assert status == 0 and written()[1] == {}


async def test_a_window_that_is_too_small_is_pointed_out_by_init_and_by_doctor(cardloop, model):
    options = ("--platform", "terminal", "--provider", "ollama", "--api-endpoint", model.url, "--model", "m")
    for command in ("init", *options), ("doctor",):
        status, said = await cardloop(*command)
        assert status == 0 and "only 4,096 tokens" in said and "OLLAMA_CONTEXT_LENGTH" in said
    CONFIG.write_text(CONFIG.read_text().replace("    api_endpoint", "    context_window: 32768\n    api_endpoint"))
    assert "OLLAMA_CONTEXT_LENGTH" not in (await cardloop("doctor"))[1]


@pytest.mark.parametrize(("file", "text"), [(CONFIG, "# mine\n"), (ENV, "TELEGRAM_BOT_TOKEN=older\n")])
async def test_nothing_is_replaced_without_a_yes(init, file, text):
    file.write_text(text)
    assert "--force" in (await init())[1]
    assert (await init(typed=["n"]))[0] == 1
    assert [(each.name, each.read_text()) for each in Path().iterdir()] == [(file.name, text)]
    assert (await init("--force"))[0] == 0 and text not in file.read_text()


@pytest.mark.parametrize("first", ["OTHER=kept", "DEEPSEEK_API_KEY="])
async def test_an_env_file_from_windows_keeps_its_other_lines(init, telegram, first):
    ENV.write_bytes(f"\ufeff{first}\r\nLAST=好".encode())
    assert (await init())[0] == 0
    expected = dict([first.split("=")]) | {"LAST": "好", "DEEPSEEK_API_KEY": KEY, "TELEGRAM_BOT_TOKEN": telegram.token}
    assert dotenv_values(ENV, encoding="utf-8-sig", interpolate=False) == expected
    assert ENV.stat().st_mode & 0o777 == 0o600


async def test_a_bot_that_ran_without_a_file_keeps_its_data(init):
    (earlier := Path(os.environ["XDG_DATA_HOME"], "cardloop")).mkdir(parents=True)
    (earlier / "cardloop.db").touch()
    await init()
    assert written()[0]["data_dir"] == str(earlier)


async def test_wechat_is_sent_on_to_its_login(cardloop, model):
    options = ("--provider", "ollama", "--api-endpoint", model.url, "--model", "m", "--config", "my bot/a.yaml")
    _, said = await cardloop("init", "--platform", "wechat", *options)
    option = f"--config '{Path.cwd()}/my bot/a.yaml'"
    assert said.endswith(f"Next: cardloop login wechat {option}, then cardloop run {option}\n")


async def test_wecom_asks_for_its_id_and_tries_its_secret(cardloop, model):
    async with FakeWeCom(FakeClock()) as wecom:
        options = ("--set", f"url={wecom.config['url']}", "--provider", "ollama", "--api-endpoint", model.url)
        status, said = await cardloop("init", *options, typed=["wecom", BOT_ID, "not-it-1", "y", "", "", SECRET, "m"])
    config, secrets = written()
    assert status == 0 and said.count("Trying wecom") == 2
    assert config["adapters"]["wecom"]["bot_id"] == BOT_ID and secrets == {"WECOM_SECRET": SECRET}


async def test_the_next_step_names_the_file_only_if_it_would_not_be_found(init):
    usual = Path(os.environ["XDG_CONFIG_HOME"], "cardloop", "cardloop.yaml")
    assert (await init("--config", usual))[1].endswith("Next: cardloop run\n")
    CONFIG.touch()
    assert (await init("--config", usual, "--force"))[1].endswith(f"Next: cardloop run --config {usual}\n")


async def test_the_start_script_is_the_next_step_and_is_left_to_install_the_embedded_model(cardloop, monkeypatch):
    monkeypatch.setattr("bot.llm.embedded.server.find_spec", lambda name: None)
    options = ("init", "--platform", "terminal", "--provider", "embedded")
    assert "needs the `local` extra" in (await cardloop(*options))[1]
    status, said = await cardloop(*options, CARDLOOP_LAUNCHER="./scripts/start")
    assert status == 0 and said.endswith("Next: ./scripts/start chat\n")


async def test_the_next_step_can_be_typed_when_cardloop_is_not_on_the_path(init, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["/my clone/.venv/bin/cardloop"])
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (await init())[1].endswith("Next: '/my clone/.venv/bin/cardloop' run\n")
