"""Few schemas are sent, and every tool can be reached."""

from bot import Feature, tool
from bot.testing import call


def numbered(count):
    async def run(city: str) -> str:
        """Tell a forecast."""
        return f"Snow in {city}"

    return [tool(run, name=f"forecast_{number}", read_only=True) for number in range(count)]


def properties(seen, name):
    [found] = [each["function"] for each in seen.body["tools"] if each["function"]["name"] == name]
    return found["parameters"]["properties"]


async def test_an_owner_is_sent_about_a_dozen_tools(bot):
    await bot.owner.say("Hello")
    assert 10 <= len(bot.model.last.tools) <= 13 and "recall" in bot.model.last.tools


async def test_every_parameter_of_every_built_in_tool_is_described(start):
    bot = await start(data_sources={"stock": {"file": "stock.csv"}})

    def undescribed(name, schema):
        for parameter, shape in schema.get("properties", {}).items():
            yield from [] if shape.get("description") else [f"{name}.{parameter}"]
            yield from undescribed(name, shape.get("items", {}))

    tools = [each for feature in bot.host.features for each in feature.tools]
    assert len(tools) > 20 and [name for each in tools for name in undescribed(each.name, each.spec.parameters)] == []


async def test_a_tool_or_an_option_that_was_not_sent_can_be_called(bot):
    await bot.ana.use("write_file", path="a.txt", content="one\ntwo\n")
    assert await bot.ana.use("read_tail", path="a.txt", lines=1) == "two"
    assert "is set" in await bot.ana.use("remind", text="tea", in_seconds=600)
    assert "read_tail" not in bot.model.last.tools and "in_seconds" not in properties(bot.model.last, "remind")


async def test_what_the_model_loads_stays_loaded_across_a_restart_and_until_new(bot):
    await bot.ana.use("more_tools", query="grep, exec")
    loaded = bot.model.last
    assert "grep" in loaded.tools and "timeout_seconds" in properties(loaded, "exec")
    await bot.restart()
    await bot.ana.say("Thanks")
    assert bot.model.last.prompt.startswith(loaded.prompt)
    await bot.ana.say("/new")
    await bot.ana.say("Hello")
    assert "grep" not in bot.model.last.tools


async def test_a_tool_is_found_by_what_it_does(bot):
    assert "file_info" in await bot.ana.use("more_tools", query="modification time")
    assert "No tool matches" in await bot.ana.use("more_tools", query="teleport")


async def test_a_role_cannot_load_what_it_may_not_use(bot):
    await bot.ana.use("more_tools", query="draft_skill")
    assert "draft_skill" not in bot.model.last.prompt.partition("<user>")[0]


async def test_a_failed_call_brings_the_schema(bot):
    await bot.ana.use("grep", text="tea")
    assert "pattern" in properties(bot.model.last, "grep")
    await bot.ana.use("write_file", path="a.txt", content="one")
    await bot.ana.use("write_file", path="a.txt", action="delete_lines")
    assert "start_line" in properties(bot.model.last, "write_file")


async def test_a_few_added_tools_are_sent_at_once(start):
    bot = await start(Feature("f", tools=numbered(3)))
    await bot.ana.say("Hello")
    assert {"forecast_0", "forecast_2"} <= {*bot.model.last.tools}


async def test_hundreds_of_tools_are_reached_on_demand_and_never_all_sent(start):
    bot = await start(Feature("f", tools=numbered(300)))
    assert await bot.ana.use("forecast_299", city="Oslo") == "Snow in Oslo"
    assert len(bot.model.last.tools) <= 13
    for first in range(0, 300, 30):
        await bot.ana.use("more_tools", query=" ".join(f"forecast_{number}" for number in range(first, first + 30)))
        assert f"forecast_{first}" in bot.model.last.tools and len(bot.model.last.tools) <= 64


async def test_an_agent_with_its_own_list_is_sent_all_of_it(start):
    bot = await start(agents={"main": {"tools": ["grep", "exec"]}})
    await bot.ana.say("Hello")
    assert bot.model.last.tools == ["exec", "grep"] and "on_host" in properties(bot.model.last, "exec")


async def test_a_skill_brings_the_tools_that_it_names(bot):
    bot.model.script(call("run_skill", name="skill-creator"), "What should it do?")
    await bot.owner.say("Make a skill")
    assert "draft_skill" in bot.model.last.tools and "draft_skill" not in bot.model.requests[0].tools


async def test_skills_are_offered_to_a_group_once_one_is_on(bot):
    group = bot.person(1, -100)
    await group.say("Hello")
    assert "run_skill" not in bot.model.last.tools
    await group.say("/skills enable standup")
    await group.say("Hello")
    assert "run_skill" in bot.model.last.tools


async def test_the_tool_for_a_time_zone_is_sent_when_someone_says_where_they_are(bot):
    for said, is_sent in ("I'm in a hurry", False), ("I'm in Berlin now", True), ("把时区改一下", True):
        await bot.ana.say(said)
        assert ("set_timezone" in bot.model.last.tools) == is_sent


async def test_each_turn_is_offered_what_the_features_offer_it_then(start):
    class Forecasts(Feature):
        def offer(self, ctx):
            return [each for each in self.tools if each.name[-1] in ctx.inputs[0].text]

    bot = await start(Forecasts("forecasts", tools=numbered(3)))
    for wanted in ["0", "0", "12", "none", "0"]:
        await bot.ana.say(wanted)
        offered = "".join(name[-1] for name in bot.model.last.tools if name.startswith("forecast_"))
        assert offered == wanted.replace("none", "")
