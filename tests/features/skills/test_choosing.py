import json

from bot.kit.tokens import estimate
from bot.testing import ANA, BO, GROUP, call, until


async def has(person, name="trips"):
    return f"Body of {name}" in await person.use("run_skill", name=name)


async def test_only_a_current_admin_changes_a_group_and_its_topics_follow(bot, install):
    install("trips")
    ana, topic = bot.person(ANA, GROUP), bot.person(BO, f"{GROUP}/7")
    assert "admins" in await ana.say("/skills enable trips")
    assert not await has(topic)
    bot.platform.admins.add(ana.sender.address)
    assert await ana.say("/skills Enable Trips") == "trips is on."
    assert await has(topic)
    bot.platform.admins.clear()
    assert "admins" in await ana.say("/skills disable trips")
    await bot.platform.gateway.moved(f"test:{GROUP}", "test:-200")
    await bot.crash()
    assert await has(bot.person(BO, "-200/9"))


async def test_a_private_choice_is_ones_own_and_is_forgotten_with_the_rest(bot, install):
    install("trips")
    await bot.ana.say("/skills disable trips")
    assert not await has(bot.ana) and "About trips" not in bot.model.last.prompt.partition("switched off")[0]
    assert await has(bot.bo)
    await bot.ana.say("/forget all confirm")
    assert await has(bot.ana)


async def test_buttons_page_and_toggle_in_place(bot, install):
    long = "长" * 30
    for name in (*(f"s{number}" for number in range(12)), long):
        install(name)
    await bot.ana.say("/skills")
    await bot.ana.press(bot.ana.sent[-1], "▶")
    assert all(len(button.command.encode()) <= 64 for row in bot.ana.sent[-1].buttons for button in row)
    assert long in bot.ana.sent[-1].text
    assert "⬜ s9" in await bot.ana.press(bot.ana.sent[-1], "s9")
    assert bot.ana.sent[-1].edits and not await has(bot.ana, "s9")


async def test_changes_on_disk_need_no_restart(bot, install):
    async def in_prompt(text):
        await bot.ana.say("Hi")
        return text in bot.model.last.messages[0]["content"]

    install("trips")
    await bot.clock.run_until(lambda: in_prompt("About trips"), step=2)
    install("skill", "name: Good Food", root="data/plugins/cook")
    states = bot.folder / "data/plugins/.plugin_states.json"
    assert "good-food" in await bot.ana.say("/skills")
    states.write_text("\ufeff" + json.dumps({"Cook": {"enabled": False}, "trips": {"enabled": False}, "_config": 1}))
    assert "owner has switched" in await bot.ana.say("/skills enable good food")
    assert not await has(bot.ana)
    states.write_text("{")
    assert "disables nothing" in await bot.ana.say("/status")
    assert await has(bot.ana)


async def test_broken_and_shadowed_skills_are_reported(bot, install):
    install("translate")
    install("odd", "run_as: never", root="data/skills/category")
    for command in "/skills", "/status":
        reply = await bot.ana.say(command)
        assert "shadowed by the builtin skill translate" in reply and "category/odd/SKILL.md: run_as" in reply
        assert str(bot.folder) not in reply


async def test_the_index_holds_only_what_the_caller_can_use(start, install):
    install("manual", "disable-model-invocation: true")
    bot = await start(access={"policy": "open"})
    await bot.person(900).say("Hi")
    assert "- translate:" in bot.model.last.prompt and not {"list_skills", "draft_skill"} & {*bot.model.last.tools}
    assert not any(f"- {name}:" in bot.model.last.prompt for name in ("manual", "digest", "deploy-watch"))
    await bot.restart(agents={"main": {"skills": {"mode": "specific", "allowed": ["Research"]}}})
    await bot.ana.say("Hi")
    assert "- research:" in bot.model.last.prompt and "- translate:" not in bot.model.last.prompt
    await bot.restart(agents={"main": {"skills": {"mode": "none"}}})
    await bot.owner.say("Hi")
    assert "run_skill" not in bot.model.last.prompt


async def test_a_long_index_keeps_to_its_share_and_the_rest_can_be_found(start, install):
    for number in range(400):
        install(f"skill-number-{number:03}")
    bot = await start()
    assert await bot.ana.use("list_skills", query="399") == "- skill-number-399: About skill-number-399"
    index = [line for line in bot.model.last.messages[0]["content"].splitlines() if line.startswith("- ")]
    assert 1200 < estimate("\n".join(index)) <= 32_000 * 0.05
    assert await has(bot.ana, "skill-number-399")


async def test_pinning(bot, install):
    install("trips")
    install("huge", body="word " * 10_000)
    assert "cannot be pinned" in await bot.ana.say("/skills pin huge")
    await bot.ana.say("/skills pin trips")
    await bot.ana.say("Hi")
    assert "Body of trips" in bot.model.last.messages[0]["content"]
    await bot.ana.say("/skills unpin trips")
    await bot.ana.say("Hi")
    assert "Body of trips" not in bot.model.last.prompt


async def test_the_command_starts_a_turn_with_the_request_and_quote(bot, install):
    install("manual", "disable-model-invocation: true")
    install("hidden", "user-invocable: false")
    assert "not run by command" in await bot.ana.say("/skill hidden")
    assert "Did you mean manual" in await bot.ana.say("/skill manul")
    assert "Only a person" in await bot.ana.use("run_skill", name="manual")
    bot.model.script(call("run_skill", name="manual"), lambda seen: seen.results[0])
    await bot.ana.say("/skill manual For Ana", quote="the quoted words")
    await until(lambda: "Body of manual." in bot.ana.replies)
    assert "For Ana" in bot.model.last.prompt and "the quoted words" in bot.model.last.prompt
