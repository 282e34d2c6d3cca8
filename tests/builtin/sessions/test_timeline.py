"""The timeline as the console's routes give it."""

import asyncio
import io
import json
import random
import re
import secrets
import zipfile

import pytest

from bot import Feature, Outgoing, tool
from bot.builtin.sessions import markup, posts
from bot.testing import Held, call, until, workspace_in
from tests.adapters.web.support import first


class Tab:
    """Follows a session as the page does."""

    def __init__(self, web, conversation_id):
        self.web, self.id, self.at = web, conversation_id, f"/console/api/conversations/{conversation_id}"

    @classmethod
    async def open(cls, web, session="main", **fields):
        return cls(web, (await web.post("/console/api/open", session=session, **fields))["id"])

    async def items(self, kind=None, **stretch):
        snapshot = await self.web.post(f"{self.at}/timeline", **stretch)
        return [item for item in snapshot["changed"] if kind in (None, item["kind"])]

    async def say(self, text, **fields):
        await self.web.post(f"{self.at}/say", **{"id": secrets.token_hex(16), "text": text, **fields})

    async def run(self, text, **fields):
        await self.say(text, **fields)
        await self.web.settled()

    async def upload(self, name, data):
        ref = secrets.token_hex(16)
        (await self.web.http.put(f"{self.at}/uploads/{ref}", params={"name": name}, content=data)).raise_for_status()
        return ref

    async def download(self, item):
        return (await self.web.http.get(f"{self.at}/posts/{item['files'][0]['post']}/file")).content


@tool(level="confirm", read_only=True)
async def peek(place: str) -> str:
    """Look there."""
    return f"Nothing in {place}."


async def test_calls_and_approvals_show_what_became_of_them_across_a_kill(start_web):
    web = await start_web(Feature("spy", tools=[peek]), gate=[{"tool": "exec", "level": "always"}])
    tab, both = await Tab.open(web), call("peek", place="attic")
    both.calls += call("peek", place="cellar").calls
    web.model.script(both, call("exec", command="echo oops; exit 3"), "Over.")
    await tab.say("Look")
    await until(lambda: len(web.sql("SELECT 1 FROM timeline_posts")) == 2)
    before = await tab.items()
    assert [item.get("outcome") or item.get("state") for item in before[1:]] == [
        *["awaiting_approval"] * 2,
        *["waiting"] * 2,
    ]
    assert (await web.get("/console/api/overview"))["conversations"][0]["asking"]
    await web.crash()
    assert await tab.items() == before
    for item in before[3:]:
        await web.post(f"{tab.at}/decide", question=item["question"], agreed="attic" in item["text"])
    await web.clock.run_until(lambda: tab.items("answer"), step=0.01)
    calls = await tab.items("call")
    assert [item["outcome"] for item in calls] == ["done", "rejected", "failed"]
    assert "exit_code: 3\noutput: oops" in calls[2]["text"]
    assert sorted(item["state"] for item in await tab.items("approval")) == ["approved", "rejected"]


async def test_a_cursor_gives_only_changes_and_a_message_is_stored_once(web):
    tab, message = await Tab.open(web), secrets.token_hex(16)
    web.model.script(held := Held("One."))
    await tab.say("First")
    await held.reached.wait()
    snapshot = await web.post(f"{tab.at}/timeline")
    changes = asyncio.create_task(web.post(f"{tab.at}/timeline", cursor=snapshot["cursor"]))
    for _ in range(2):
        await tab.say("Second", id=message)
    assert [(item["text"], item["waiting"]) for item in (await changes)["changed"]] == [("Second", True)]
    held.release()
    await web.settled()
    await web.crash()
    await tab.run("Second", id=message)
    after = await web.post(f"{tab.at}/timeline", cursor=snapshot["cursor"])
    assert [item["id"] for item in after["changed"]] == after["order"]
    assert [item["text"] for item in await tab.items("said")] == ["First", "Second"]


