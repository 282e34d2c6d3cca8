"""Files, receipts, stopping, renaming and deleting, in a real Chromium."""

import asyncio
import io

from PIL import Image
from playwright.async_api import expect

from bot import Responder
from bot.kit.stream import TextDelta
from bot.testing import call, until
from tests.adapters.web.console.test_console import button, say

HAND_OVER = """([type, name]) => {
    const data = new DataTransfer();
    data.items.add(new File([`Text of ${name}`], name));
    const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
    document.querySelector("textarea").dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, options));
}"""


async def saved(page, target):
    async with page.expect_download() as download:
        await target.click()
    return (await (await download.value).path()).read_text()


async def test_files_go_both_ways_and_outlast_a_reload(web, visit):
    Image.new("RGB", (40, 30), "teal").save(picture := io.BytesIO(), "PNG")
    web.model.script(
        call("write_file", path="out/计划 #1.md", content="Ferry"), call("send_file", path="out/计划 #1.md")
    )
    page = await visit(web)
    await page.locator("[type=file]").set_input_files(
        {"name": "sea.png", "mimeType": "image/png", "buffer": picture.getvalue()}
    )
    for given in ["drop", "dropped.txt"], ["paste", "pasted.txt"], ["drop", "mistake.txt"]:
        await page.evaluate(HAND_OVER, given)
    await button(page, "Remove mistake.txt").click()
    await say(page, "Have a look")
    await expect(page.get_by_role("log")).to_contain_text("Noted.")
    prompt = str(web.model.requests[0].body)
    assert all(part in prompt for part in ("image_url", "Text of dropped.txt", "Text of pasted.txt"))
    await until(lambda: not web.sql("SELECT 1 FROM timeline_posts WHERE file_name = 'mistake.txt'"))
    await page.reload()
    await expect(page.get_by_alt_text("sea.png")).to_have_js_property("naturalWidth", 40)
    assert await saved(page, page.locator(".ping .chip")) == "Ferry"
    await page.get_by_role("link", name="Files").click()
    await page.get_by_role("link", name="out", exact=True).click()
    assert await saved(page, button(page, "Download 计划 #1.md")) == "Ferry"


class Rambler(Responder):
    """Streams the start of an answer, and never ends it."""

    def __init__(self, config):
        super().__init__("rambler")

    def takes_turn(self, ctx):
        return ctx.inputs[0].text == "Ramble"

    async def answer(self, ctx):
        ctx.emit(TextDelta("Once upon"))
        await asyncio.Event().wait()


async def test_an_answer_in_progress_is_joined_midway_restarted_whole_and_kept_when_stopped(start_web, visit):
    web = await start_web(Rambler)
    web.config["adapters"]["web"]["port"] = web.port
    page = await visit(web)
    await say(page, "Ramble")
    await expect(page.locator(".prose")).to_have_text("Once upon")
    await web.kill()
    await say(page, "/whoami")
    await expect(page.locator(".unsent")).to_contain_text("Not confirmed yet")
    await expect(button(page, "Edit")).to_have_count(0)
    await web.start()
    await expect(page.locator(".ping")).to_contain_text("owner")
    await expect(page.locator(".answer .prose")).to_have_text("Once upon")
    await button(page, "Stop").click()
    await expect(button(page, "Stop")).to_be_hidden()
    await page.reload()
    await expect(page.locator(".answer .prose, .mark p")).to_have_text(["Once upon", "Stopped."])
    await page.route("**/timeline", lambda route: route.fulfill(status=503, json={"message": "The disk failed."}))
    await expect(page.get_by_role("alert")).to_have_text("This may be out of date. The disk failed.")
    await page.unroute("**/timeline")
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_receipt_opens_the_old_message_that_the_answer_was_shown(web, visit):
    for text in "The locker code is 4417", "/new":
        await web.chat(text)
    web.model.script(call("recall", query="locker code"), "It is 4417.")
    await web.chat("What was it?")
    page = await visit(web)
    await button(page, "Receipt").last.press("Enter")
    await expect(page.locator("dialog .tool")).to_contain_text("locker code")
    await page.locator("dialog li", has_text="The locker code is 4417").get_by_role("button").click()
    await expect(page.locator(".original pre").first).to_have_text("The locker code is 4417")


async def test_seven_tabs_follow_a_chat_that_is_renamed_pinged_and_deleted(web, visit):
    await web.chat("Plans", session="trip")
    page = await visit(web)
    await web.post("/notify", to="web:trip", text="Built")
    await page.get_by_title("web:trip").get_by_label("New message").click()
    await expect(page.get_by_label("New message")).to_have_count(0)
    tabs = [page, *[await visit(web, f"#{page.url.partition('#')[2]}", beside=page) for _ in range(6)]]
    await say(tabs[3], "From the fourth")
    await button(page, "Rename this chat").click()
    await page.keyboard.type("Ferry\n")
    for tab in tabs:
        await expect(tab.locator(".bubble")).to_have_text(["Plans", "From the fourth"])
        await expect(tab.locator("h1")).to_have_text("Ferry")
    await button(page, "Delete this chat").click()
    await button(page, "Delete").click()
    await expect(page.get_by_title("web:trip")).to_have_count(0)
    await expect(tabs[-1].locator(".item")).to_have_count(0)
    await expect(tabs[-1].locator("h1")).to_have_text("New chat")
