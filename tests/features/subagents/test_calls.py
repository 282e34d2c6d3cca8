import json
import re

from bot import Feature, tool
from bot.agent import child
from bot.core.host import Context
from bot.features.subagents import run_isolated
from bot.testing import Reply, call

CHECKER = {"agent": "checker", "description": "Checks facts", "async": False}


def agents(reference=(), **checker):
    return {"main": {"tools": ["*", CHECKER | dict(reference)]}, "checker": {"model": "small", **checker}}


def children(bot):
    return [seen for seen in bot.model.requests if seen.body["model"] == "small"]


def key_of(bot, text):
    return f"{bot.sql('SELECT key FROM events WHERE content = ?', text)[0][0]:x}"


async def delegate(bot, *steps, name="checker", **arguments):
    bot.model.script(call(name, **{"request": "Check it"} | arguments), *steps, "Done.")
    await bot.ana.say("Go")
    return bot.model.last.results[0]


async def test_a_child_has_its_own_model_prompt_and_namespace_and_no_tools(start, tmp_path):
    (tmp_path / "checker.md").write_text("You doubt everything.")
    bot = await start(agents=agents(system_prompt={"files": "checker.md"}))
    await bot.ana.say("My cat is Miso")
    assert await delegate(bot, "It holds.") == "It holds."
    [seen] = children(bot)
    assert not seen.tools and "You doubt everything." in seen.prompt and "Miso" not in seen.prompt
    assert bot.ana.replies == ["Noted.", "Done."]
    assert bot.sql("SELECT content FROM events WHERE namespace = 'agent:checker/'") == [("Check it",), ("It holds.",)]


async def test_it_sees_the_events_named_or_else_the_last_five(start):
    bot = await start(agents=agents({"event_params": ["event_keys"]}))
    for text in ("alpha", "beta", "gamma"):
        await bot.ana.say(text)
    await delegate(bot, "Fine.")
    await delegate(bot, "Fine.", event_keys=[f"evt_{key_of(bot, 'alpha')}"])
    shown = [re.findall(r'"event_summary": "(.*?)"', seen.prompt) for seen in children(bot)]
    assert shown == [["beta", "Noted.", "gamma", "Noted.", "Go"], ["alpha"]]


async def test_another_conversations_key_is_refused(start):
    bot = await start(agents=agents({"event_params": ["event_keys"]}))
    await bot.bo.say("my job offer")
    assert "No event here" in await delegate(bot, event_keys=[key_of(bot, "my job offer")])
    assert not children(bot)


async def test_extra_parameters_are_checked_and_travel_as_json(start):
    bot = await start(agents=agents({"extra_params": [{"name": "depth", "enum": ["quick", "deep"]}]}))
    assert "Invalid depth" in await delegate(bot, depth="bottomless")
    assert "Invalid arguments" in await delegate(bot, colour="red")
    assert "at most 20,000" in await delegate(bot, request="x" * 20_001)
    await delegate(bot, "Fine.", depth="deep")
    assert children(bot)[0].last.endswith('{"request": "Check it", "depth": "deep"}')


async def test_depth_is_bounded(start):
    bot = await start(agents=agents(tools=[CHECKER | {"async": True}]))
    again = call("checker", request="Again")
    await delegate(bot, again, again, again, lambda seen: seen.results[0], "Two.", "One.")
    assert "only 3 deep" in children(bot)[4].last
    assert not bot.sql("SELECT 1 FROM tasks"), "a child's own calls are waited for"


async def test_one_call_may_use_only_so_many_children(start):
    bot = await start(agents=agents(tools=[CHECKER]))
    await delegate(bot, Reply(calls=[("checker", {"request": f"Part {n}"}) for n in range(20)]), *["Fine."] * 12)
    results = children(bot)[-1].results
    assert results.count("Fine.") == 11 and sum("only 12 agents" in result for result in results) == 9
    assert await delegate(bot, "Afresh.") == "Afresh."


