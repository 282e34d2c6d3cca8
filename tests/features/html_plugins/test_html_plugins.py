"""HTML plugins: their sandbox and bridge in Chromium, and the limits of each call over HTTP."""

import asyncio
import json

import pytest
from aiohttp import web as server
from playwright.async_api import expect

from bot.core.errors import Refused
from bot.features.html_plugins import pages, routes
from bot.testing import Reply, call
from tests.adapters.web.support import TOKEN

NO_TOKEN = {"Authorization": ""}


@pytest.fixture
async def service():
    """A local service, which keeps the requests that it got in `seen`."""

    async def handle(request):
        runner.seen.append(request)
        match request.path:
            case "/api/moved":
                return server.Response(status=302, headers={"Location": "/api/elsewhere"})
            case "/api/huge":
                return server.Response(body=b"x" * (routes.MAX_CALL_BYTES + 1))
            case "/api/slow":
                await asyncio.Event().wait()
        return server.json_response({"method": request.method, "path": request.path_qs, "got": await request.text()})

    class Runner(server.ServerRunner):
        seen = []

    await (runner := Runner(server.Server(handle), shutdown_timeout=0.05)).setup()
    await server.TCPSite(runner, "127.0.0.1", 0).start()
    runner.url = f"http://127.0.0.1:{runner.addresses[0][1]}/api"
    yield runner
    await runner.cleanup()


async def frame_of(page):
    await expect(page.frame_locator("iframe").locator("p").first).to_be_attached()
    return page.frames[1]


async def forward(web, path, service="notes", **fields):
    return await web.http.post("/console/api/plugins/demo/call", json={"service": service, "path": path, **fields})


async def test_the_bundled_example_chats_as_a_guest_in_its_own_conversation(web, visit):
    await web.chat("The owner's secret")
    assert "exec" in web.model.last.tools
    web.model.script("Capital of Peru? | Lima")
    page = await visit(web, "#/plugins")
    await page.get_by_role("link", name="Flashcards").click()
    frame = page.frame_locator("iframe")
    await frame.get_by_label("Topic").fill("Capitals")
    await frame.get_by_role("button").click()
    await frame.get_by_text("Capital of Peru?").click()
    await expect(frame.get_by_text("Lima")).to_be_visible()
    assert not {"exec", "write_file"} & {*web.model.last.tools} and "secret" not in web.model.last.prompt
    assert web.sql("SELECT sender FROM events WHERE content LIKE '%Capitals'") == [("plugin:flashcards",)]


async def test_the_bridge_comes_first_and_reaches_a_declared_service(web, visit, add_plugin, service):
    page = "\ufeff<!-- mine -->\r\n<!DOCTYPE html><script src=app.js></script><head></head><p>Hello"
    module = add_plugin("My Demo", page, services={"notes": service.url})
    (module / "app.js").write_text("window.early = platform.api.call('notes', '/a?b=1', {method: 'POST', body: [1]})")
    frame = await frame_of(await visit(web, "#/plugins/my-demo"))
    assert await frame.evaluate("early") == {
        "status": 200,
        "body": {"method": "POST", "path": "/api/a?b=1", "got": "[1]"},
    }
    assert TOKEN not in str(service.seen[0].headers)
    assert await frame.evaluate("[document.compatMode, document.scripts.length]") == ["CSS1Compat", 2]
    assert "no such service" in await frame.evaluate("platform.api.call('other', '/').catch(error => error.message)")
    assert await frame.evaluate("platform.ai.chat('Hi', 'socratic')") == "Noted."
    assert web.host.prompts.get("style-socratic.md") in web.model.last.prompt


async def test_a_page_has_no_origin_storage_or_network_even_when_opened_directly(web, visit, add_plugin, service):
    add_plugin("demo")
    page = await visit(web, "#/plugins/demo")
    probe = """async (url) => [origin, ...await Promise.all([
        () => parent.sessionStorage.token,
        () => localStorage.length,
        () => fetch(url, {mode: "no-cors"}),
        () => Object.assign(new Image(), {src: url}).decode(),
    ].map(async (attempt) => { try { await attempt(); return "allowed" } catch { return "refused" } }))]"""
    frame = await frame_of(page)
    url = frame.url
    assert await frame.evaluate(probe, service.url) == ["null", *["refused"] * 4]
    async with page.expect_console_message(lambda message: "frame-src" in message.text):
        await frame.evaluate("url => setTimeout(() => location = url)", service.url)
    await page.goto(url)
    assert await page.evaluate(probe, service.url) == ["null", *["refused"] * 4]
    assert "from the console" in await page.evaluate("platform.ai.chat('Hi').catch(error => error.message)")
    assert not service.seen and TOKEN not in url


