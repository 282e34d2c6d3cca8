"""The console's boards in a real Chromium, against a whole bot."""

import re
import time
from functools import partial

from playwright.async_api import expect

from bot import Outgoing, Undeliverable
from bot.bundled import BUNDLED
from bot.features.profile import store as profiles
from bot.testing import ANA, GROUP, STRANGER, call, until

MARKUP = '<img src="/x" onerror="window.ran = 1">'


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def row(page, text):
    return page.locator("main li", has_text=text)


async def chat_of(web, address):
    return await web.host.store.read(lambda tx: tx.find_conversation(address))


async def go(page, where):
    await page.evaluate("(hash) => { location.hash = hash }", where)


async def test_a_double_click_acts_on_one_row_and_what_destroys_asks_first(web, visit):
    async def refuse(address, part):
        if part.text.startswith("Parcel"):
            raise Undeliverable("the chat was deleted")

    web.platform.on_send = refuse
    for text in "Hello", "/remind 1h fern", "/remind 2h cactus":
        await web.ana.say(text)
    for number in range(3):
        await web.host.send((await chat_of(web, "test:2")).id, Outgoing(text=f"Parcel {number}"))
    page = await visit(web, "#/reminders")
    await button(row(page, "fern"), "Cancel").dblclick(delay=60)
    await expect(page.get_by_role("dialog")).to_contain_text("fern")
    await expect(button(page, "Keep it")).to_be_focused()
    await page.keyboard.press("Escape")
    await expect(button(row(page, "fern"), "Cancel")).to_be_focused()
    await page.keyboard.press("Enter")
    await button(page, "Cancel it").dblclick(delay=60)
    await expect(page.locator(".rows .words")).to_have_text(["cactus"])
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await page.get_by_label("Filter by name or text").fill("bo")
    await expect(page.get_by_text("Nothing matches")).to_be_visible()

    await go(page, "#/undelivered")
    await expect(row(page, "Parcel 2")).to_contain_text(re.compile("Ana.*UTC.*the chat was deleted"))
    web.platform.on_send = None
    await button(row(page, "Parcel 2"), "Retry").click()
    await expect(page.locator(".rows .words")).to_have_text(["Parcel 1", "Parcel 0"])
    await page.mouse.down(click_count=2)  # the rest of a slow double click, now over the next row
    await page.mouse.up(click_count=2)
    await button(row(page, "Parcel 0"), "Dismiss").click()
    await button(page.get_by_role("dialog"), "Dismiss").click()
    await expect(page.locator(".rows .words")).to_have_text(["Parcel 1"])
    assert [text[-8:] for text in web.ana.replies if "Parcel" in text] == ["Parcel 2"]


async def test_a_quick_second_click_counts_only_after_a_key_or_a_click_elsewhere(web, visit):
    await web.ana.say("/remind 1h fern")
    page = await visit(web, "#/reminders")
    cancel, question = button(row(page, "fern"), "Cancel"), page.get_by_role("dialog")
    devtools, instant = await page.context.new_cdp_session(page), time.time()
    box = await cancel.bounding_box()

    async def click_cancel():  # every click bears the same time, so the machine's speed does not matter
        click = {"x": box["x"] + 5, "y": box["y"] + 5, "button": "left", "clickCount": 1, "timestamp": instant}
        for kind in "mousePressed", "mouseReleased":
            await devtools.send("Input.dispatchMouseEvent", {"type": kind, **click})

    for dismiss in partial(page.keyboard.press, "Escape"), button(page, "Keep it").click:
        await click_cancel()
        await expect(question).to_be_visible()
        await dismiss()
        await expect(page.locator("dialog, [aria-busy=true]")).to_have_count(0)

    await click_cancel()
    await question.evaluate("(dialog) => dialog.close()")
    await expect(page.locator("dialog, [aria-busy=true]")).to_have_count(0)
    await click_cancel()
    assert await question.count() == 0


async def test_an_owner_mends_what_the_bot_keeps_of_a_chat(web, visit):
    topic = web.person(ANA, f"{GROUP}/5")
    await topic.say(original := f"The ferry plan\nThe locker code is 4417. {MARKUP}", group_title=MARKUP)
    for text in "/new", "/skills pin translate":
        await web.person(1, f"{GROUP}/5").say(text)
    chat = await chat_of(web, topic.address)
    for name in "diet", "home":
        await web.host.store.write(profiles.put, chat, profiles.Memory(name=name, text=f"Wrong {name}"))
    page = await visit(web, f"#/c/{chat.id}/cards")
    time = await row(page, "The ferry plan").locator("time").inner_text()
    await row(page, "The ferry plan").get_by_role("button").press("Enter")
    await expect(page.locator("dialog pre")).to_have_text(original)
    await expect(page.locator("dialog time")).to_have_text(time)
    await page.keyboard.press("Escape")

    await go(page, f"#/c/{chat.id}/search")
    await page.get_by_label("Search everything").fill("lockers")
    await page.keyboard.press("Enter")
    await expect(page.locator("mark")).to_have_text(["locker"])
    await expect(row(page, "Noted.")).to_contain_text("Near a match")

    await go(page, f"#/c/{chat.id}/profile")
    await button(row(page, "Wrong diet"), "Correct").click()
    await page.get_by_label("Belief", exact=True).fill(f"Eats fish {MARKUP}")
    await button(page, "Save").click()
    await button(row(page, "Wrong home"), "Remove").click()
    await button(page.get_by_role("dialog"), "Remove").click()
    await expect(page.locator(".rows .words")).to_have_text([f"Eats fish {MARKUP}"])

    await go(page, f"#/c/{chat.id}/instructions")
    for text in "Answer in Welsh", "A slip":
        await page.get_by_label("For this group").fill(text)
        await button(page, "Save").first.press("Enter")
        await expect(page.get_by_text("Saved ·")).to_contain_text(re.compile("^Saved"))
    await button(page, "Undo").click()
    await expect(page.get_by_label("For this group")).to_have_value("Answer in Welsh")

    await go(page, f"#/c/{chat.id}/skills")
    await page.get_by_role("switch", name="translate").click()
    await expect(page.locator(".notice")).to_contain_text(f"the whole group “{MARKUP}”")
    await expect(page.get_by_role("dialog")).to_contain_text("drops the pin")
    await button(page, "Switch off").click()
    await expect(page.get_by_role("switch", name="translate")).not_to_be_checked()
    await topic.say("Hello")
    prompt = web.model.last.prompt
    assert "Eats fish" in prompt and "Answer in Welsh" in prompt and "Wrong" not in prompt
    assert "- translate:" in prompt.partition("switched off")[2] and await page.evaluate("window.ran") is None


