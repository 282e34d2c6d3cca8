"""Watches in a whole bot: silence, changes, failures, kills, limits and rights."""

import asyncio
import json

import pytest
from aiohttp import web

from bot.core.adapter import Blocked
from bot.features.watches import checking, sources, tools
from bot.testing import ANA, GROUP, STRANGER, call, until, workspace_in
from tests.features.watches.conftest import changes, check


def shop(site, price, clock="12:00:00"):
    site.serve("/", f"<html><h1>Kettle</h1><p>Price: {price}</p><p>{clock}</p></html>", Content_Type="text/html")


def feed(site, *titles):
    items = "".join(f"<item><title>{each}</title><link>http://news.test/{each}</link></item>" for each in titles)
    site.serve("/", f"<rss version='2.0'><channel>{items}</channel></rss>", Content_Type="application/rss+xml")


async def watch_text(bot, site, text="calm", person=None):
    site.serve("/", text)
    return await (person or bot.ana).use("watch", url=site.url, every="5m", prompt="Tell me of storms")


async def test_a_page_costs_nothing_until_its_price_changes(bot, site):
    shop(site, "£49")
    await bot.ana.use("watch", url=site.url, every="5m", prompt="Tell me if it is under £40")
    assert "🔖 Watch #1" in bot.ana.replies[-1]
    before = len(bot.model.requests), len(bot.ana.replies)
    shop(site, "£49", "17:05:09")
    await check(bot)
    assert (len(bot.model.requests), len(bot.ana.replies)) == before and len(site.requests) == 2

    bot.model.script("NO_REPLY", "It is £39 now.")
    for price in "£45", "£39", "£39":
        shop(site, price)
        await check(bot)
    assert bot.ana.replies[before[1] :] == ["It is £39 now."] and "under £40" in bot.model.last.prompt
    assert "+ Price: £39\n- Price: £45" in changes(bot)[1]
    assert bot.sql("SELECT 1 FROM events WHERE instr(content, '+ Price') AND json_extract(details, '$.outside')")


async def test_a_feeds_change_is_its_new_entries(bot, site):
    feed(site, "b", "a")
    await bot.ana.use("watch", url=site.url, every="5m")
    for titles in ["b"], None, ["a", "b"], ["c", "a", "b"]:
        feed(site, *titles) if titles else shop(site, "back soon")
        await check(bot)
    assert changes(bot) == ["New entries: 1\n+ c · http://news.test/c"]


async def test_a_command_runs_in_the_sandbox_without_a_task(bot, needs_sandbox):
    await bot.ana.use("write_file", path="state", content="fine")
    assert "fine\n/workspace" in await bot.ana.use("watch", command="cat - state; echo; pwd", every="5m")
    await check(bot)
    await bot.kill()
    (workspace_in(bot.folder) / "state").write_text("full")
    await bot.advance(days=2)
    await bot.start()
    await check(bot, 0)
    await check(bot)
    assert changes(bot) == ["+ full\n- fine\n  /workspace"]
    assert not bot.sql("SELECT 1 FROM tasks") and not list((bot.folder / "data" / "jobs").glob("*/"))


async def test_a_command_is_ended_at_its_time_limit(bot, needs_sandbox, monkeypatch):
    monkeypatch.setattr(sources, "MAX_SECONDS", 0.2)
    assert "Timed out" in await bot.ana.use("watch", command="sleep 600")


async def test_a_kill_during_a_check_loses_nothing_and_repeats_nothing(bot, site):
    await watch_text(bot, site)

    async def hang(request):
        await asyncio.Event().wait()

    site.pages["/"] = hang
    await bot.advance(minutes=5)
    await until(lambda: len(site.requests) == 2)
    await bot.kill()
    site.serve("/", "storm")
    await bot.start()
    await check(bot, 0)
    await bot.crash()
    await check(bot)
    assert changes(bot) == ["+ storm\n- calm"] and len(site.requests) == 4


async def test_only_a_few_checks_run_at_once(bot, site):
    for number in range(6):
        site.serve(f"/{number}", "calm")
        await bot.ana.use("watch", url=f"{site.url}/{number}", every="5m")
    go_on, under_way, most = asyncio.Event(), set(), []

    async def slow(request):
        under_way.add(request.path)
        most.append(len(under_way))
        await go_on.wait()
        under_way.remove(request.path)
        return web.Response(text="calm")

    site.pages = dict.fromkeys(site.pages, slow)
    await bot.advance(minutes=15)
    await until(lambda: len(under_way) >= checking.MAX_AT_ONCE)
    go_on.set()
    await check(bot, 0)
    assert max(most) == checking.MAX_AT_ONCE and len(most) == 6


