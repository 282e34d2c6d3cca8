"""Each bundled skill's steps, taken by a scripted model with the real tools. The creator's are in test_drafts."""

import json
import re

import pytest
from aiohttp import web

from bot.testing import ANA, BO, GROUP, OWNER, call


def echo(seen):
    return " ".join(seen.results)


def read_talk(bot):
    return call("recall", since=bot.clock.now().date().isoformat(), event_types=["external_input"], limit=50)


async def team(bot, skill):
    assert await bot.person(OWNER, GROUP).say(f"/skills enable {skill}") == f"{skill} is on."
    return bot.person(ANA, GROUP), bot.person(BO, GROUP)


async def test_digest(bot):
    ana, bo = await team(bot, "digest")
    await bo.send("We ship on Friday", addressed=False)
    await bot.settled()
    bot.model.script(call("run_skill", name="digest"), read_talk(bot), echo)
    await ana.say("/skill digest")
    assert "Bo" in (await ana.expect("We ship on Friday")).text


async def test_standup(bot):
    ana, bo = await team(bot, "standup")

    def schedule(seen):
        text = re.search('"(Use the skill standup.*?)"', seen.results[0])[1]
        return call("remind", in_seconds=1800, run_agent=True, text=text)

    bot.model.script(call("run_skill", name="standup"), schedule, "Done, next, blocked?")
    await ana.say("/skill standup now")
    await ana.expect("Done, next, blocked?")
    await bo.send("Stuck on the login bug", addressed=False)
    await bot.settled()
    bot.model.script(call("run_skill", name="standup"), read_talk(bot), echo)
    await bot.clock.run_until(lambda: any("Stuck on the login bug" in reply for reply in ana.replies), step=60)


async def test_standup_updates_are_collected_silently(bot):
    ana, bo = await team(bot, "standup")

    def ask(seen):
        assert "`NO_REPLY`" in seen.results[0]
        return call("remind", in_seconds=60, text=re.search('"(Stand-up!.*?)"', seen.results[0], re.DOTALL)[1])

    bot.model.script(call("run_skill", name="standup"), ask, "It is set.")
    await ana.say("/skill standup set up")
    await bot.advance(minutes=1)
    question, sent = await ana.expect("⏰"), len(ana.sent)
    bot.model.script(lambda seen: "NO_REPLY" if "NO_REPLY" in str(seen.messages[-1]) else "Thanks!")
    await bo.send("Stuck on the login bug", quote=question.text, quotes_bot=True)
    await bot.settled()
    assert len(ana.sent) == sent
    bot.model.script(read_talk(bot), echo)
    assert "Stuck on the login bug" in await ana.say("Sum up the stand-up")


async def test_deploy_watch(start):
    bot = await start(gate=[{"tool": "exec", "level": "always"}])
    deploy = call("exec", command="until [ -e go ]; do sleep 0.02; done; echo DISK FULL; exit 3", timeout_seconds=1e6)
    bot.model.script(call("run_skill", name="deploy-watch"), deploy, "It is running.", lambda seen: seen.last)
    await bot.ana.say("/skill deploy-watch deploy it")
    await bot.clock.run_until(lambda: "It is running." in bot.ana.replies, step=0.2)
    [workspace] = (bot.folder / "data/workspaces").iterdir()
    (workspace / "go").touch()
    assert "DISK FULL" in (await bot.ana.expect('"exit_code": 3')).text


@pytest.fixture
async def site():
    async def handle(request):
        found = {"results": [{"title": "Ferries", "url": f"{request.url.origin()}/times", "content": "Times"}]}
        return web.Response(text=json.dumps(found) if request.path == "/search" else "The last boat is at 22:15.")

    await (runner := web.ServerRunner(web.Server(handle))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    await runner.cleanup()


async def test_research(site, start):
    bot = await start(web={"searxng": site, "allow_networks": "127.0.0.1"})
    child = (
        call("web_search", query="last ferry"),
        lambda seen: call("web_fetch", url=re.search(r"http\S+", seen.results[0])[0]),
        echo,
    )
    bot.model.script(call("run_skill", name="research", request="When is the last ferry?"), *child, echo)
    assert "22:15" in await bot.ana.say("Find out when the last ferry goes")
    assert bot.model.requests[1].tools == ["run_skill", "web_fetch", "web_search"]


async def test_translate(bot):
    await bot.ana.use("write_file", path="notes.md", content="Good morning")
    bot.model.script(
        call("run_skill", name="translate"),
        call("read_file", path="notes.md"),
        lambda seen: call("write_file", path="notes.de.md", content=seen.results[0].replace("Good morning", "Moin")),
        call("send_file", path="notes.de.md"),
    )
    await bot.ana.say("Put notes.md into German")
    assert [b"Moin" in message.file.data for message in bot.ana.sent if message.file] == [True]


async def test_translate_may_read_a_scan(bot):
    bot.model.script(call("run_skill", name="translate"), call("vision", mode="ocr", file_path="menu.pdf"))
    await bot.ana.say("Put menu.pdf into German")
    assert "does not exist" in bot.model.last.results[0]
