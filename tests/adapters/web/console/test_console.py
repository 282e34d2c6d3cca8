"""The console in a real Chromium, against a whole bot."""

import pytest
from playwright.async_api import expect

from bot.core.feature import Feature
from bot.core.tool import tool
from bot.testing import Held, call, until
from tests.adapters.web.support import TOKEN

HOSTILE = (
    '<script>window.ran = 1</script><img src="/x" onerror="window.ran = 1"> '
    "[here](javascript:window.ran=1) ![picture](URL/picture.png)"
)


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def open_ana(page, tab):
    await page.get_by_title("test:2").click()
    await expect(page.locator("h1")).to_have_text("Ana")
    await page.get_by_role("link", name=tab, exact=True).click()


async def test_signing_out_reaches_every_tab_and_no_url_has_the_token(web, browser, visit):
    page, urls = await (await browser.new_context(locale="en-GB")).new_page(), []
    page.on("request", lambda request: urls.append(request.url))
    await page.goto(web.url)
    await page.get_by_label("Token").fill("a guess")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("not the bot's token")
    await page.get_by_label("Token").fill(TOKEN)
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message", exact=True)).to_be_focused()
    other = await visit(web, beside=page)
    await button(page, "Sign out").click()
    for tab in page, other:
        await expect(tab.get_by_label("Token")).to_be_visible()
        assert await tab.evaluate("[sessionStorage.token, localStorage.token]") == [None, None]
    assert all(url.startswith(web.url) and TOKEN not in url for url in urls)
    assert (await web.http.get("/console/api/overview", headers={"Authorization": ""})).status_code == 401


async def test_chat_shows_markdown_and_tools_live_and_after_a_reload(web, visit):
    answer = (
        "A **bold** `a*b*c` snake_case_name\n\n1. one\n   - inner\n2. two\n\n|a|b|\n|-|-|\n|1|2|\n\n```py\n# x\n```"
    )
    web.model.script(call("write_file", path="plan.md", content="Ferry"), answer)
    page = await visit(web)
    await say(page, "Write the plan")
    for _ in range(2):
        await expect(page.locator(".prose pre")).to_have_text("# x")
        await expect(page.locator(".bubble")).to_have_text("Write the plan")
        await expect(page.locator("[data-outcome=done] summary")).to_contain_text("path: plan.md")
        await expect(page.locator(".prose :is(strong, em, p code, ol ul, td)")).to_have_text(
            ["bold", "a*b*c", "inner", "1", "2"]
        )
        await web.settled()
        await page.reload()


async def test_a_message_holding_a_script_tag_stays_text(web, visit):
    web.model.default = text = HOSTILE.replace("URL", web.url)
    page, urls = await visit(web), []
    page.on("request", lambda request: urls.append(request.url))
    await say(page, text)
    await expect(page.locator(".prose")).to_contain_text("<script>window.ran = 1</script>")
    await web.settled()
    await expect(page.locator(".prose a")).to_have_text(["picture"])
    await expect(page.locator("main :is(script, img)")).to_have_count(0)
    await page.get_by_role("link", name="Cards").click()
    await page.locator(".key").first.click()
    await expect(page.locator("dialog pre").first).to_have_text(text)
    assert await page.evaluate("window.ran") is None
    assert not [url for url in urls if url.endswith(("/x", ".png"))]


async def test_an_approval_survives_a_reload_and_decides_the_call(start_web, visit):
    deployed = []

    @tool(level="approve")
    async def deploy(target: str) -> str:
        """Deploy."""
        deployed.append(target)
        return "It is live."

    web = await start_web(Feature("ops", tools=[deploy]))
    web.model.script(call("deploy", target="pro\u202ed"), "Left alone.", call("deploy", target="staging"), "Shipped.")
    page = await visit(web)
    await say(page, "Deploy")
    await expect(page.locator(".question")).to_contain_text(r"target: pro\u202ed")
    await button(page, "Deny").click()
    await expect(page.get_by_role("log")).to_contain_text("Left alone.")
    await say(page, "Staging, then")
    await expect(button(page, "Approve")).to_be_visible()
    await page.reload()
    assert not deployed
    await button(page, "Approve").click()
    await expect(page.get_by_role("log")).to_contain_text("Shipped.")
    assert deployed == ["staging"]
    await expect(page.locator(".tool summary")).to_contain_text(["✕deployDenied", "✓deploy"])
    await expect(page.locator(".question button")).to_have_count(0)


