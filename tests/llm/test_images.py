import pytest

from bot.core.model import Completion, Image, Message, ModelChoice, ModelError, Request
from bot.llm.embedded import EmbeddedProvider
from tests.llm.test_anthropic import thinks_and_calls
from tests.llm.wire import error, says

LOOK = Request("", [Message("user", "Look", images=(Image("image/png", "AAAA"),))])


async def look(models):
    return (await models.complete(models.default, LOOK)).images


def sent_images(wire):
    return [b"AAAA" in raw for raw in wire.raw]


async def test_openai_gets_a_data_url(wire, connect):
    wire.script(says("A cat."))
    assert await look(connect()) == "seen"
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    assert wire.bodies[0]["messages"][0]["content"] == [{"type": "text", "text": "Look"}, image]


async def test_anthropic_gets_an_image_block(wire, connect):
    wire.script(thinks_and_calls())
    assert await look(connect("anthropic")) == "seen"
    text, image = wire.bodies[0]["messages"][0]["content"]
    assert (text["text"], image["type"]) == ("Look", "image")
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": "AAAA"}


@pytest.mark.parametrize(
    ("status", "said", "learnt"),
    [
        (400, "Invalid content type. image_url is only supported by certain models.", True),
        (400, "messages[1]: unknown variant `image_url`, expected `text`", True),
        (400, "this model does not support image input", True),
        (404, "No endpoints found that support image input", True),
        (500, "image input is not supported", True),
        (400, "You uploaded an unsupported image.", False),
        (400, "We do not support images larger than 8000 pixels", False),
        (413, "Too large", False),
        (500, "failed to decode image", False),
    ],
)
async def test_refused_images_are_left_out_and_only_a_text_only_model_is_remembered(
    wire, connect, status, said, learnt
):
    models = connect()
    wire.script(error(status, said), says("Hm."))
    assert [await look(models), await look(models)] == ["unseen", "unseen" if learnt else "seen"]
    assert sent_images(wire) == [True, False, not learnt]
    assert "cannot see" in wire.bodies[1]["messages"][0]["content"]
    assert not models.problems()


async def test_an_outage_or_a_bad_key_is_not_blamed_on_the_images(wire, connect):
    wire.script(error(503), error(429, "Too many images a minute"), says("A cat."), error(401))
    models = connect()
    assert await look(models) == "seen"
    with pytest.raises(ModelError, match="rejected the key"):
        await look(models)
    assert sent_images(wire) == [True] * 4


async def test_a_text_only_fallback_gets_no_images(wire, connect):
    wire.script(*[error(503)] * 4, says("Hm."))
    (models := connect(fallback="Plain")).text_only.add("main/plain")
    assert await look(models) == "unseen"
    assert sent_images(wire) == [True] * 4 + [False]


async def test_the_embedded_model_gets_no_images(connect, monkeypatch):
    async def echo(self, model, request, emit):
        return Completion(ModelChoice("embedded", model), repr(request.messages))

    monkeypatch.setattr(EmbeddedProvider, "complete", echo)
    completion = await connect().complete(ModelChoice("embedded", "tiny"), LOOK)
    assert completion.images == "unseen" and "cannot see" in completion.text and "image/png" not in completion.text
