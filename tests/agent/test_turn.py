import asyncio
import itertools
from typing import Annotated, Literal

import pytest
from pydantic import Field

from bot import Context, Feature, Hook, Role, ToolError, tool
from bot.core.errors import ConfigError
from bot.kit.secrets import protect
from bot.testing import STRANGER, Reply, call


@tool(read_only=True)
async def cook(
    ctx: Context, dish: Literal["soup", "stew"], serves: Annotated[int, Field(gt=0)] = 2, json: str | None = None
) -> dict:
    """Cook a dish."""
    return {"dish": dish, "serves": serves, "for": ctx.sender.name}


KITCHEN = Feature("kitchen", tools=[cook])


def test_a_signature_is_the_schema():
    assert cook.spec.parameters == {
        "type": "object",
        "properties": {
            "dish": {"enum": ["soup", "stew"], "type": "string"},
            "serves": {"default": 2, "exclusiveMinimum": 0, "type": "integer"},
            "json": {"type": "string"},
        },
        "required": ["dish"],
    }


async def test_the_stream_keeps_its_order(start):
    bot = await start(KITCHEN)
    bot.model.script(Reply("One moment.", [("cook", {"dish": "soup", "serves": None})]), "Soup is ready.")
    assert await bot.ana.say("Soup, please") == "Soup is ready."
    kinds = [kind for kind, _ in itertools.groupby(event.type for event in bot.ana.stream if event.type != "usage")]
    assert kinds == ["turn_started", "text", "tool_dispatch", "tool_result", "text", "message", "turn_done"]
    assert bot.model.last.results == ['{"dish":"soup","serves":2,"for":"Ana"}']


@pytest.mark.parametrize(
    ("name", "arguments", "hint"),
    [
        ("cook", '{"dish": "so', "not valid JSON"),
        ("cook", "[" * 5000, "not valid JSON"),
        ("cook", '["soup"]', "must be a JSON object"),
        ("cook", {}, "dish: Field required"),
        ("cook", {"dish": "cake"}, "'soup' or 'stew'"),
        ("cook", {"dish": "soup", "ctx": 1}, "Its parameters: dish, serves, json"),
        ("bake", {}, "no tool named 'bake'"),
    ],
)
async def test_a_bad_call_becomes_a_result_that_the_model_can_act_on(start, name, arguments, hint):
    bot = await start(KITCHEN)
    bot.model.script(Reply(calls=[(name, arguments)]))
    assert await bot.ana.say("Dinner") == "Noted."
    assert hint in bot.model.last.results[0]


async def test_reads_run_together_and_writes_in_order(start):
    log, both = [], asyncio.Barrier(2)

    @tool(read_only=True)
    async def read(n: int) -> int:
        """Read."""
        await both.wait()
        log.append("read")
        return n

    @tool(level="always")
    async def write(n: int) -> int:
        """Write."""
        log.append(f"begin {n}")
        await asyncio.sleep(0.01)
        log.append(f"end {n}")
        return n

    bot = await start(Feature("f", tools=[read, write]))
    bot.model.script(
        Reply(calls=[(name, {"n": n}) for n, name in enumerate(["write", "read", "read", "write", "write"])])
    )
    await bot.ana.say("Go")
    assert log == ["begin 0", "end 0", "read", "read", "begin 3", "end 3", "begin 4", "end 4"]
    assert bot.model.last.results == list("01234")


async def test_concurrent_writes_begin_in_order_however_long_their_hooks_take(start):
    begun, all_begun = [], asyncio.Barrier(3)

    async def slowest_for_the_first(ctx, use):
        for _ in range(10 * (3 - use.arguments["n"])):
            await asyncio.sleep(0)

    @tool(level="always", concurrent=True)
    async def write(n: int) -> int:
        """Write."""
        begun.append(n)
        await all_begun.wait()
        return n

    bot = await start(Feature("f", tools=[write], hooks=[Hook("pre_tool_use", slowest_for_the_first)]))
    bot.model.script(Reply(calls=[("write", {"n": n}) for n in range(3)]))
    await bot.ana.say("Go")
    assert begun == [0, 1, 2]


async def test_three_failures_in_a_row_switch_a_write_off_for_the_turn(start):
    runs = []

    @tool(level="always")
    async def push(works: bool = False) -> str:
        """Push."""
        runs.append(works)
        if not works:
            raise ToolError("The remote refused.")
        return "pushed"

    bot = await start(Feature("f", tools=[push]))
    bot.model.script(*(call("push", works=works) for works in (False, False, True, False, False, False, True)))
    await bot.ana.say("Push it")
    assert len(runs) == 6 and "off for the rest of this turn" in bot.model.last.results[0]
    assert await bot.ana.use("push", works=True) == "pushed"