async def test_a_ticket_opens_only_its_own_plugins_files(web, add_plugin):
    module = add_plugin("demo")
    add_plugin("other")
    (module.parent / "private.txt").write_text("private")
    (module / "link.txt").symlink_to(module.parent / "private.txt")
    url = (await web.get("/console/api/plugins/demo"))["url"]
    assert (await web.http.get(url, headers=NO_TOKEN)).status_code == 200
    names = ("%2e%2e/private.txt", "link.txt", "a%00", "x" * 300)
    for wrong in (url.replace("demo", "other"), *(url.replace("index.html", name) for name in names)):
        assert (await web.http.get(wrong, headers=NO_TOKEN)).status_code == 404


async def test_the_limits_of_a_call(web, add_plugin, service, monkeypatch):
    add_plugin("demo", services={"notes": service.url, "bot": f"http://localhost:{web.port}"})
    assert (await forward(web, "/moved")).json()["status"] == 302
    assert (await forward(web, "/agent/sessions", "bot")).json()["error"] == "forbidden_service"
    for path in ("/../admin", "/%2E%2e/admin", "no-slash"):
        assert (await forward(web, path)).status_code == 400
    assert (await forward(web, "/", body="x" * 2**20)).status_code == 413
    assert [request.path for request in service.seen] == ["/api/moved"]
    assert "over 1 MiB" in (await forward(web, "/huge")).json()["message"]
    monkeypatch.setattr(routes, "CALL_SECONDS", 0.05)
    assert "took over" in (await forward(web, "/slow")).json()["message"]
    assert (await web.http.post("/console/api/plugins/demo/chat", json={"prompt": "/export"})).status_code == 400


@pytest.mark.parametrize("url", ["http://notes.invalid:80", "http://192.0.2.1:80", "file:///x", "http://127.0.0.1"])
def test_only_a_loopback_service_can_be_declared(url):
    with pytest.raises(Refused, match=r"services: notes: .*on this machine"):
        pages.parse_manifest("demo", json.dumps({"services": {"notes": url}}).encode())


async def test_switches_and_broken_manifests_apply_without_a_restart(start_web, add_plugin):
    module = add_plugin("demo")
    add_plugin("typo", titel="Oops")
    web = await start_web()
    assert "plugin" not in (await web.owner.say("/status")).lower()
    listed = await web.get("/console/api/plugins")
    assert [each["id"] for each in listed["plugins"]] == ["demo", "flashcards"]
    assert "Did you mean 'title'" in listed["problems"][0]
    (module.parents[1] / ".plugin_states.json").write_text('{"Demo": {"enabled": false}}')
    assert (await web.http.get(listed["plugins"][0]["url"])).status_code == 404
    assert (await web.http.post("/console/api/plugins/demo/chat", json={"prompt": "Hi"})).status_code == 404


async def test_the_skill_writes_a_draft_that_only_the_owner_installs(web, visit):
    files = {"module/index.html": "<p>Dice</p>", "module/manifest.json": '{"title": "Roller"}', "agent/dice.py": "1"}
    writes = [("write_file", {"path": f"plugins/dice/{name}", "content": text}) for name, text in files.items()]
    web.model.script(call("run_skill", name="plugin-creator"), Reply(calls=writes), "Install it under Plugins.")
    await web.owner.say("Make me a dice roller")
    assert not (installed := web.folder / "data/plugins/dice").exists()
    page = await visit(web, "#/plugins")
    await page.get_by_role("button", name="Review").click()
    await expect(page.locator("dialog pre")).to_have_text("<p>Dice</p>")

    await web.owner.use("write_file", path="plugins/dice/module/index.html", content="<p>Changed</p>")
    await page.get_by_role("button", name="Install").click()
    await expect(page.get_by_role("alert")).to_contain_text("has changed")
    assert not installed.exists()

    await page.keyboard.press("Escape")
    await page.get_by_role("button", name="Review").click()
    await page.get_by_role("button", name="Install").click()
    await expect(page.frame_locator("iframe").locator("p")).to_have_text("Changed")
    assert sorted(path.name for path in installed.rglob("*")) == ["index.html", "manifest.json", "module"]
    assert await web.get("/console/api/plugin-drafts") == {"drafts": []}
