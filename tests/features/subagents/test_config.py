import pytest

from bot.core.errors import ConfigError
from bot.kit.settings import validate
from bot.loading import config_model


def load(tmp_path, **given):
    return validate(config_model(), given, tmp_path, source="It")


def test_a_sub_agent_starts_smaller_and_a_preset_and_then_its_own_settings_override_that(tmp_path):
    given = {"main": None, "plain": None, "coder": {"preset": "Code-Assistant"}}
    given["own"] = {"preset": "code-assistant", "max_tokens": 9000, "tools": {"mode": "none"}, "memory": {"path": ""}}
    agents = load(tmp_path, agents=given).agents.values()
    assert [(each.max_tool_iterations, each.max_tokens, each.tools, each.memory.path) for each in agents] == [
        (50, None, None, ""),
        (10, 16_000, (), "agent:plain/"),
        (10, 64_000, None, "agent:coder/"),
        (10, 9000, (), ""),
    ]


async def test_qa_basic_sends_no_tools_skills_or_profile(start):
    bot = await start(agents={"main": {"preset": "qa-basic"}})
    await bot.owner.say("Hello")
    seen, config = bot.model.last, bot.host.config
    assert not seen.tools and seen.body["temperature"] == 0 and "translate" not in seen.prompt
    assert not config.profile.enabled and not config.entry_agent.workspace.enabled


def test_explicit_settings_override_qa_basic(tmp_path):
    main = {"preset": "qa-basic", "temperature": 1, "tools": {"mode": "specific", "allowed": "recall"}}
    config = load(tmp_path, agents={"main": main | {"skills": {"mode": "all"}}}, profile={"enabled": True})
    agent = config.entry_agent
    assert config.profile.enabled and agent.temperature == 1 and agent.skills.mode == "all"
    assert agent.lists("recall") and not agent.lists("exec")


@pytest.mark.parametrize(
    ("reference", "complaint"),
    [
        ({"agent": "nobody", "description": "x"}, "not among agents"),
        ({"agent": "exec"}, "a description"),
        ({"agent": "exec", "description": "x"}, "has the name of a tool"),
        ({"agent": "a b", "description": "x"}, "cannot name a tool"),
        ({"agent": "aide", "description_file": "absent.md"}, "absent.md"),
        ({"agent": "aide", "description": "x", "extra_params": [{"name": "request"}]}, "reserved"),
        ({"agent": "far", "description": "x", "remote": {"url": "http://127.0.0.1", "token_env": "FAR"}}, "not set"),
    ],
)
async def test_a_mistake_stops_the_start(start, reference, complaint):
    with pytest.raises(ConfigError, match=complaint):
        await start(agents={"main": {"tools": [reference]}, "exec": {}, "a b": {}, "aide": {}})
