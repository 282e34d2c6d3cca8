from bot import Context, Feature, tool
from bot.core.config import AgentConfig
from bot.core.model import Message
from bot.testing import Held, Reply, call, until

AIDE = AgentConfig.model_validate(
    {
        "model": "small",
        "max_tokens": 2000,
        "memory": {"path": "aide"},
        "tools": [{"kind": "tool", "id": "page"}, {"kind": "tool", "id": "dele*"}, {"kind": "tool", "id": "pay"}],
    }
)


@tool(level="always")
async def delegate(ctx: Context, request: str) -> str:
    """Ask the aide."""
    earlier = [Message("user", "An earlier request"), Message("assistant", "An earlier answer")]
    return await ctx.host.run_agent(ctx, AIDE, request, "You are an aide.", earlier)


@tool(read_only=True)
async def page() -> str:
    """Read a page."""
    return "words " * 150


@tool
async def pay() -> str:
    """Pay."""
    return "paid"


OFFICE = Feature("office", tools=[delegate, page, pay])


async def test_a_child_has_its_own_context_settings_and_namespace(start):
    bot = await start(OFFICE)
    bot.model.script(call("delegate", request="Read it all"), *[call("page")] * 20, "It is about words.", "Done.")
    assert await bot.ana.say("A private aside") == "Done."
    _, first, *rest, parent = bot.model.requests
    assert (first.body["model"], first.tools) == ("small", ["delegate", "page", "pay"])
    assert "An earlier answer" in first.prompt and "private aside" not in first.prompt
    assert max(len(request.prompt) for request in rest) < 4 * 2000
    assert parent.results == ["It is about words."] and "words words" not in parent.prompt
    assert "".join(event.text for event in bot.ana.stream if event.type == "text") == "Done."
    assert bot.sql("SELECT count(*), count(DISTINCT turn) FROM events WHERE namespace = 'aide'") == [(42, 1)]


async def test_a_childs_call_passes_the_gate(start):
    bot = await start(OFFICE)
    bot.model.script(
        call("delegate", request="Pay"), call("pay"), lambda seen: seen.results[0], lambda seen: seen.results[0]
    )
    await bot.ana.send("Go")
    await bot.ana.press(await bot.ana.expect("/approve"), "Deny")
    await bot.ana.expect("was rejected")


async def test_depth_time_and_model_errors_end_a_child(start):
    bot = await start(OFFICE)
    bot.model.default = lambda seen: seen.results[0] if seen.results else call("delegate", request="Pass it on")
    assert "only 3 deep" in await bot.ana.say("Go")
    bot.model.script(call("delegate", request="Fail"), Reply("Bad request", status=400))
    assert "Bad request" in await bot.ana.say("Go")
    bot.model.script(call("delegate", request="Hang"), held := Held())
    await bot.ana.send("Go")
    await held.reached.wait()
    bot.clock.advance(600)
    await until(lambda: "within 600 seconds" in bot.ana.replies[-1])
