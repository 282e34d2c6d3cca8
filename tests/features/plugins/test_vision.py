import base64
import io
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from PIL import Image
from pptx import Presentation

from bot import ToolError
from tests.support.documents import pdf

COLOURS = {(True, False): "red", (False, True): "blue"}


def png(colour):
    Image.new("RGB", (72, 144), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
async def eyes():
    """Names the colour and width of a red or blue picture, and refuses any other."""
    seen = []

    async def chat(request):
        body = await request.json()
        seen.append((body["model"], request.headers.get("Authorization")))
        uri = body["messages"][0]["content"][1]["image_url"]["url"]
        picture = Image.open(io.BytesIO(base64.b64decode(uri.removeprefix("data:image/png;base64,"))))
        red, _, blue = picture.getpixel((9, 9))
        if not (colour := COLOURS.get((red > 128, blue > 128))):
            return web.Response(status=400, text="Too dark")
        usage = {"prompt_tokens": 60_000, "completion_tokens": 0}
        return web.json_response({"choices": [{"message": {"content": f"{colour} {picture.width}"}}], "usage": usage})

    async def draw(request):
        return web.json_response({"data": [{"b64_json": base64.b64encode(png("red")).decode()}]})

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.post("/v1/images/generations", draw)])
    async with TestServer(app) as server:
        url = str(server.make_url("/v1"))
        yield SimpleNamespace(url=url, seen=seen, config={"vision": {"env": {"VISION_API_BASE_URL": url}}})


async def test_a_pdf_is_read_page_by_page_at_150_dpi(start, eyes, workspace):
    first, *rest = (Image.new("RGB", (72, 144), colour) for colour in ("red", "black", "blue"))
    first.save(workspace / "Scan.PDF", save_all=True, append_images=rest, resolution=72)
    bot = await start(plugins=eyes.config)
    one, two, three = (await bot.ana.use("vision", mode="ocr", file_path="Scan.PDF")).split("\n\n")
    assert (one, three) == ("[Page 1]\nred 150", "[Page 3]\nblue 150")
    assert two.startswith("[Page 2]\nNot read") and "Too dark" in two


async def test_a_pptx_gives_its_text_and_pictures(start, eyes, workspace):
    deck = Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "季度 plan"
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_group_shape().shapes.add_picture(
        io.BytesIO(png("blue")), 0, 0
    )
    deck.save(workspace / "deck.pptx")
    result = await (await start(plugins=eyes.config)).ana.use("vision", mode="describe", file_path="deck.pptx")
    assert result == "[Slide 1]\n季度 plan\n\n[Slide 2, picture 1]\nblue 72"


@pytest.mark.parametrize(("name", "told"), [("a.pdf", "damaged"), ("a.pptx", "damaged"), ("a.png", "not a PNG")])
async def test_a_damaged_file_says_so(start, eyes, workspace, name, told):
    (workspace / name).write_text("junk")
    result = await (await start(plugins=eyes.config)).ana.use("vision", mode="ocr", file_path=name)
    assert "vision failed" in result and told in result and not eyes.seen


async def test_a_generated_picture_lands_in_the_workspace(start, eyes, workspace):
    result = await (await start(plugins=eyes.config)).ana.use("vision", mode="generate", prompt="A red door")
    [file] = workspace.iterdir()
    assert file.name in result and file.read_bytes() == png("red")


async def test_settings_come_from_the_configuration_then_the_environment(start, eyes, workspace, monkeypatch):
    (workspace / "a.png").write_bytes(png("red"))
    for name, value in {"AGENT_KEY": "agent-key", "OCR_API_MODEL": "loses", "OCR_API_BASE_URL": eyes.url}.items():
        monkeypatch.setenv(name, value)
    plugins = {"vision": {"env": {"OCR_API_MODEL": "wins"}}}
    bot = await start(plugins=plugins, providers={"fake": {"api_key_env": "AGENT_KEY"}})
    assert "red 72" in await bot.ana.use("vision", mode="ocr", file_path="a.png")
    assert eyes.seen == [("wins", None)], "the agent's key must not go to another address"


async def test_without_settings_it_asks_the_agents_model(start, eyes, workspace, monkeypatch):
    (workspace / "a.png").write_bytes(png("red"))
    monkeypatch.setenv("AGENT_KEY", "agent-key")
    bot = await start(provider="eyes", providers={"eyes": {"api_endpoint": eyes.url, "api_key_env": "AGENT_KEY"}})
    await bot.ana.say("/whoami")
    ctx = await bot.host.context(1, bot.ana.sender)
    seen = await bot.host.tools(ctx)["vision"].run(ctx, {"mode": "describe", "file_path": "a.png"})
    assert "red 72" in seen.text
    assert eyes.seen == [("stand-in", "Bearer agent-key")]


async def test_a_page_with_text_costs_no_call(start, eyes, workspace):
    (workspace / "a.pdf").write_bytes(pdf("One", "Two"))
    bot = await start(plugins=eyes.config)
    assert await bot.ana.use("vision", mode="ocr", file_path="a.pdf", page=2) == "[Page 2]\nTwo"
    assert not eyes.seen


async def test_calls_are_counted_and_stop_when_the_budget_is_spent(start, eyes, workspace):
    first, *rest = [Image.new("RGB", (72, 144), "red")] * 20
    first.save(workspace / "a.pdf", save_all=True, append_images=rest)
    bot = await start(plugins=eyes.config, budget={"tokens_per_day": 50_000})
    await bot.ana.say("/whoami")
    ctx = await bot.host.context(1, bot.ana.sender)
    vision, arguments = bot.host.tools(ctx)["vision"], {"mode": "ocr", "file_path": "a.pdf"}
    text = (await vision.run(ctx, arguments)).text
    assert "red 150" in text and "budget for model calls is spent" in text
    assert (calls := len(eyes.seen)) <= 4
    assert f"{calls * 60_000:,}" in await bot.ana.say("/usage")
    with pytest.raises(ToolError, match="budget"):
        await vision.run(ctx, arguments)
    assert len(eyes.seen) == calls
