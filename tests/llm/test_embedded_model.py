"""Conversion and serving, for real, of a tiny model with made-up weights."""

import asyncio
import json
import os
import shutil
import signal
import sys

import httpx
import pytest

from bot.core.clock import Clock
from bot.core.errors import ConfigError
from bot.core.model import Message, Request, ToolSpec
from bot.kit.settings import validate
from bot.llm import Models
from bot.llm.embedded import DEFAULT_MODEL, EmbeddedProvider
from bot.llm.embedded import server as server_module
from bot.llm.embedded.server import Server, model_file
from bot.loading import config_model

gguf = pytest.importorskip("gguf")
np = pytest.importorskip("numpy")
pytest.importorskip("xllamacpp")

WIDTH = 64
HELLO = Request("", [Message("user", "hello")], temperature=0, max_output_tokens=5)


def vocabulary():
    """Byte-level BPE gives each of the 68 unprintable bytes a letter from U+0100 on."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    return ["<unk>", "<s>", "</s>", "he", *map(chr, printable), *(chr(256 + n) for n in range(68))]


def made_up_tensors():
    square, rows = (WIDTH, WIDTH), (len(vocabulary()), WIDTH)
    shapes = {"model.embed_tokens.weight": rows, "model.norm.weight": (WIDTH,)}
    for part in ("input_layernorm", "post_attention_layernorm"):
        shapes[f"model.layers.0.{part}.weight"] = (WIDTH,)
    for part in (*(f"self_attn.{letter}" for letter in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"):
        shapes[f"model.layers.0.{part}_proj.weight"] = square
    random = np.random.default_rng(1)
    tensors = {name: random.uniform(-1, 1, shape).astype("<f4") for name, shape in shapes.items()}
    # Only letters have a voice, so that whatever it says is valid text.
    tensors["model.embed_tokens.weight"][[not token.isascii() or not token.isalpha() for token in vocabulary()]] = 0
    return tensors


@pytest.fixture
def source(tmp_path, monkeypatch):
    folder = tmp_path / "source"
    folder.mkdir()
    files = {
        "config": {
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "max_position_embeddings": 4096,
            "rope_theta": 10000,
            "rms_norm_eps": 1e-5,
            "bos_token_id": 1,
            "eos_token_id": 2,
        },
        "tokenizer": {
            "added_tokens": [{"content": token} for token in vocabulary()[:3]],
            "model": {"vocab": {token: n for n, token in enumerate(vocabulary())}, "merges": ["h e"]},
        },
        "tokenizer_config": {"chat_template": "{% for m in messages %}<s>{{ m['content'] }}</s>{% endfor %}Answer"},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    header, data = {"__metadata__": {}}, b""
    for name, tensor in made_up_tensors().items():
        raw = (tensor.view("<u4") >> 16).astype("<u2").tobytes()
        header[name] = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": [len(data), len(data) + len(raw)]}
        data += raw
    encoded = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)
    monkeypatch.setattr(server_module, "SOURCE", str(folder))
    monkeypatch.setattr(server_module, "user_cache_path", lambda name: tmp_path / "cache")
    return folder


@pytest.fixture
async def provider():
    provider = EmbeddedProvider(Clock())
    yield provider
    await provider.close()


@pytest.fixture
def servers(monkeypatch):
    started, start = [], Server.start

    async def recording(*arguments):
        started.append(await start(*arguments))
        return started[-1]

    monkeypatch.setattr(Server, "start", recording)
    return started


async def test_conversion_keeps_the_weights_and_pairs_the_rotary_dimensions(source):
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(await model_file(DEFAULT_MODEL)).tensors}
    stored = {name: gguf.dequantize(tensor.data, tensor.tensor_type) for name, tensor in tensors.items()}
    given = made_up_tensors()

    paired = [head + half + n for head in (0, 32) for n in range(16) for half in (0, 16)]
    assert len(stored) == len(given)
    assert np.allclose(stored["blk.0.attn_v.weight"], given["model.layers.0.self_attn.v_proj.weight"], atol=0.02)
    assert np.allclose(
        stored["blk.0.attn_q.weight"], given["model.layers.0.self_attn.q_proj.weight"][paired], atol=0.02
    )


async def test_two_first_runs_convert_once_and_later_runs_need_no_source(source, capfd):
    first, second = await asyncio.gather(model_file(DEFAULT_MODEL), model_file(DEFAULT_MODEL))
    shutil.rmtree(source)

    assert first == second == await model_file(DEFAULT_MODEL)
    assert capfd.readouterr().err.count("Converting") == 1
    assert not list(first.parent.glob("*.partial"))


async def test_a_failed_conversion_leaves_no_model_and_can_be_repeated(source, tmp_path):
    file = source / "model.safetensors"
    whole = file.read_bytes()
    file.write_bytes(whole[:-100])
    with pytest.raises(ConfigError, match="try again"):
        await model_file(DEFAULT_MODEL)
    assert not list(tmp_path.glob("cache/models/*.gguf"))

    file.write_bytes(whole)
    assert (await model_file(DEFAULT_MODEL)).exists()


async def test_a_failed_download_names_the_remedy(source, monkeypatch, tmp_path):
    monkeypatch.setattr(server_module, "SOURCE", "example/model@main")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    with pytest.raises(ConfigError, match="HF_ENDPOINT"):
        await model_file(DEFAULT_MODEL)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "Cannot read"), (b"<html>", "not a GGUF"), (b"GGUF cut short", "Could not load")]
)
async def test_a_wrong_file_is_explained(provider, tmp_path, content, message):
    if content:
        (tmp_path / "my.gguf").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        await provider.prepare(str(tmp_path / "my.gguf"))


async def test_it_answers_and_comes_back_after_its_server_dies(source, provider, servers, capfd):
    events = []
    first = await provider.complete(DEFAULT_MODEL, HELLO, events.append)
    os.kill(servers[0].process.pid, signal.SIGKILL)
    await servers[0].process.wait()
    second = await provider.complete(DEFAULT_MODEL, HELLO, lambda event: None)
    await provider.close()

    assert first.text and first.text == second.text == "".join(event.text for event in events)
    assert str(first.model) == f"embedded/{DEFAULT_MODEL}"
    assert [server.alive for server in servers] == [False, False]
    assert capfd.readouterr().err.count("demo quality") == 1


async def test_requests_can_follow_each_other_at_once(source, provider):
    answers = {(await provider.complete(DEFAULT_MODEL, HELLO, lambda event: None)).text for _ in range(10)}
    assert all(answers)


async def test_the_real_server_accepts_the_routing_schema(source, provider):
    schema = {"properties": {"unit": {"$ref": "#/$defs/Unit"}}, "$defs": {"Unit": {"enum": ["C", "F"]}}}
    tools = [ToolSpec("weather", "", schema, (("how warm is it?", {"unit": "C"}),))]

    done = await provider.complete(DEFAULT_MODEL, Request("", HELLO.messages, tools, max_output_tokens=5), print)

    assert done.text or json.loads(done.calls[0].arguments) in ({"unit": "C"}, {"unit": "F"})


async def test_the_server_is_on_loopback_wants_its_key_and_is_out_of_reach_of_ctrl_c(source, provider, servers):
    await provider.prepare(DEFAULT_MODEL)
    (server,) = servers
    async with httpx.AsyncClient(trust_env=False) as client:
        response = await client.post(f"{server.url}/chat/completions", json={"messages": []})

    assert server.url.startswith("http://127.0.0.1:")
    assert response.status_code == 401
    assert os.getpgid(server.process.pid) != os.getpgid(0)


async def test_the_server_dies_with_a_killed_parent(source):
    script = """
import asyncio, sys
from bot.llm.embedded.server import Server
async def main():
    server = await Server.start("tiny", sys.argv[1], 256)
    print(server.url, flush=True)
    await asyncio.Event().wait()
asyncio.run(main())
"""
    file = await model_file(DEFAULT_MODEL)
    parent = await asyncio.create_subprocess_exec(sys.executable, "-c", script, file, stdout=asyncio.subprocess.PIPE)
    url = httpx.URL((await parent.stdout.readline()).decode().strip())
    async with httpx.AsyncClient(trust_env=False, timeout=30) as client:
        assert (await client.get(url.join("/health"))).is_success
        parent.kill()
        await parent.wait()
        with pytest.raises(httpx.TransportError):
            for _ in range(600):
                await client.get(url.join("/health"))
                await asyncio.sleep(0.05)


async def test_a_relative_path_starts_at_the_configurations_folder(source, tmp_path, servers):
    shutil.copy(await model_file(DEFAULT_MODEL), tmp_path / "mine.gguf")
    models = Models(
        validate(config_model(), {"provider": "embedded", "model": "mine.gguf"}, tmp_path, source=""), Clock()
    )
    await models.start()
    await models.close()
    assert len(servers) == 1