async def test_one_call_may_spend_only_so_many_tokens(start, monkeypatch):
    monkeypatch.setattr(child, "MAX_TOKENS", 1000)
    bot = await start(agents=agents(tools=["recall"]))
    bot.model.default = lambda seen: call("recall", query="more") if seen.body["model"] == "small" else "Done."
    bot.model.script(call("checker", request="Check it"))
    await bot.ana.say("Go")
    assert "used their 1,000 tokens" in bot.model.last.last and 1 < len(children(bot)) < 5


async def test_a_child_has_no_more_rights_than_its_caller(start):
    bot = await start(agents=agents(tools=["exec", "recall"]), access={"policy": "open"})
    bot.model.script(call("checker", request="Check it"), "Fine.", "Done.")
    await bot.person(900).say("Go")
    assert children(bot)[0].tools == ["recall"]


async def test_orchestrate_costs_nothing_until_it_is_configured(start):
    bot = await start()
    await bot.ana.say("The locker code is 4417")
    assert "orchestrate" not in bot.model.last.prompt and "knowledge" not in bot.model.last.tools
    await bot.restart(agents={"main": {"tools": ["*", {"agent": "recall"}, {"agent": "knowledge"}]}})
    steps = call("recall", query="locker code"), lambda seen: f"Found: {seen.results[0]}"
    bot.model.script(call("recall", query="Which code?", orchestrate=True), *steps, "Done.")
    await bot.ana.say("Go")
    result = json.loads(bot.model.last.results[0])
    assert result["mode"] == "orchestrate" and "4417" in result["message"]
    assert "orchestrate" in bot.model.last.prompt and "orchestrate" not in bot.model.requests[-2].prompt


async def test_knowledge_gets_the_skills_and_the_web_and_nothing_that_writes(start):
    bot = await start(agents={"main": {"tools": ["*", {"agent": "knowledge"}]}, "knowledge": {"model": "small"}})
    assert json.loads(await delegate(bot, "Found.", name="knowledge"))["output"] == "Found."
    [seen] = children(bot)
    assert seen.tools == ["run_skill", "web_fetch", "web_search"] and "translate" in seen.prompt


async def test_an_assembly_has_its_own_tools_gate_and_namespace(start):
    @tool
    async def stamp() -> str:
        """Stamp it."""
        return "Stamped."

    @tool(level="always")
    async def clerk(ctx: Context, allowed: bool) -> str:
        """Ask the clerk."""
        gate = {"*": "always" if allowed else "deny"}
        return await run_isolated(ctx, "office", "Stamp this", system="You are a clerk.", tools=[stamp], gate=gate)

    bot = await start(Feature("office", tools=[clerk]), gate=[{"tool": "stamp", "level": "deny"}])
    for allowed, expected in (True, "Stamped."), (False, "Blocked"):
        bot.model.script(call("clerk", allowed=allowed), call("stamp"), lambda seen: seen.results[0], "Done.")
        await bot.ana.say("Go")
        assert expected in bot.model.last.results[0]
    seen = bot.model.requests[1]
    assert seen.tools == ["stamp"] and seen.messages[0]["content"] == "You are a clerk." and len(seen.messages) == 2
    assert bot.sql("SELECT DISTINCT namespace FROM events ORDER BY 1") == [("",), ("plugin:office/",)]


async def test_a_child_is_shown_only_what_features_write_for_children(start):
    class Rules(Feature):
        async def prompt(self, ctx):
            return "Greet the person."

        async def child_prompt(self, ctx):
            return f"Be brief, {ctx.agent.model}."

    bot = await start(Rules("rules"), agents=agents())
    await delegate(bot, "It holds.")
    [seen] = children(bot)
    assert "Be brief, small." in seen.prompt and "Greet the person." not in seen.prompt
    assert "Be brief" not in bot.model.last.prompt
