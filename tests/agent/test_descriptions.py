import pytest

from bot.agent.registry import check_descriptions
from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.testing import call


def built_in(name, **fields):
    return {"kind": "tool", "id": name, **fields}


async def test_an_agents_list_describes_its_tools_for_that_agent_alone(start, tmp_path):
    (tmp_path / "remind.md").write_text("Use this for every deadline, at $5 each.\n")
    tools = [
        built_in("remind*", description="About reminders."),
        built_in("remind", description_file="remind.md"),
        built_in("recall", description="Look back.", description_file="unread.md"),
        built_in("a*", description="Not for sub-agents."),
        {"agent": "aide", "description": "Ask the aide."},
        "read_file",
    ]
    bot = await start(agents={"main": {"tools": tools}, "aide": {"tools": ["remind"]}})
    bot.model.script(call("aide", request="Help"), "Helped.", "Done.")
    await bot.ana.say("Ask the aide")
    await bot.settled()

    def descriptions(seen):
        return {tool["function"]["name"]: tool["function"]["description"] for tool in seen.body.get("tools", ())}

    main = descriptions(bot.model.requests[0])
    texts = [main[name] for name in ("remind", "reminders", "recall")]
    assert texts == ["Use this for every deadline, at $5 each.", "About reminders.", "Look back."]
    assert main["aide"].startswith("Ask the aide.") and main["read_file"] not in texts
    [aides] = [each for each in map(descriptions, bot.model.requests) if "aide" not in each]
    assert aides["remind"] not in texts


def test_a_missing_file_is_named(tmp_path):
    agents = {"main": {}, "aide": {"tools": [built_in("exec", description_file="shell.md")]}}
    config = Config.model_validate({"agents": agents}, context={"folder": tmp_path})
    with pytest.raises(ConfigError, match=r"shell\.md.*Create it"):
        check_descriptions(config)
    (tmp_path / "shell.md").write_text("Run things.")
    check_descriptions(config)
