from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.core.errors import ConfigError

pytest.importorskip("numpy")

TOPICS = [("dog", "puppy"), ("ferry", "boat")]


@pytest.fixture
async def endpoint():
    """A stand-in model to which words of one topic mean the same."""
    seen = SimpleNamespace(texts=[], status=200)

    async def embed(request):
        texts = (await request.json())["input"]
        seen.texts += texts
        vectors = [[float(any(word in text for word in topic)) for topic in TOPICS] for text in texts]
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        return web.json_response({"data": data[::-1]}, status=seen.status)

    app = web.Application()
    app.router.add_post("/v1/embeddings", embed)
    async with TestServer(app) as server:
        providers = {"vectors": {"api_endpoint": str(server.make_url("/v1"))}}
        seen.config = {"providers": providers, "recall": {"embeddings": "small", "provider": "vectors"}}
        yield seen


async def test_other_words_for_a_thing_find_it_until_it_is_forgotten(start, past, endpoint):
    bot = await start(**endpoint.config)
    puppy, _ = await past.add(bot.ana, "We got a puppy", "The boat is late")
    await past.add(bot.bo, "My own puppy")
    assert await past.search(bot.ana, "dog") == ["We got a puppy"]
    await bot.ana.say(f"/forget {puppy.key:x}")
    assert not bot.sql("SELECT * FROM vectors WHERE key = ?", puppy.key)


async def test_vectors_are_made_in_the_background_and_again_for_a_new_model(start, endpoint):
    bot = await start(**endpoint.config)
    await bot.ana.say("We got a puppy")
    assert not endpoint.texts
    await bot.clock.run_until(lambda: len(bot.sql("SELECT key FROM vectors")) == 2, step=10)
    await bot.restart(recall={"embeddings": "large"})
    endpoint.texts.clear()
    await bot.clock.run_until(lambda: "We got a puppy" in endpoint.texts, step=10)


async def test_keywords_serve_while_the_endpoint_fails(start, past, endpoint):
    bot = await start(**endpoint.config)
    await past.add(bot.ana, "We got a puppy")
    endpoint.status = 500
    assert await past.search(bot.ana, "puppy") == ["We got a puppy"]
    assert "HTTP 500" in await bot.owner.say("/status")
    endpoint.status = 200
    assert await past.search(bot.ana, "dog") == ["We got a puppy"]
    assert "HTTP 500" not in await bot.owner.say("/status")


async def test_a_folder_without_a_model_is_reported(start, past, tmp_path):
    pytest.importorskip("onnxruntime")
    (tmp_path / "empty").mkdir()
    bot = await start(recall={"embeddings": "empty"})
    await past.add(bot.ana, "We got a puppy")
    assert await past.search(bot.ana, "puppy") == ["We got a puppy"]

    async def reported():
        await bot.ana.say("/recall puppy")
        return "model.onnx" in await bot.owner.say("/status")

    await bot.clock.run_until(reported)


async def test_a_provider_needs_a_model(start):
    with pytest.raises(ConfigError, match="needs a model"):
        await start(recall={"embeddings": "auto", "provider": "fake"})


async def test_a_new_model_is_given_the_messages_that_the_last_could_not_read(start, past, endpoint, monkeypatch):
    monkeypatch.setattr("bot.features.recall.meaning.DEFAULT_MODEL", "vectors/small")
    bot = await start(**endpoint.config)
    await past.add(bot.ana, "我们养了一只小狗")
    await past.search(bot.ana, "dog")
    assert "我们养了一只小狗" not in endpoint.texts
    await bot.restart(recall={"embeddings": "large"})
    await bot.clock.run_until(lambda: "我们养了一只小狗" in endpoint.texts, step=10)
