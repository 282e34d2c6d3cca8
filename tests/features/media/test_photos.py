import base64
import io
import random
import tracemalloc

import pytest
from PIL import Image

from bot import Feature, tool
from bot.core.config import AgentConfig
from bot.core.host import Context
from bot.core.model import Message, Request
from bot.kit.text import format_key
from bot.testing import Held, Reply, call, until

JPEG, PNG = b"\xff\xd8\xff a cat", b"\x89PNG a dog"


def images(seen):
    parts = [part for message in seen.messages if isinstance(message["content"], list) for part in message["content"]]
    return [base64.b64decode(part["image_url"]["url"].partition(",")[2]) for part in parts if "image_url" in part]


@pytest.mark.parametrize("workspace", [True, False])
async def test_a_photo_is_shown_in_each_step_and_never_stored(start, upload, workspace):
    bot = await start(agents={"main": {"workspace": {"enabled": workspace}}})
    bot.model.script(call("recall", query="cat"), "A cat.")
    await bot.ana.say("What is it?", attachments=[upload("photo", PNG, media_type="image/jpeg")])
    first, second = bot.model.requests
    assert images(first) == [PNG] and "data:image/png;" in first.prompt
    assert second.prompt.startswith(first.prompt)
    assert base64.b64encode(PNG).decode() not in str(
        bot.sql("SELECT * FROM projection") + bot.sql("SELECT * FROM events")
    )
    assert bot.ana.replies == ["A cat."]


async def test_a_photo_that_joins_a_turn_is_shown_after_its_message(bot, upload):
    bot.model.script(held := Held(call("recall", query="cat")))
    await bot.ana.send("What is it?", attachments=[upload("photo", JPEG)])
    await held.reached.wait()
    await bot.ana.send("And this?", attachments=[upload("photo", PNG)])
    held.release()
    await bot.settled()
    assert images(bot.model.last) == [JPEG, PNG] and "And this?" in str(bot.model.last.messages[-1]["content"])
    assert bot.ana.replies == ["Noted."]


async def test_an_album_is_one_request(bot, upload):
    await bot.ana.send("Compare", attachments=[upload("photo", JPEG)], more_coming=True)
    await bot.ana.send("", attachments=[upload("file", PNG, media_type="image/png")], more_coming=True)
    await bot.ana.say("Which is cuter?")
    assert [images(seen) for seen in bot.model.requests] == [[JPEG, PNG]]


async def test_three_follow_ups_see_it_and_no_other_chat_does(bot, upload):
    await bot.ana.say("Look", attachments=[upload("photo", JPEG)])
    await bot.bo.say("And mine?")
    for _ in range(4):
        await bot.ana.say("And its colour?")
    assert [len(images(seen)) for seen in bot.model.requests] == [1, 0, 1, 1, 1, 0]
    assert bot.model.requests[2].prompt.startswith(bot.model.requests[0].prompt)


@pytest.mark.parametrize("command", ["/new", "/forget {key}", "/forget all confirm"])
async def test_it_goes_with_its_message(bot, upload, command):
    await bot.ana.say("Look", attachments=[upload("photo", JPEG)])
    await bot.ana.say(command.format(key=format_key(bot.sql("SELECT min(key) FROM events")[0][0])))
    await bot.ana.say("And now?")
    assert not images(bot.model.last)


async def test_it_is_shown_again_after_a_crash(bot, upload):
    bot.model.script(held := Held(), "A cat.")
    await bot.ana.send("Look", attachments=[upload("photo", JPEG)])
    await held.reached.wait()
    await bot.crash()
    await bot.ana.expect("A cat.")
    assert images(bot.model.last) == [JPEG]


async def test_children_and_background_calls_get_none(start, upload):
    @tool(read_only=True)
    async def delegate(ctx: Context) -> str:
        """Ask others."""
        await ctx.host.complete(ctx, Request("", [Message("user", "Summarise")]))
        return await ctx.host.run_agent(ctx, AgentConfig(), "Help", "")

    bot = await start(Feature("delegation", tools=[delegate]))
    bot.model.script(call("delegate"))
    await bot.ana.say("Look", attachments=[upload("photo", JPEG)])
    assert [len(images(seen)) for seen in bot.model.requests] == [1, 0, 0, 1]


