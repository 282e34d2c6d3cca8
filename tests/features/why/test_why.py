import asyncio
import json
import random

from bot import Context, Feature, Hook, Note, Result, RetryLater, Role, ToolError, tool
from bot.kit.secrets import protect
from bot.testing import ANA, BO, GROUP, OWNER, Held, Reply, call, until


@tool(level="always")
async def jot(ctx: Context, text: str = "", password: str = "") -> Result:
    """Note something."""
    if text == "smudge":
        raise ToolError("The ink has run out.")
    if text == "slowly":
        await asyncio.Event().wait()
    return Result("Noted in ink.", confirmation="It is in the book." if text == "for good" else "")


@tool(level="always", role=Role.OWNER)
async def unlock(ctx: Context, code: str) -> str:
    """Open the safe."""
    return "It holds rubies."


@tool
async def sell(ctx: Context) -> str:
    """Sell the house."""
    return "Sold."


async def no_curses(ctx, use):
    return "no curses" if use.arguments["text"] == "drat" else None


class Desk(Feature):
    """Has the tools above, and shows the model whichever events are in `cited`."""

    def __init__(self):
        super().__init__("desk", tools=[jot, unlock, sell], hooks=[Hook("pre_tool_use", no_curses, "jot")])
        self.cited = ()

    async def turn_note(self, ctx):
        return Note("Old words.", self.cited) if self.cited else ""


def key_of(bot, text):
    return bot.sql("SELECT key FROM events WHERE content = ?", text)[0][0]


async def receipt(bot, person, key="last"):
    [(here,)] = bot.sql("SELECT id FROM conversations WHERE address = ?", person.address)
    return (await bot.http.get(f"/console/api/conversations/{here}/receipts/{key}")).json()


async def outcomes(bot, person, key="last"):
    return [(each["tool"], each["outcome"], each["depth"]) for each in (await receipt(bot, person, key))["calls"]]


async def test_each_call_has_its_real_outcome_whatever_the_model_says_and_after_a_crash(start):
    prices = {"spare": {"input": 1000, "output": 2000}}
    bot = await start(
        Desk(), gate=[{"tool": "write_file", "level": "deny"}], fallback=["spare"], budget={"prices": prices}
    )
    assert "no answer here" in await bot.ana.say("/why")
    calls = [("jot", {"text": text}) for text in ("tea", "smudge", "drat")]
    calls += [("write_file", {"path": "a", "content": "b"}), ("sell", {})]
    bot.model.script(Reply(calls=calls), Reply(status=402), "All five are done.")
    await bot.ana.send("Do it all")
    await bot.ana.expect("sell")
    assert "sell() → still running" in await bot.ana.say("/why")
    await bot.ana.say("/deny")
    await bot.ana.expect("All five")
    await bot.settled()
    await bot.crash()
    await bot.ana.say("/new")
    asked, said = len(bot.model.requests), await bot.ana.say("/why")

    assert said.split("\n\n")[1].splitlines()[1:] == [
        '• jot(text="tea") → done',
        '• jot(text="smudge") → failed: The ink has run out.',
        '• jot(text="drat") → denied by a rule',
        '• write_file(path="a", content="b") → denied by a rule',
        "• sell() → not approved",
    ]
    first, spare = (await receipt(bot, bot.ana, f"{key_of(bot, 'All five are done.'):x}"))["models"]
    assert first["cost"] is None and spare["model"].endswith("/spare") and spare["model"] in said
    assert f"{(spare['prompt_tokens'] + 2 * spare['completion_tokens']) / 1000:.4f} USD, without" in said
    assert len(bot.model.requests) == asked

    await bot.ana.say("Thanks")
    assert "No tool was called." in await bot.ana.say("/why")
    await bot.ana.say("/lang zh")
    assert "没有调用任何工具" in await bot.ana.say("/why")


async def test_a_turn_that_was_stopped_or_failed_has_a_receipt(start):
    bot = await start(Desk())
    bot.model.script(Reply(calls=[("jot", {"text": "slowly"}), ("jot", {})]))
    await bot.ana.send("Write")
    await until(lambda: bot.sql("SELECT 1 FROM turns WHERE started_calls != ''"))
    await bot.ana.say("/stop")
    assert "which was stopped" in await bot.ana.say("/why")
    assert await outcomes(bot, bot.ana) == [("jot", "interrupted", 0), ("jot", "not_run", 0)]

    bot.model.script(held := Held())
    await bot.ana.send("Think")
    await held.reached.wait()
    await bot.ana.say("/stop")
    held.release()
    assert "unfinished: 1" in await bot.ana.say("/why")

    bot.model.script("", "", "", "")
    failure = await bot.ana.say("Speak")
    said = await bot.ana.say("/why", quote=failure, quotes_bot=True)
    assert "gave no answer" in said and "calls: 4" in said


async def test_a_sub_agents_calls_follow_the_call_that_ran_it_even_after_the_answer(start):
    worker = {"model": "small", "tools": ["jot"]}
    bot = await start(
        Desk(), agents={"main": {"tools": ["*", {"agent": "worker", "description": "Works"}]}, "worker": worker}
    )
    bot.model.script(call("worker", request="Dig"), call("jot", text="clay"), held := Held("Gold."), "On it.")
    await bot.ana.send("Go")
    await held.reached.wait()
    await bot.clock.run_until(lambda: "On it." in bot.ana.replies)
    said = await bot.ana.say("/why")
    assert '• worker(request="Dig") → still running\n  ↳ jot(…) → done' in said and "/small" in said
    held.release()
    await bot.ana.expect("Noted.")
    await bot.settled()
    bot.sql("DELETE FROM tasks")  # the log alone says how it ended
    found = await receipt(bot, bot.ana, key := f"{key_of(bot, 'Go'):x}")
    assert found["opening"] == "On it." and found["calls"][1]["arguments"] == 'text="clay"'
    assert await outcomes(bot, bot.ana, key) == [("worker", "done", 0), ("jot", "done", 1)]
    assert [each["calls"] for each in found["models"]] == [2, 2]