async def test_a_held_ping_shows_once_and_seeing_it_delivers_it(web):
    async def is_marked():
        return (await web.get("/console/api/overview"))["conversations"][0]["unread"]

    await web.chat("Hello")
    for text in "Noted. And built", "Deployed":
        await web.post("/notify", to="web:main", text=text)
    await web.settled()
    assert await is_marked()
    async with web.stream("/agent/sessions/main/events") as frames:  # which merges the two, and queues them again
        assert "Deployed" in (await first(frames, "posted"))["text"]
    await web.post("/notify", to="web:main", text="Third")
    await web.settled()
    items = await (await Tab.open(web)).items()
    assert [item["kind"] for item in items] == ["said", "answer", "posted", "posted", "posted"]
    assert not await is_marked() and not web.sql("SELECT 1 FROM outbox")


async def test_posts_are_exported_and_erased_and_other_platforms_have_none(web):
    await web.ana.say("/whoami")
    assert not web.sql("SELECT 1 FROM timeline_posts")
    tab = await Tab.open(web)
    web.model.script(call("write_file", path="pin.txt", content="48151623"), call("send_file", path="pin.txt"), "Sent.")
    await tab.run("My PIN is 48151623", files=[await tab.upload("../card.txt", b"Card 90210777")])
    assert "Card 90210777" in web.model.last.prompt
    await web.post(f"{tab.at}/rename", title="Bank")
    for text in "Unrelated", "/recall 48151623", "/export":
        await tab.run(text)
    said, (sent, _, export, *_) = (await tab.items("said"))[0], await tab.items("posted")
    assert (await tab.download(said), await tab.download(sent)) == (b"Card 90210777", b"48151623")
    with zipfile.ZipFile(io.BytesIO(await tab.download(export))) as archive:
        listed = json.loads(archive.read("sessions/posts.json"))
        assert "/recall 48151623" in [post["text"] for post in listed]
        assert archive.read(f"sessions/{listed[1]['file']}") == b"48151623"
        assert archive.read("sessions/title.txt") == b"Bank"
    await tab.run(f"/forget {said['key']}")
    items = await tab.items()
    assert items[0]["what"] == "erased" and "Unrelated" in str(items) and not any(item.get("files") for item in items)
    assert not re.search(b"48151623|90210777", web.database.read_bytes() + str(items).encode())
    await web.clock.run_until(asyncio.create_task(web.post(f"{tab.at}/delete")).done, step=0.1)
    assert not await tab.items() and not web.sql("SELECT 1 FROM timeline_posts")
    assert [each["address"] for each in (await web.get("/console/api/overview"))["conversations"]] == []


async def test_a_ping_or_reminder_goes_with_its_note_and_the_rest_keeps_its_order(web):
    tab = await Tab.open(web)
    await tab.run("/remind 1m tea")
    await web.advance(minutes=1)
    await web.post("/notify", to="web:main", text="up")
    await web.settled()
    for (key,) in web.sql("SELECT key FROM events ORDER BY key"):
        await tab.run(f"/forget {key:x}")
    items = await tab.items()
    assert [item["kind"] for item in items] == ["said", "posted", "mark", "mark", *["said", "posted"] * 2]
    assert not re.search("⏰|🔔", str(items))


async def test_posts_expire_with_the_messages_and_are_bounded(start_web, monkeypatch):
    monkeypatch.setattr(posts, "MAX_POSTS", 3)
    monkeypatch.setattr(posts, "MAX_FILE_BYTES", 5)
    web = await start_web()
    tab = await Tab.open(web)
    await web.host.send(tab.id, Outgoing(text="Oldest"))
    await web.advance(seconds=1)
    await tab.run("Two files", files=[await tab.upload(name, b"four") for name in "ab"])
    await web.host.send(tab.id, Outgoing(text="Newest"))
    await web.advance(days=2)
    await until(lambda: web.sql("SELECT count(*), count(file) FROM timeline_posts") == [(3, 1)])
    await tab.run("Later")
    await web.restart(agents={"main": {"memory": {"lifecycle": {"global_ttl_days": 1}}}})
    await until(lambda: not web.sql("SELECT 1 FROM timeline_posts"))


