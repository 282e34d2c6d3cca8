import asyncio

import pytest

from bot.core.config import Config
from bot.llm import Models, context_windows
from bot.llm.presets import PRESETS
from tests.llm.wire import KEY, error, page, stream


async def learn(models):
    await models.learn_context_limit(models.default)
    return models.context_limit(models.default)


def loaded(**windows):
    return page(200, {"models": [{"name": f"{name}:latest", "context_length": size} for name, size in windows.items()]})


def asked(wire):
    return [f"{request.method} {request.path}" for request in wire.requests]


@pytest.mark.parametrize(
    ("dialect", "model", "path", "answer"),
    [
        ("ollama", "M:8b", "/api/ps", {"models": [{"name": "m:8b", "context_length": 9000}]}),
        ("llama.cpp", "m", "/props", {"default_generation_settings": {"n_ctx": 9000}}),
        (
            "vllm",
            "m",
            "/v1/models",
            {"data": [{"id": "other", "max_model_len": 1}, {"id": "m", "max_model_len": 9000}]},
        ),
        ("vllm", "m", "/v1/models", {"data": [{"id": "base", "max_model_len": 9000}, {"id": "m", "parent": "base"}]}),
        ("openrouter", "a/m:nitro", "/v1/models", {"data": [{"id": "a/m", "context_length": 9000}]}),
    ],
)
async def test_a_server_that_can_tell_is_asked_once_for_all_chats(wire, connect, dialect, model, path, answer):
    wire.script(page(200, answer))
    models = connect(dialect, model=model)
    assert [*await asyncio.gather(*(learn(models) for _ in range(5))), await learn(models)] == [9000] * 6
    assert asked(wire) == [f"GET {path}"] and wire.requests[0].headers["Authorization"] == f"Bearer {KEY}"


async def test_ollama_loads_the_model_so_that_even_the_first_call_fits(wire, connect):
    wire.script(loaded(other=4096), page(200, {"done": True}), loaded(m=32_768))
    assert await learn(connect("ollama")) == 32_768
    assert asked(wire) == ["GET /api/ps", "POST /api/generate", "GET /api/ps"]
    assert wire.raw[1] == b'{"model":"m","stream":false}'


@pytest.mark.parametrize("answers", [[loaded(m=None)], [loaded(), error(500)], [page(404, "No")]])
async def test_an_ollama_that_does_not_say_is_taken_to_have_its_default(wire, connect, caplog, answers):
    wire.script(*answers)
    assert await learn(connect("ollama")) == 4096 and "OLLAMA_CONTEXT_LENGTH" in caplog.text


async def test_a_restarted_servers_window_is_followed_and_an_outage_changes_nothing(wire, connect, instant):
    wire.script(loaded(m=16_000), error(503), loaded(m=9000))
    models, seen = connect("ollama"), []
    for _ in range(3):
        seen.append(await learn(models))
        instant.advance(61)
    assert seen == [16_000, 16_000, 9000]


@pytest.mark.parametrize("dialect", ["llama.cpp", "vllm", "openrouter"])
@pytest.mark.parametrize(
    "answer",
    [error(503), page(200, "<html>"), page(200, []), page(200, {"data": [{"id": "m", "max_model_len": "big"}]})],
)
async def test_a_useless_answer_leaves_it_unknown_and_is_not_asked_for_at_every_step(wire, connect, dialect, answer):
    wire.script(answer)
    models = connect(dialect)
    assert [await learn(models), await learn(models), len(wire.requests)] == [None, None, 1]


async def test_a_server_that_hangs_is_given_up(wire, connect, monkeypatch):
    monkeypatch.setattr(context_windows, "PROBE_SECONDS", 0.05)
    wire.script(stream(then="hang"))
    assert await learn(connect("llama.cpp")) is None


@pytest.mark.parametrize(
    ("settings", "model", "tokens"),
    [
        ({}, "m", None),
        ({}, "gpt-5.4-mini", 272_000),
        ({}, "claude-haiku-4-5-20251001", 200_000),
        ({}, "claude-sonnet-4-20250514", 200_000),
        ({}, "deepseek-flash", None),
        ({"type": "deepseek"}, "deepseek-flash", 1_000_000),
        ({"type": "ollama"}, "gpt-oss:120b-cloud", None),
        ({"type": "ollama", "context_window": 5000}, "m", 5000),
        ({"context_window": 5000}, "gpt-5.4-mini", 5000),
        ({"type": "vllm", "api_key_env": "UNSET_KEY"}, "m", None),
    ],
)
async def test_no_other_server_is_asked(wire, connect, settings, model, tokens):
    models = connect(model=model, providers={"main": {"api_endpoint": wire.url, **settings}})
    assert await learn(models) == tokens and not wire.requests


@pytest.mark.parametrize("name", ["openai", "anthropic", "deepseek", "gemini", "zhipu", "qwen"])
def test_every_vendors_default_model_has_a_known_window(monkeypatch, instant, name):
    monkeypatch.setenv(PRESETS[name].key_variable, KEY)
    models = Models(Config.model_validate({"provider": name}), instant)
    assert models.context_limit(models.default) >= 200_000