@pytest.mark.parametrize("configured", [False, True])
async def test_a_text_only_model_and_the_person_are_told_and_later_turns_work(start, upload, configured):
    bot = await start(media={"text_only_models": ["stand-in"] if configured else []})
    bot.model.default = lambda seen: Reply("This model does not support images", status=400) if images(seen) else "Hm."
    bot.model.script(bot.model.default if not configured else call("recall", query="cat"))
    await bot.ana.say("Look", attachments=[upload("photo", JPEG)])
    assert "you cannot see these images" in bot.model.last.prompt
    await bot.ana.say("Never mind")
    notice, *answers = bot.ana.replies
    assert "stand-in could not see" in notice and answers == ["Hm.", "Hm."]
    assert sum(bool(images(seen)) for seen in bot.model.requests) == (not configured)


@pytest.mark.parametrize(("listed", "is_shown"), [(" Stand-In ", False), ("fake/stand-in", False), ("other", True)])
async def test_a_model_listed_as_text_only_is_never_sent_an_image(start, upload, listed, is_shown):
    bot = await start(media={"text_only_models": listed})
    await bot.ana.say("Look", attachments=[upload("photo", JPEG)])
    assert bot.host.models.text_only == {listed.strip().lower()}
    assert [images(seen) for seen in bot.model.requests] == [[JPEG] if is_shown else []]


@pytest.mark.parametrize(
    ("others", "shown", "said"),
    [
        ([JPEG] * 10, 10, "1 of 11 images. That is more than"),
        ([JPEG + bytes(3_750_000)], 1, "seems to be damaged"),
        ([JPEG + bytes(50_000_000)], 1, "larger than 50 MB"),
        ([b"<svg/>", b""], 1, "2 of 3 images. Only JPEG"),
        ([None], 1, "has expired"),
    ],
)
async def test_what_is_left_out_is_explained_to_both(bot, upload, others, shown, said):
    await bot.ana.say("Look", attachments=[upload("photo", data) for data in [PNG, *others]])
    assert len(images(bot.model.last)) == shown
    assert said in bot.ana.replies[0] and said.rpartition(". ")[2] in str(bot.model.last.last)


@pytest.mark.parametrize("workspace", [True, False])
async def test_a_chat_that_waits_out_an_outage_holds_no_photo_in_memory(start, upload, workspace):
    bot = await start(agents={"main": {"workspace": {"enabled": workspace}}})
    await bot.ana.say("Hello")
    photo = upload("photo", data := PNG + bytes(3_000_000))
    bot.model.default = lambda seen: bot.model.requests.clear() or Reply(status=429)
    only_the_bot = [
        tracemalloc.Filter(True, "*/bot/*", all_frames=True),
        tracemalloc.Filter(False, "*/bot/testing/*", all_frames=True),
    ]
    tracemalloc.start(10)
    try:
        await bot.ana.send("Look", attachments=[photo])
        await bot.clock.run_until(lambda: len(bot.ana.replies) == 2)
        await until(lambda: not bot.host.models._slots["fake"]._people.held)
        held = tracemalloc.take_snapshot().filter_traces(only_the_bot).traces
    finally:
        tracemalloc.stop()
    assert max(trace.size for trace in held) < 1_000_000
    bot.model.default = "A dog."
    await bot.clock.run_until(lambda: "A dog." in bot.ana.replies)
    assert images(bot.model.last) == [data]


async def test_a_photo_whose_turn_was_set_aside_is_not_shown_again(bot, upload):
    bot.model.default = lambda seen: Reply(status=400) if "taboo" in seen.prompt else "Fine."
    await bot.ana.say("Something taboo", attachments=[upload("photo", JPEG)])
    assert await bot.ana.say("The weather?") == "Fine." and not images(bot.model.last)