async def test_paging_back_reaches_every_message_in_order(web, monkeypatch):
    monkeypatch.setattr("bot.builtin.sessions.chat_routes.PAGE", 4)
    monkeypatch.setattr("bot.builtin.sessions.chat_routes.MAX_SIZE", 8)
    tab, texts = await Tab.open(web), [f"/help {number}" if number % 3 else f"Note {number}" for number in range(12)]
    for number, text in enumerate(texts):
        await tab.run(text)
        web.clock.advance(number % 2)
    seen, stretch = [], {"size": 4}
    while stretch:
        page = await web.post(f"{tab.at}/timeline", **stretch)
        seen = list(dict.fromkeys([*(item["text"] for item in page["changed"] if item["kind"] == "said"), *seen]))
        stretch = page["earlier"]
    assert seen == texts


async def test_a_new_chat_takes_the_browsers_language_and_zone_and_an_old_one_does_not(web):
    tab = await Tab.open(web, language="zh", zone="Asia/Shanghai")
    await tab.run("/timezone")
    await Tab.open(web, language="en", zone="Europe/Paris")
    await Tab.open(web, "other", zone="No/Such_Place")
    await tab.run("/timezone")
    replies = [str(item["body"]) for item in await tab.items("posted")]
    assert len(replies) == 2 and all("Asia/Shanghai" in reply and "时区" in reply for reply in replies)


async def test_bad_uploads_and_paths_are_refused(web):
    tab = await Tab.open(web)
    await tab.upload("large", bytes(5 * 2**20))
    upload = f"{tab.at}/uploads/{'0' * 32}?name=a"
    assert [(await web.http.put(upload, content=bytes(size))).status_code for size in (0, 21 * 2**20)] == [400, 413]
    assert (await web.http.post(f"{tab.at}/say", json={"id": "1" * 32, "files": ["0" * 32]})).status_code == 404
    assert await web.get(f"{tab.at}/workspace") == {"entries": [], "more": False}
    (folder := workspace_in(web.folder, "web:main")).mkdir(parents=True)
    (web.folder / "outside.txt").write_text("Private")
    (folder / "link").symlink_to(web.folder / "outside.txt")
    assert (await web.get(f"{tab.at}/workspace"))["entries"][0]["kind"] == "other"
    for path, status in ("link", 409), ("../../../outside.txt", 409), ("gone", 404):
        assert (await web.http.get(f"{tab.at}/workspace/file", params={"path": path})).status_code == status


def flat(nodes):
    for node in nodes:
        yield node
        yield from () if isinstance(node, str) else flat(node[2])


@pytest.mark.parametrize(
    ("text", "element"),
    [
        ("See https://a.invalid/wiki/A_(b).", ("a", {"href": (url := "https://a.invalid/wiki/A_(b)")}, [url])),
        ("见 https://a.invalid/北京，好", ("a", {"href": (url := "https://a.invalid/北京")}, [url])),
        ("**注意：**别忘了", ("strong", {}, ["注意："])),
        ("__bold__", ("strong", {}, ["bold"])),
        ("- [x] tea", ("task", {"checked": True}, [])),
        ("|a|\n|-:|\n|1|", ("td", {"class": "right"}, ["1"])),
        ("[1234567890] [abcdef12345]", ("p", {}, ["[1234567890] ", ("key", {"conversation": 7}, ["abcdef12345"])])),
    ],
)
def test_markdown(text, element):
    assert element in flat(markup.tree(text, True, {"abcdef12345": 7}))


def test_any_markdown_gives_only_harmless_elements():
    marks = [
        "*",
        "**",
        "_",
        "`",
        "```",
        "\n",
        "\n\n",
        "- ",
        "  ",
        "1. ",
        "> ",
        "# ",
        "|",
        "|-|",
        "[a](",
        "![",
        "]",
        ")",
    ]
    pieces, chance = [*marks, "javascript:x", "data:,", "https://a.invalid", "<b>", "字", "\\"], random.Random(1)
    texts = ["".join(chance.choices(pieces, k=40)) for _ in range(300)] + [
        f"{mark * 999}a{mark * 999}" for mark in marks
    ]
    elements = [node for text in texts for node in flat(markup.tree(text, True, {})) if not isinstance(node, str)]
    harmless = "p pre code em strong a ul ol li blockquote h3 h4 h5 h6 hr table thead tbody tr th td"
    assert {"li", "code", "a"} <= {name for name, _, _ in elements} <= set(harmless.split())
    assert all(attributes["href"].startswith("https://") for name, attributes, _ in elements if name == "a")
