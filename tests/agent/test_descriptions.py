from dataclasses import replace

import pytest

from bot.agent.descriptions import check_descriptions, described
from bot.core.chat import NOBODY, Conversation, Role
from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.host import Context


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
    host = bot.host
    ctx = Context(host, Conversation(id=1, address="test:1"), NOBODY, Role.OWNER, host.config.zone)
    plain = {tool.name: tool for feature in host.features for tool in feature.offer(ctx)}

    texts = [described(plain[name], ctx).spec.description for name in ("remind", "reminders", "recall", "aide")]
    assert texts == ["Use this for every deadline, at $5 each.", "About reminders.", "Look back.", "Ask the aide."]
    assert described(plain["remind"], ctx).spec.parameters == plain["remind"].spec.parameters
    assert described(plain["read_file"], ctx) is plain["read_file"]
    assert described(plain["remind"], replace(ctx, child=host.config.agents["aide"])) is plain["remind"]


def test_a_missing_file_is_named(tmp_path):
    agents = {"main": {}, "aide": {"tools": [built_in("exec", description_file="shell.md")]}}
    config = Config.model_validate({"agents": agents}, context={"folder": tmp_path})
    with pytest.raises(ConfigError, match=r"shell\.md.*Create it"):
        check_descriptions(config)
    (tmp_path / "shell.md").write_text("Run things.")
    check_descriptions(config)