@pytest.mark.parametrize("asks", ["during the turn", "after it", "after a reload"])
async def test_a_background_agent_can_be_approved_once_its_turn_has_ended(start_web, visit, asks):
    agents = {"main": {"tools": [{"agent": "worker", "description": "Works"}]}, "worker": {"tools": ["recall"]}}
    web = await start_web(agents=agents, gate=[{"tool": "recall", "level": "confirm"}])
    web.model.script(call("worker", request="Dig"), held := Held(call("recall", query="ferry")), "On it.")
    page = await visit(web)
    await say(page, "Go")
    await held.reached.wait()
    if asks == "during the turn":
        held.release()
        await expect(button(page, "Approve")).to_be_visible()
    web.clock.advance(11)
    await web.clock.run_until(page.get_by_role("log").get_by_text("On it.").count, step=0.01)
    await expect(button(page, "Stop")).to_be_hidden()
    if asks == "after a reload":
        await page.reload()
    held.release()
    await button(page, "Approve").click()
    await until(lambda: any("Nothing found" in seen.last for seen in web.model.requests))
    assert await button(page, "Approve").count() <= 1


async def test_a_reminder_pings_with_working_buttons(web, visit):
    page = await visit(web)
    await say(page, "/remind 10m tea")
    await expect(page.locator(".ping")).to_contain_text("tea")
    await web.advance(minutes=10)
    await page.reload()
    await button(page, "Done").click()
    await expect(page.locator(".ping").last).to_contain_text("Done: tea")
    await expect(button(page, "Done")).to_have_count(0)


async def test_a_key_is_good_only_in_its_own_conversation(web):
    await web.ana.say("Mine")
    await web.bo.say("His")
    (ana, key), (bo, _) = web.sql("SELECT conversation_id, min(key) FROM events GROUP BY 1 ORDER BY 1")
    responses = [await web.http.get(f"/console/api/conversations/{each}/events/{key:x}") for each in (ana, bo, 99)]
    assert [response.status_code for response in responses] == [200, 404, 404]


async def test_another_platforms_chat_pages_back_and_is_read_only(web, visit):
    for number in range(35):
        await web.ana.say(f"Note {number}")
    page = await visit(web)
    await open_ana(page, "Chat")
    await button(page, "Show earlier messages").click()
    await web.ana.say("Note 35")
    await expect(page.locator(".bubble")).to_have_text([f"AnaNote {number}" for number in range(36)])
    await expect(page.locator("textarea")).to_have_count(0)


async def test_in_chinese_on_a_phone(web, visit):
    web.model.script("x" * 400 + "\n```\n" + "y" * 400 + "\n```")
    await web.chat("你好")
    page = await visit(web, locale="zh-CN", viewport={"width": 360, "height": 700})
    await expect(page.locator(".prose pre")).to_be_visible()
    assert await page.evaluate("[...document.querySelectorAll('html, .scroll')].map(e => e.scrollWidth <= 360)") == [
        True,
        True,
    ]
    await button(page, "菜单").click()
    await page.get_by_role("link", name="任务").click()
    await expect(page.get_by_text("没有任务")).to_be_visible()
    await expect(page.locator(".sidebar")).to_be_hidden()
    await page.set_viewport_size({"width": 844, "height": 340})
    await button(page, "菜单").click()
    await page.get_by_title("web:main").click()
    await expect(page.locator("textarea")).to_be_in_viewport()
