import asyncio

import pytest

from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.model import ModelChoice, ModelError
from bot.llm import Models
from bot.llm.service import Service
from tests.llm.wire import HELLO, KEY, says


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
