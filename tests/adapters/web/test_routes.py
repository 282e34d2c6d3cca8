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


async def test_blank_messages_are_refused_everywhere(web):
    blank = {"role": "user", "content": " \n"}
    for path, body in ("/agent/sessions/main/messages", blank), ("/task", {"messages": [blank]}):
        response = await web.http.post(path, json=body)
        assert response.status_code == 400 and "blank" in response.json()["message"]
