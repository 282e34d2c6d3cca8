from tests.adapters.web.support import TOKEN, first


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


async def test_run_agent_gives_a_ping_a_turn_that_may_stay_silent(web):
    web.model.script("NO_REPLY", "The build is broken.")
    for text in "Build passed", "Build failed":
        await web.post("/notify", to="test:2", text=text, run_agent=True)
        await web.settled()
    assert web.ana.replies == ["The build is broken."] and "Build failed" in web.model.last.prompt
