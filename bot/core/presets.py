"""Settings that an agent starts from. Whatever the configuration says itself overrides them."""

from typing import Any

Given = dict[Any, Any]

PRESETS: dict[str, Given] = {
    "qa-basic": {"tools": [], "skills": {"mode": "none"}, "workspace": {"enabled": False}, "temperature": 0},
    "research-full": {"tools": None, "temperature": 0.3},
    "code-assistant": {"tools": None, "max_tokens": 64_000},
}
BUNDLED: dict[str, Given] = {
    "recall": {"system_prompt": {"files": "agent-recall.md"}, "tools": ["recall"]},
    "knowledge": {
        "system_prompt": {"files": "agent-knowledge.md"},
        # Patterns, because each of these may be switched off.
        "tools": ["run_skill*", "list_skills*", "web_*", "data_query*", "mcp_*"],
    },
}


def apply(config: Any) -> Any:
    """The configuration, not yet validated, with its agents filled in. What is malformed is left to validation."""
    if not (isinstance(config, dict) and isinstance(agents := config.get("agents"), dict)):
        return config
    entry = str(config.get("entry") or "main")
    agents = {name: None for name in BUNDLED if _is_called(name, agents)} | agents
    filled = {name: _over(_defaults(name, agent, entry), agent) for name, agent in agents.items()}
    has_profile = _preset(agents.get(entry)) != "qa-basic"
    return _over({} if has_profile else {"profile": {"enabled": False}}, config) | {"agents": filled}


def _defaults(name: str, agent: object, entry: str) -> Given:
    preset = PRESETS.get(_preset(agent), {})
    if name == entry:
        return preset
    own = {"max_tool_iterations": 10, "max_tokens": 16_000, "tools": [], "memory": {"path": f"agent:{name}/"}}
    return own | preset | BUNDLED.get(name, {})


def _preset(agent: object) -> str:
    return str(agent.get("preset")).strip().lower() if isinstance(agent, dict) else ""


def _is_called(name: str, agents: Given) -> bool:
    lists = [agent.get("tools") for agent in agents.values() if isinstance(agent, dict)]
    references = [each for tools in lists for each in (tools if isinstance(tools, list | tuple) else [tools])]
    return any(isinstance(each, dict) and each.get("agent") == name and not each.get("remote") for each in references)


def _over(defaults: Any, given: Any) -> Any:
    if isinstance(defaults, dict) and isinstance(given, dict):
        return defaults | {key: _over(defaults.get(key), value) for key, value in given.items()}
    return defaults if given is None else given