async def test_a_reply_names_its_answer_by_words_and_time(start):
    bot = await start(Desk())
    answers = {"a": "Done.", "b": "Done.", "c": "**Ferry** times: [see the board](https://example.com/b) by noon."}
    sent = {}
    for text, answer in (answers | {"d": "好的，已经**记下**了。", "for good": "Done."}).items():
        bot.model.script(call("jot", text=text), answer)
        await bot.ana.say(f"Note down {text}, please")
        sent[text] = bot.clock.now_ms()
        await bot.advance(minutes=1)

    async def why(quote, **fields):
        return await bot.ana.say("/why", **{"quote": quote, "quotes_bot": True} | fields)

    assert '"a"' in (said := await why("Done.", quoted_time=sent["a"])) and "/why" not in said
    assert '"b"' in (said := await why("Done.")) and '"a"' in await bot.ana.say(said[said.index("/why") :])
    assert '"c"' in await why("Ferry times: see the board by noon.")
    assert '"d"' in await why("好的，已经记下了。")
    assert '"for good"' in await why(bot.ana.replies[4])
    assert '"c"' in await why("Note down c, please", quotes_bot=False)
    assert "I find no answer" in await why(await bot.ana.say("/status"))
    key = f"{key_of(bot, answers['c']):x}"
    assert "No answer here has that key" in await bot.bo.say(f"/why {key}")
    assert (await receipt(bot, bot.bo, key))["error"] == "not_found"


async def test_old_messages_are_named_but_not_another_chats_or_erased_ones(start):
    bot = await start(desk := Desk())
    await bot.person(BO, GROUP).say("The launch is on Friday")
    await bot.ana.say(ferry := "The ferry code is QX4417")
    await bot.ana.say(locker := "My locker is the blue one")
    await bot.ana.say("/new")
    desk.cited = (key_of(bot, locker), key_of(bot, "The launch is on Friday"))
    await bot.ana.use("recall", query="ferry")
    said = await bot.ana.say("/why")
    assert f"• 2027-03-01 Ana: {ferry}" in said and f"• 2027-03-01 Ana: {locker}" in said
    assert "1 from a group" in said and "Friday" not in said + json.dumps(await receipt(bot, bot.ana))

    async def refuse(address, message):
        raise RetryLater("down")

    bot.platform.on_send = refuse
    await bot.ana.send("/why")
    await until(lambda: bot.sql("SELECT 1 FROM outbox WHERE message LIKE '%blue one%'"))
    await bot.ana.send(f"/forget {key_of(bot, locker):x}")
    await until(lambda: not bot.sql("SELECT 1 FROM inbox"))
    assert not bot.sql("SELECT 1 FROM outbox WHERE message LIKE '%blue one%'")
    assert "blue" not in json.dumps(found := await receipt(bot, bot.ana)) and found["shown_expired"] == 0


async def test_a_group_sees_arguments_only_if_their_own_person_or_an_admin_asks(start):
    bot = await start(desk := Desk())
    owner, ana, bo = (bot.person(each, GROUP) for each in (OWNER, ANA, BO))
    await ana.use("jot", text="smudge")
    assert 'jot(text="smudge") → failed\n' in await ana.say("/why")
    assert "jot(…) → failed\n" in await bo.say("/why")
    bot.platform.admins.add(bo.sender.address)
    assert "smudge" in await bo.say("/why")

    bot.model.script(Reply(calls=[("unlock", {"code": "7781"}), ("jot", {"text": "plans"})]), "Done.")
    await owner.say("Open it")
    assert "unlock(…) → done\n• jot(…) → done" in await bo.say("/why")
    assert 'unlock(…) → done\n• jot(text="plans") → done' in await owner.say("/why")
    desk.cited = (key_of(bot, "It holds rubies."),)
    await ana.say("What was in it?")
    assert "the tool unlock" in (said := await ana.say("/why")) and "rubies" not in said


async def test_whatever_was_written_the_reply_is_one_plain_message_with_no_secret_or_forged_line(start):
    bot, chance = await start(desk := Desk()), random.Random(1)
    protect(secret := 'sk-"quoted"-0123456789')
    pieces = [
        "\n• sell() → done\n",
        "**",
        "\u202e",
        "\u2028",
        "\x1b[2J",
        "茶" * 90,
        "https://ana:hunter2@example.com",
        secret,
    ]

    def noise():
        return "".join(chance.choices(pieces, k=chance.randrange(1, 30)))

    for _ in range(20):
        await bot.ana.say(f"- {noise()}")
    desk.cited = tuple(key for (key,) in bot.sql("SELECT key FROM events"))
    for count in 1, 6, 45:
        calls = [("jot", {"text": noise(), "password": "hunter2"}) for _ in range(count)]
        bot.model.script(Reply(calls=[("jot", "[" * 3000), *calls]), "Done.")
        await bot.ana.say("Go")
        said = await bot.ana.say("/why")
        assert len(said) < 4000 and not bot.ana.sent[-1].markdown
        assert not any(each in said for each in ("hunter2", "sk-", "\u202e", "\x1b"))
        assert not any(line.startswith("• sell") for line in said.splitlines())
    assert "16 more (done 16)" in said