async def test_an_earlier_photo_that_draws_a_500_does_not_wedge_the_chat(bot, upload):
    await bot.ana.say("Look", attachments=[upload("photo", JPEG)])
    bot.model.default = lambda seen: Reply(status=500) if images(seen) else "Fine."
    await bot.ana.send("The weather?")
    await bot.clock.run_until(lambda: "Fine." in bot.ana.replies)
    assert "Look" in bot.model.last.prompt


def encoded(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def noise(mode, size):
    return Image.frombytes(mode, size, random.Random(1).randbytes(size[0] * size[1] * len(mode)))


async def test_a_large_photo_is_scaled_down_upright_and_the_original_is_kept(bot, upload):
    sideways, exif = noise("RGB", (3000, 2000)), Image.Exif()
    sideways.paste("red", (0, 0, 300, 300))
    exif[0x0112] = 6  # the camera was turned, and the top left corner belongs at the top right
    data = encoded(sideways, "JPEG", quality=98, exif=exif)
    assert len(data) > 3_750_000
    assert await bot.ana.say("Look", attachments=[upload("photo", data)]) == bot.ana.replies[0]
    [sent] = images(bot.model.last)
    shown = Image.open(io.BytesIO(sent))
    assert len(sent) <= 3_750_000 and shown.height > shown.width > 1000
    red, green, _ = shown.getpixel((shown.width - 20, 20))
    assert red > 240 and green < 15
    assert [file.read_bytes() for file in bot.folder.rglob("received/*")] == [data]


async def test_an_album_too_large_together_is_scaled_and_transparency_becomes_white(bot, upload):
    picture = noise("RGBA", (950, 950))
    picture.paste((0, 0, 0, 0), (0, 0, 100, 100))
    await bot.ana.say("Look", attachments=[upload("photo", encoded(picture, "PNG")) for _ in range(4)])
    sent = images(bot.model.last)
    assert len(sent) == 4 and sum(map(len, sent)) <= 12_000_000
    assert min(Image.open(io.BytesIO(sent[0])).getpixel((10, 10))) > 250


async def test_an_image_with_too_many_pixels_is_refused_by_name(bot, upload):
    vast = encoded(Image.new("1", (16_000, 16_000)), "PNG") + bytes(3_750_000)
    await bot.ana.say("Look", attachments=[upload("photo", vast)])
    assert "too many pixels" in bot.ana.replies[0] and not images(bot.model.last)


async def test_a_reply_shows_the_photo_replied_to_and_erasing_that_leaves_no_copy(bot, upload):
    cat = upload("photo", JPEG)
    await bot.ana.say("Look", attachments=[cat], message_id="cat")
    await bot.ana.say("And this", attachments=[upload("photo", PNG)])
    await bot.crash()
    await bot.ana.say("Its colour?", quote="[photo] Look", quoted_id="cat", quoted_attachments=[cat])
    assert images(bot.model.last) == [JPEG]
    await bot.ana.say(f"/forget {format_key(bot.sql('SELECT min(key) FROM events')[0][0])}")
    assert [file.read_bytes() for file in bot.folder.rglob("received/*")] == [PNG]
    await bot.ana.say("And now?")
    assert JPEG not in images(bot.model.last)


async def test_a_reply_to_a_file_names_that_file(bot, upload):
    await bot.ana.say("One", attachments=[upload("file", b"1", name="first.txt")], message_id="first")
    await bot.ana.say("Two", attachments=[upload("file", b"2", name="second.txt")])
    await bot.ana.say("Sum it up", quote="[file: first.txt] One", quoted_id="first")
    [saved] = bot.folder.rglob("received/*first.txt")
    assert saved.name in str(bot.model.last.last) and "second.txt" not in str(bot.model.last.last)


async def test_a_reply_to_a_photo_that_the_history_lacks_brings_it_along(bot, upload):
    await bot.ana.say("What is it?", quote="[photo]", quoted_id="gone", quoted_attachments=[upload("photo", JPEG)])
    assert images(bot.model.last) == [JPEG]