async def test_the_reminders_badge_counts_watches_too(start_web, visit):
    web = await start_web(gate=[{"tool": "exec", "level": "always"}])
    await web.owner.say("/remind 1h fern")
    await web.owner.use("watch", command="echo up", every="1h", prompt="Tell me")
    page = await visit(web, "#/reminders")
    await expect(page.locator("main li")).to_have_count(2)
    await expect(page.get_by_role("link", name="Reminders").locator(".badge")).to_have_text("2")


async def test_only_loaded_boards_show_and_a_running_job_is_read_and_cancelled(start_web, visit, monkeypatch):
    left_out = ("Budget", "Why", "Watches")
    monkeypatch.setattr("bot.loading.BUNDLED", [name for name in BUNDLED if not name.endswith(left_out)])
    web = await start_web(gate=[{"tool": "exec", "level": "always"}])
    page = await visit(web, "#/reminders")
    await expect(page.get_by_text("No reminders", exact=True)).to_be_visible()
    await page.get_by_role("link", name="Tasks").click()
    await expect(page.get_by_role("link", name="Usage")).to_have_count(0)
    await expect(page.get_by_text("No tasks")).to_be_visible()
    web.model.script(call("exec", command="seq 2000; sleep 600", timeout_seconds=1e6))
    await web.ana.send("Wait")
    await web.clock.run_until(lambda: web.ana.replies, step=0.2)
    await button(page, "Output").click()
    await expect(page.locator("pre.output")).to_have_text(" ".join(map(str, range(1, 2001))))
    await page.keyboard.press("Escape")
    await button(page, "Cancel").click()
    await button(page, "End it").click()
    await web.clock.run_until(row(page, "Cancelled").count, step=0.05)


async def test_people_and_spending_on_a_phone_in_chinese_and_when_the_bot_is_away(start_web, visit):
    web = await start_web(budget={"prices": {"stand-in": {"input": 1, "output": 2}}})
    await web.person(ANA, GROUP).say("Hello", group_title="W" * 200)
    await (stranger := web.person(STRANGER)).say("Hello?")
    page = await visit(web, "#/usage", locale="zh-CN", viewport={"width": 360, "height": 700})
    await expect(row(page, "Ana")).to_contain_text("USD")
    assert (await page.locator(".bar .fresh").last.bounding_box())["height"] > 50
    fits = "[...document.querySelectorAll('html, .page')].every(each => each.scrollWidth <= innerWidth)"
    assert await page.evaluate(fits)

    await page.route("**/api/people?*", lambda route: route.abort())
    await go(page, "#/people")
    await expect(page.get_by_text("未能加载")).to_be_visible()
    await page.unroute("**/api/people?*")
    await button(row(page, "User900"), "允许").click()
    assert await page.evaluate(fits)
    await button(page.get_by_role("dialog"), "允许").click()
    await until(lambda: "You have been let in" in stranger.replies[-1])
    await page.set_viewport_size({"width": 700, "height": 360})
    await button(row(page, "User900"), "撤销权限").click()
    await button(page, "禁止").click()
    await expect(page.locator("section", has_text="已禁止")).to_contain_text("User900")
    await page.route("**/api/people?*", lambda route: route.abort())
    await expect(page.get_by_text("以下内容可能已过时")).to_be_visible()


async def test_flashcards_reads_the_usual_replies_and_follows_the_theme(web, visit):
    replies = [
        "Here you are:\n\n| # | Question | Answer |\n|---|---|---|\n| 1 | Peru? | Lima |",
        "1. **Q:** Peru?\n   **A:** Lima\n\nGood luck!",
        '```json\n[{"question": "Peru?", "answer": "Lima"}]\n```',
        "1、问题：Peru? ｜ 答案：Lima",
        "- Peru? — Lima",
    ]
    page = await visit(web, "#/plugins/flashcards")
    frame = page.frame_locator("iframe")
    await frame.get_by_label("Topic").fill("Capitals")
    for reply in replies:
        web.model.script(reply)
        await frame.get_by_role("button").click()
        await expect(frame.get_by_role("button")).to_be_enabled()
        await expect(frame.locator("details > *")).to_have_text(["Peru?", "Lima"])
    await page.evaluate("document.documentElement.dataset.theme = 'dark'")
    await expect(frame.locator("body")).to_have_css("background-color", "rgb(21, 24, 26)")