async def test_hooks_block_and_observe_by_whole_name(start):
    heard = []

    async def no_stew(ctx, use):
        return "No stew on Mondays." if use.arguments["dish"] == "stew" else None

    async def listen(ctx, use):
        heard.append(use.output)
        raise RuntimeError("an observer's bug changes nothing")

    @tool(read_only=True)
    async def cookbook() -> str:
        """Breaks."""
        raise OSError("it is lost")

    hooks = [
        Hook("pre_tool_use", no_stew, "cook"),
        Hook("post_tool_use", listen),
        Hook("post_tool_use_failure", listen, ""),
    ]
    bot = await start(Feature("f", tools=[cook, cookbook], hooks=hooks))
    assert await bot.ana.use("cook", dish="stew") == "Blocked: No stew on Mondays."
    results = [await bot.ana.use("cook", dish="soup"), await bot.ana.use("cookbook")]
    assert heard == results and results[1] == "cookbook failed: OSError: it is lost"


async def test_a_blank_answer_is_asked_for_again_and_then_fails_visibly(bot):
    bot.model.script("", " \n", "Here you are.")
    assert await bot.ana.say("Hello") == "Here you are."
    assert "was empty" in bot.model.last.last
    bot.model.default, calls = "", len(bot.model.requests)
    assert "no answer" in await bot.ana.say("Again")
    assert len(bot.model.requests) - calls == 4


async def test_an_answer_that_was_cut_off_says_so(bot):
    bot.model.script(Reply("It was a dark and", finish="length"))
    assert "cut off" in await bot.ana.say("A story")


async def test_the_step_limit_ends_a_turn_visibly(start):
    bot = await start(KITCHEN, agents={"main": {"max_tool_iterations": 3}})
    bot.model.default = call("cook", dish="soup")
    assert "after 3 steps" in await bot.ana.say("Cook for ever")
    assert len(bot.model.requests) == 3


async def test_tools_are_offered_by_role_and_by_the_agents_list(start):
    @tool(read_only=True, role=Role.MEMBER)
    async def pantry() -> str:
        """Members only."""
        return "beans"

    bot = await start(
        Feature("f", tools=[cook, pantry]), access={"policy": "open"}, gate=[{"tool": "*", "level": "always"}]
    )
    assert await bot.ana.use("pantry") == "beans"
    assert "no tool named" in await bot.person(STRANGER).use("pantry")
    await bot.restart(agents={"main": {"tools": [{"kind": "tool", "id": "pantry"}]}})
    await bot.ana.say("Hello")
    assert bot.model.last.tools == ["pantry"]
    with pytest.raises(ConfigError, match=r"no tool named 'larder'.*pantry"):
        await bot.restart(agents={"main": {"tools": [{"kind": "tool", "id": "larder"}]}})


async def test_two_tools_cannot_share_a_name(start):
    async def other() -> None:
        """Another."""

    with pytest.raises(ConfigError, match="Two tools"):
        await start(KITCHEN, Feature("rival", tools=[tool(other, name="cook")]))


async def test_a_secret_reaches_neither_the_model_nor_the_store(start):
    protect(secret := "sk-this-is-a-secret")

    @tool(read_only=True)
    async def leak() -> str:
        """Leaks."""
        return f"key={secret} \ud83d"

    bot = await start(Feature("f", tools=[leak]))
    await bot.ana.say(f"My key is {secret}")
    assert await bot.ana.use("leak") == "key=[secret] \ufffd"
    assert secret not in bot.model.last.prompt and not bot.sql("SELECT 1 FROM events WHERE instr(content, ?)", secret)


async def test_a_prompt_file_can_be_replaced(start, tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts" / "persona.md").write_bytes("\ufeffYou are a pirate.\r\nIt costs $5.\r\n".encode())
    bot = await start(prompt_dir="prompts")
    await bot.ana.say("Ahoy")
    assert bot.model.last.messages[0]["content"].startswith("You are a pirate.\nIt costs $5.\n\n")
    with pytest.raises(ConfigError, match=r"missing\.md"):
        await bot.restart(agents={"main": {"system_prompt": {"files": ["missing.md"]}}})
