import asyncio

from prometheus_client.parser import text_string_to_metric_families

from bot import Feature
from bot.builtin.operations import count_work
from bot.core.errors import Refused
from bot.testing import Held, until
from tests.adapters.web.support import TOKEN, first, texts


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


async def test_a_tool_stays_off_everywhere_after_a_crash(web):
    await web.post("/agent/tools/toggle", name="recall", enable=False)
    await web.crash()
    await web.ana.say("Hello")
    assert "recall" not in web.model.last.tools
    assert [tool["name"] for tool in (await web.get("/agent/tools"))["tools"] if not tool["enabled"]] == ["recall"]
    await web.post("/agent/tools/toggle", name="recall", enable=True)
    await web.chat("Hello")
    assert "recall" in web.model.last.tools
    assert (await web.http.post("/agent/tools/toggle", json={"name": "nope", "enable": False})).status_code == 404


async def test_a_skill_is_switched_for_one_session(web):
    name = (await web.get("/agent/skills"))["skills"][0]["name"]
    await web.post("/agent/skills/toggle", name=name, activate=False)
    assert not (await web.get("/agent/skills"))["skills"][0]["enabled"]
    assert (await web.get("/agent/skills", session="other"))["skills"][0]["enabled"]
    assert (await web.http.post("/agent/skills/toggle", json={"name": "nope", "activate": True})).status_code == 404


async def test_memories_and_style_reach_the_prompt(web):
    await web.chat("Hello")
    plain = web.model.last.messages[0]
    await web.post("/agent/memory", name="Drink", text="Likes oolong")
    await web.chat("Hello")
    assert "Likes oolong" in web.model.last.prompt
    assert [memory["name"] for memory in (await web.get("/agent/memory"))["memories"]] == ["drink"]
    assert [(await web.http.delete("/agent/memory/DRINK")).status_code for _ in "12"] == [204, 404]
    await web.chat("Hello", style="concise")
    assert web.model.last.messages[0] != plain and (await web.get("/agent/styles"))["style"] == "concise"
    await web.post("/agent/styles", style=None)
    await web.chat("Hello")
    assert web.model.last.messages[0] == plain


async def test_a_ping_reaches_any_chat_and_its_history(web):
    await web.post("/notify", to="Test:2", text=f"\x1b[32mBuild passed\x1b[0m {TOKEN}")
    assert (await web.ana.expect("Build")).text == "🔔 Build passed [secret]"
    await web.ana.say("What happened?")
    assert "Build passed" in web.model.last.prompt and len(web.model.requests) == 1
    async with web.stream("/agent/sessions/main/events") as frames:
        await web.post("/notify", to="web:main", text="Deployed", pipeline="a field of the sender's own")
        assert (await first(frames, "posted"))["text"] == "🔔 Deployed"
    refusal = await web.http.post("/notify", json={"to": "telegram:1", "text": "Lost"})
    assert refusal.status_code == 404 and "test, web" in refusal.text


async def test_health_and_metrics_count_what_happened(web):
    web.model.script(lambda seen: web.clock.advance(3) or "Slow.")
    events = await web.chat("Hello")
    await web.post("/notify", to="web:away", text="Ping")
    await until(lambda: web.sql("SELECT 1 FROM outbox WHERE status = 'parked'"))
    health = await web.get("/health")
    assert (health["status"], health["provider"], health["counts"]["parked"]) == ("ok", "fake", 1)
    families = text_string_to_metric_families((await web.http.get("/metrics")).text)
    found = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    [usage] = [event["usage"] for event in events if event["type"] == "usage"]
    assert found["cardloop_tokens_total", "prompt"] == usage["prompt_tokens"] and texts(events) == ["Slow."]
    assert (found["cardloop_turn_seconds_bucket", "2.5"], found["cardloop_turn_seconds_bucket", "5.0"]) == (0, 1)
    assert (found["cardloop_undelivered", "parked"], found["cardloop_queue_depth", "turns"]) == (1, 0)


async def test_health_has_each_features_counts_and_outlasts_one_that_fails(start_web):
    class Habits(Feature):
        def counts(self, tx):
            return {"habits": 2, "parked": 9}

    class Faulty(Feature):
        def counts(self, tx):
            raise KeyError

    counts = (await (await start_web(Faulty("faulty"), Habits("habits"))).get("/health"))["counts"]
    assert (counts["habits"], counts["parked"], counts["tasks"], counts["reminders"]) == (2, 0, 0, 0)


async def test_the_promised_counts_are_zero_without_their_features(web):
    assert (await web.host.store.read(count_work, [])).of_features == {"tasks": 0, "reminders": 0}


async def test_the_configuration_shows_no_endpoint(web):
    config = await web.get("/agent/config")
    assert config["model"] == "stand-in" and web.model.url not in str(config)
    assert config["trajectory_dump"] is False


async def test_blank_messages_are_refused_everywhere(web):
    blank = {"role": "user", "content": " \n"}
    for path, body in ("/agent/sessions/main/messages", blank), ("/task", {"messages": [blank]}):
        response = await web.http.post(path, json=body)
        assert response.status_code == 400 and "blank" in response.json()["message"]


async def test_an_erasure_that_fails_keeps_the_title(start_web):
    class Stuck(Feature):
        async def erase_files(self, host, erasure):
            raise Refused("The disk is read-only.")

    web = await start_web(Stuck("stuck"))
    await web.http.put("/agent/sessions/plans", json={"title": "Plans"})
    assert (await web.http.delete("/agent/sessions/plans")).json()["error"] == "not_erased"
    assert (await web.get("/agent/sessions/plans"))["title"] == "Plans"