async def test_one_that_keeps_failing_says_so_once(bot, site):
    await watch_text(bot, site)
    calls, seen = len(bot.model.requests), len(bot.ana.replies)
    site.serve("/", status=503)
    for round_ in range(6):
        await check(bot)
        if round_ == 3:
            await bot.crash()
    [notice] = bot.ana.replies[seen:]
    assert "HTTP 503" in notice and "failing" in await bot.ana.say("/reminders")
    site.serve("/", "calm")
    await check(bot)
    assert "works again" in bot.ana.replies[-1] and len(bot.model.requests) == calls


async def test_a_page_that_appears_is_a_change(bot, site):
    site.serve("/", status=404)
    assert "HTTP 404" in await bot.ana.use("watch", url=site.url, every="1d")
    site.serve("/", '{"tickets": 5}', Content_Type="application/json")
    await check(bot, 1440)
    assert '+ "tickets": 5' in changes(bot)[0]


async def test_it_pauses_while_the_chat_has_blocked_the_bot(bot, site):
    async def blocked(address, message):
        raise Blocked("blocked")

    await watch_text(bot, site)
    bot.platform.on_send = blocked
    for text in "wind", "gale", "storm":
        site.serve("/", text)
        await check(bot)
    assert len(site.requests) == 2
    bot.platform.on_send = None
    await bot.ana.send("I am back")
    await check(bot)
    assert changes(bot)[1:] == ["+ storm\n- wind"]


async def test_a_clock_that_was_ahead_does_not_silence_it(bot, site):
    bot.clock.advance(86_400)
    await watch_text(bot, site)
    await bot.stop()
    bot.clock.advance(-86_400)
    await bot.start()
    await until(lambda: bot.sql("SELECT 1 FROM jobs WHERE due <= ?", bot.clock.now_ms() + 300_000))
    await check(bot)
    assert len(site.requests) == 2


async def test_they_are_listed_and_cancelled_with_the_reminders(bot, site):
    ana, bo = bot.person(ANA, GROUP), bot.person(3, GROUP)
    await ana.say("/remind 1h tea")
    await watch_text(bot, site, person=ana)
    assert "#2" in await watch_text(bot, site, person=ana)  # the same wish again is the same watch
    assert f"#2 watch, every 5 min · {site.url} · Tell me of storms" in await ana.say("/reminders")
    await bo.say("/reminders cancel 2")
    assert bot.sql("SELECT id FROM watches") == [(2,)]
    await ana.use("reminders", cancel="storms")
    await check(bot)
    assert len(site.requests) == 1 and not bot.sql("SELECT 1 FROM watch_readings")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either url or command"),
        ({"url": "http://site.test", "command": "ls"}, "not both"),
        ({"url": "ftp://site.test/a"}, "not an http"),
        ({"url": "http://inside.test/"}, "web.allow_networks"),
        ({"url": "http://site.test", "every": "5s"}, "from 1m"),
    ],
)
async def test_bad_watches_are_refused(bot, arguments, cause):
    assert cause in await bot.ana.use("watch", **arguments) and not bot.sql("SELECT 1 FROM watches")


async def test_their_number_is_limited(bot, site):
    site.serve("/", "calm")
    results = [await bot.ana.use("watch", url=f"{site.url}/?{number}") for number in range(tools.MAX_EACH + 1)]
    assert "is set" in results[-2] and "the limit" in results[-1]


async def test_a_watchs_turn_cannot_set_another(bot, site):
    await watch_text(bot, site)
    site.serve("/", "storm")
    bot.model.script(call("watch", url=site.url, every="1m"), lambda seen: seen.results[0])
    await check(bot)
    assert "a scheduled turn cannot" in bot.ana.replies[-1] and len(bot.sql("SELECT 1 FROM watches")) == 1


@pytest.mark.parametrize(
    ("path", "prompt", "asks"),
    [
        ("/given", "", False),
        ("/given", "tell me of storms", False),
        ("/given", "Report any storm warning", False),
        ("/made-up", "", True),
        ("/made-up", "tell me of storms", True),
    ],
)
async def test_after_outside_content_only_a_link_that_was_given_needs_no_yes(bot, site, path, prompt, asks):
    site.serve("/", "A page")
    site.serve("/given", "calm")
    await bot.ana.use("web_fetch", url=site.url)
    await bot.ana.say(f"Look at {site.url}/given and tell me of storms")
    bot.model.script(call("watch", url=site.url + path, prompt=prompt), "Done.")
    seen = len(bot.ana.sent)
    await bot.ana.send("Yes, keep watching it")
    [answer] = await until(lambda: bot.ana.sent[seen:])
    assert (bool(answer.buttons), len(site.requests)) == (asks, 1 if asks else 2)


