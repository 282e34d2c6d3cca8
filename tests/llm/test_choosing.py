import asyncio

import pytest
from click.testing import CliRunner
from dotenv import dotenv_values

from bot.cli import main
from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.model import ModelChoice, ModelError
from bot.features.media.voice import RemoteTranscriber
from bot.features.recall.embedders import RemoteEmbedder
from bot.llm import Models
from bot.llm.catalog import Catalog, Service
from tests.llm.sdk import claude_says
from tests.llm.wire import HELLO, KEY, page, says


def configured(**settings):
    return Models(Config.model_validate(settings), Clock())


def test_the_default_model(monkeypatch):
    assert configured().default.provider == "embedded"
    assert configured().resolve("gpt", None) == ModelChoice("openai", "gpt")
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    assert configured().default == ModelChoice("deepseek", "deepseek-flash")
    assert configured(model="gpt").default == ModelChoice("openai", "gpt")
    assert configured(provider="Qwen", model="a", agents={"main": {"model": "b"}}).default == ModelChoice("qwen", "b")


def test_listing_and_inheriting():
    models = configured(provider="qwen", model="a", models=["b", "a"], fallback={"provider": "ollama", "model": "b"})
    assert list(models.listed) == ["a", "qwen/b", "ollama/b"]
    assert models.resolve(None, None) == models.default
    assert models.resolve("c", None) == ModelChoice("qwen", "c")
    assert models.resolve(None, "deepseek") == ModelChoice("deepseek", "deepseek-flash")


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"provider": "deepsek"}, "Did you mean 'deepseek'"),
        ({"provider": "ollama"}, "Set model"),
        ({"provider": "x", "providers": {"x": {"type": "soap"}}}, "providers.x.type"),
        ({"model": "m", "providers": {"openai": {"api_endpoint": "ftp://127.0.0.1"}}}, "https://"),
        ({"model": "m"}, "OPENAI_API_KEY is not set"),
        ({"provider": "ollama", "model": "m", "fallback": {"provider": "zhipu", "model": "g"}}, "ZHIPU_API_KEY"),
        ({"provider": "vllm", "model": "m", "providers": {"vllm": {"proxy": "ftp://127.0.0.1"}}}, "vllm.proxy"),
        ({"provider": "vllm", "model": "m", "providers": {"vllm": {"api_key_env": "PASTED"}}}, "Copy the key again"),
    ],
)
async def test_a_bad_set_up_names_its_remedy(monkeypatch, settings, remedy):
    monkeypatch.setenv("PASTED", "“sk-123”")
    with pytest.raises(ConfigError, match=remedy):
        await configured(**settings).start()


