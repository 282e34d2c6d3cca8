import asyncio

from bot import Feature
from bot.core.errors import Refused
from bot.testing import Held


async def history(web, session, **query):
    return (await web.get(f"/agent/sessions/{session}/messages", **query))["messages"]


async def test_sessions_are_listed_renamed_and_paged(web):
    await web.ana.say("Not a web session")
    await web.get("/agent/styles", session="only-looked-at")
    made = await web.post("/agent/sessions", title="Plans")
    await web.chat("First words", session="b")
    listed = (await web.get("/agent/sessions"))["sessions"]
    assert {(one["id"], one["title"]) for one in listed} == {(made["id"], "Plans"), ("b", "First words")}
    await web.http.put("/agent/sessions/b", json={"title": "Renamed"})
    assert (await web.get("/agent/sessions/b"))["title"] == "Renamed"
    await web.chat("Second", session="b")
    newest = await history(web, "b", limit=2)
    assert [(one["role"], one["content"]) for one in newest] == [("user", "Second"), ("assistant", "Noted.")]
    assert [one["content"] for one in await history(web, "b", before=newest[0]["key"])] == ["First words", "Noted."]
    assert (await web.http.get("/agent/sessions/none/messages")).status_code == 404


async def test_added_messages_keep_their_roles_and_never_split_a_turn(web):
    await web.post("/agent/sessions/main/messages", role="user", content="I like tea")
    await web.post("/agent/sessions/main/messages", role="assistant", content="So do I")
    web.model.script(held := Held())
    request = asyncio.create_task(web.chat("Hello"))
    await held.reached.wait()
    assert [message["role"] for message in web.model.last.messages] == ["system", "user", "assistant", "user"]
    assert (await web.get("/agent/sessions/main"))["state"] == "running"
    await web.post("/agent/sessions/main/messages", role="assistant", content="Meanwhile")
    held.release()
    await request
    await web.chat("And now?")
    assert web.model.last.prompt.index("Late.") < web.model.last.prompt.index("Meanwhile")
    assert len(web.model.requests) == 2


async def test_deleting_a_session_erases_it_from_the_disk(start_web):
    web = await start_web(trajectory_dump=True)
    await web.http.put("/agent/sessions/gone", json={"title": "About zanzibar"})
    await web.chat("My word is zanzibar", session="gone")
    await web.post("/agent/memory", session="gone", text="Likes zanzibar")
    await web.post("/notify", to="web:gone", text="Undelivered zanzibar")
    await web.chat("Stay", session="kept")
    await web.settled()
    assert (await web.http.delete("/agent/sessions/gone")).json()["status"] == "erased"
    assert [one["id"] for one in (await web.get("/agent/sessions"))["sessions"]] == ["kept"]
    assert (await web.http.delete("/agent/sessions/gone")).status_code == 404
    await web.stop()
    assert not [file for file in web.folder.rglob("*") if file.is_file() and b"zanzibar" in file.read_bytes()]


async def test_an_erasure_that_fails_keeps_the_title(start_web):
    class Stuck(Feature):
        async def erase_files(self, host, erasure):
            raise Refused("The disk is read-only.")

    web = await start_web(Stuck("stuck"))
    await web.http.put("/agent/sessions/plans", json={"title": "Plans"})
    assert (await web.http.delete("/agent/sessions/plans")).json()["error"] == "not_erased"
    assert (await web.get("/agent/sessions/plans"))["title"] == "Plans"