async def test_without_a_sandbox_a_command_needs_an_owner(start):
    bot = await start(tasks={"sandbox": "off"})
    bot.model.script(call("watch", command="touch ran"), "Done.")
    await bot.owner.send("Go on")
    [question] = await until(lambda: [each for each in bot.owner.sent if each.buttons])
    assert not list(bot.folder.rglob("ran"))
    await bot.owner.send(question.buttons[0][0].command, pressed=True)
    await bot.owner.expect("🔖")
    assert list(bot.folder.rglob("ran"))


async def test_a_command_has_the_network_only_on_an_owners_yes(bot, site, needs_sandbox):
    site.serve("/", "calm")
    command = f"python3 -c 'import urllib.request as u; print(u.urlopen(\"http://127.0.0.1:{site.port}\").read())'"
    assert "first check failed" in await bot.owner.use("watch", command=command, every="1d")
    bot.model.script(call("watch", command=command, every="5m", network=True), "Done.")
    await bot.owner.send("It needs the network")
    [question] = await until(lambda: [each for each in bot.owner.sent if each.buttons])
    assert not site.requests
    await bot.owner.send(question.buttons[0][0].command, pressed=True)
    await bot.owner.expect("🔖 Watch #2")
    site.serve("/", "storm")
    await check(bot)
    assert changes(bot) == ["+ b'storm'\n- b'calm'"]


@pytest.mark.parametrize(
    "change",
    [
        {"tasks": {"sandbox": "off"}},
        {"tasks": {"sandbox": "off"}, "gate": [{"tool": "exec", "level": "always"}]},
        {"gate": [{"tool": "exec", "level": "deny"}]},
    ],
)
async def test_a_command_does_not_outlast_the_rules_that_let_it_in(bot, needs_sandbox, change):
    await bot.ana.use("watch", command="echo >> runs", every="5m")
    await bot.restart(**change)
    for _ in range(3):
        await check(bot)
    assert "has failed" in bot.ana.replies[-1] and (workspace_in(bot.folder) / "runs").read_text() == "\n"


async def test_guests_watch_pages_only_with_web_guests_and_never_commands(bot, site):
    await bot.restart(access={"policy": "open"})
    assert "no tool named" in await watch_text(bot, site, person=bot.person(STRANGER))
    await bot.restart(web={"guests": True})
    assert "is set" in await watch_text(bot, site, person=bot.person(STRANGER))
    assert "needs exec" in await bot.person(STRANGER).use("watch", command="ls")


async def test_its_schema_is_sent_when_the_message_asks_for_one(bot):
    await bot.ana.say("Hello")
    assert "watch" not in bot.model.last.tools
    await bot.ana.say("Tell me only if this page changes")
    assert "watch" in bot.model.last.tools


@pytest.mark.parametrize("how", ["revoke", "message", "all"])
async def test_it_is_exported_and_then_ended(bot, site, how):
    await watch_text(bot, site, "becalmed")
    [exported] = json.loads((await bot.ana.export())["watches/watches.json"])
    assert (exported["url"], exported["last_reading"]) == (site.url, "becalmed")
    if how == "revoke":
        reply = await bot.owner.say(f"/revoke test:{ANA}")
    elif how == "message":
        reply = await bot.ana.say(f"/forget {bot.sql('SELECT min(key) FROM events')[0][0]:x}")
    else:
        reply = await bot.ana.say("/forget all confirm")
    assert how == "all" or "Watches ended: 1" in reply
    assert not bot.sql("SELECT id FROM watches UNION SELECT id FROM watch_readings UNION SELECT id FROM jobs")


async def test_forgotten_words_leave_a_commands_last_output(bot, needs_sandbox):
    bot.model.script(call("write_file", path="notes", content="The safe opens with 48151623"), "Done.")
    await bot.ana.say("The safe opens with 48151623")
    await bot.ana.use("watch", command="cat notes", every="5m")
    await bot.ana.say(f"/forget {bot.sql('SELECT min(key) FROM events')[0][0]:x}")
    await check(bot)
    assert bot.sql("SELECT 1 FROM watches") and not changes(bot)
    await bot.stop()
    assert b"48151623" not in bot.database.read_bytes()