async def test_a_presets_key_goes_only_to_the_provider_of_that_name(wire, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    wire.script(says("Hi"))
    pasted = {"api_endpoint": f"{wire.url}/v1/chat/completions?version=1", "type": "openai"}
    models = connect(providers={"gateway": pasted, "openai": pasted})
    for provider in ("gateway", "openai"):
        await models.complete(ModelChoice(provider, "m"), HELLO)
    assert [request.headers.get("Authorization") for request in wire.requests] == [None, f"Bearer {KEY}"]
    assert wire.requests[0].path_qs == "/v1/chat/completions?version=1"


async def test_a_missing_key_of_an_unlisted_model_is_the_operators_to_fix(wire, connect):
    models = connect(providers={"other": {"api_endpoint": wire.url, "api_key_env": "UNSET_KEY"}})
    with pytest.raises(ModelError, match="UNSET_KEY") as caught:
        await models.complete(models.resolve("m", "other"), HELLO)
    assert caught.value.needs_operator


def test_the_environments_proxy_spares_loopback_and_exempt_hosts(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", ".inside.test")
    assert Service("p", "https://models.test/v1").route() == "http://127.0.0.1:3128"
    for host in ("models.inside.test", "localhost:1", "127.0.0.2", "[::1]:1"):
        assert Service("p", f"https://{host}/v1").route() is None


async def test_a_configured_proxy_carries_even_loopback(wire, serve, connect):
    proxy = await serve()
    proxy.script(says("Hi"))
    models = connect(providers={"main": {"api_endpoint": wire.url, "proxy": proxy.url.replace("//", "//me:word@")}})
    assert (await models.complete(models.default, HELLO)).text == "Hi"
    assert proxy.requests[0].raw_path == f"{wire.url}/chat/completions"
    assert "Proxy-Authorization" in proxy.requests[0].headers and not wire.requests


async def test_a_socks_proxy_that_hangs_up_is_an_outage(wire, connect):
    greetings = []

    async def hang_up(reader, writer):
        greetings.append(await reader.read(1))
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as proxy:
        url = f"socks5h://me:word@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        models = connect(providers={"main": {"api_endpoint": wire.url, "proxy": url}})
        with pytest.raises(ModelError, match="through the proxy") as caught:
            await models.complete(models.default, HELLO)
    assert caught.value.recoverable and "word" not in caught.value.message
    assert greetings == [b"\x05"] * 4


@pytest.mark.parametrize(
    ("key", "variable", "base", "path"),
    [
        ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1/", "/v1/chat/completions"),
        ("OPENAI_API_KEY", "OPENAI_API_BASE", "/v1", "/v1/chat/completions"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/claude", "/claude/v1/messages"),
        ("DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL", "", "/chat/completions"),
        ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "", "/v1beta/openai/chat/completions"),
    ],
)
async def test_a_relays_key_goes_to_the_relay(wire, monkeypatch, key, variable, base, path):
    monkeypatch.setenv(key, KEY)
    monkeypatch.setenv(variable, wire.url + base)
    catalog = Catalog(Config())
    assert catalog.service(catalog.default.provider).endpoint.startswith(wire.url)  # before anything is sent
    wire.script(claude_says() if "claude" in base else says("Hi"))
    models = configured()
    await models.complete(models.default, HELLO)
    await models.close()
    assert wire.requests[0].path == path and KEY in str(list(wire.requests[0].headers.values()))


async def test_embeddings_and_transcripts_go_to_the_relay_too(wire, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{wire.url}/v1/chat/completions")
    assert Catalog(Config()).service("openai").endpoint.startswith(wire.url)  # before anything is sent
    wire.script(page(200, {"data": [{"embedding": [1]}], "text": "Hi"}))
    await RemoteEmbedder("e", "openai", Config()).embed(["a"])
    await RemoteTranscriber("t", "openai", Config()).transcribe(b"", None, "en")
    assert [request.path for request in wire.requests] == ["/v1/embeddings", "/v1/audio/transcriptions"]
    assert {request.headers["Authorization"] for request in wire.requests} == {f"Bearer {KEY}"}


@pytest.mark.parametrize(
    ("name", "settings", "host"),
    [
        ("openai", {"api_endpoint": "https://chosen.test/v1"}, "chosen.test"),
        ("openai", {"api_key_env": "TEST_KEY"}, "relay.test"),
        ("alias", {"type": "openai"}, "relay.test"),
        ("second", {"type": "openai", "api_key_env": "TEST_KEY"}, "api.openai.com"),
    ],
)
def test_the_relays_variable_goes_with_the_presets_name_or_key(monkeypatch, name, settings, host):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://relay.test/v1")
    assert Catalog(Config.model_validate({"providers": {name: settings}})).service(name).host == host


@pytest.mark.parametrize("url", ["relay.test/v1", "https://", "https://relay.test:port", "http://[::1"])
def test_a_malformed_relay_is_reported_rather_than_passed_over(monkeypatch, url):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL is not a web address"):
        configured(model="m")


def test_init_keeps_the_relays_address_beside_its_key(tmp_path):
    variables = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": "https://relay.test/v1"}
    options = ["--config", str(tmp_path / "cardloop.yaml"), "--platform", "terminal", "--no-check"]
    done = CliRunner().invoke(main, ["init", *options], env=variables)
    assert done.exit_code == 0 and dotenv_values(tmp_path / ".env") == variables
