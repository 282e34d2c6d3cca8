"""The settings of sub-agents: how one is called, and the defaults of those that come with Cardloop."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from bot import AgentConfig, Config, Json, ToolReference
from bot.kit.settings import Duration, Keyword, LowestRole, OneOrMany, Section, Url, Variable, with_defaults


class ExtraParameter(Section):
    name: str
    type: Annotated[Literal["string", "integer", "number", "boolean"], Keyword] = "string"
    enum: tuple[str, ...] = ()
    description: str = ""

    @model_validator(mode="after")
    def _enum_is_text(self) -> Self:
        if self.enum and self.type != "string":
            raise ValueError("enum lists strings. Remove either it or type")
        return self


class Remote(Section):
    url: Url
    token_env: Variable | None = None
    timeout: Duration = 600
    role: LowestRole = "member"


BUNDLED: dict[str, Json] = {
    "recall": {"system_prompt": {"files": "agent-recall.md"}, "tools": ["recall"]},
    "knowledge": {
        "system_prompt": {"files": "agent-knowledge.md"},
        # Patterns, because each of these may be switched off.
        "tools": ["run_skill*", "list_skills*", "web_*", "data_query*", "mcp_*"],
    },
}


def _is_called(name: str, agents: Json) -> bool:
    lists = [agent.get("tools") for agent in agents.values() if isinstance(agent, dict)]
    references = [each for tools in lists for each in (tools if isinstance(tools, list | tuple) else [tools])]
    return any(isinstance(each, dict) and each.get("agent") == name and not each.get("remote") for each in references)


class AgentCall(ToolReference, at="agents.*.tools"):
    """An entry of an agent's tools, with the keys that a call to a sub-agent has."""

    run_async: bool = Field(default=True, alias="async")
    event_params: Annotated[tuple[Literal["event_keys"], ...], OneOrMany] = ()
    extra_params: Annotated[tuple[ExtraParameter, ...], OneOrMany] = ()
    remote: Remote | None = None

    @model_validator(mode="after")
    def _callable(self) -> Self:
        names = ["request", "event_keys", "external_context", *(extra.name for extra in self.extra_params)]
        if taken := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the name {taken!r} in extra_params is reserved or repeated. Choose another")
        is_bundled = self.name in BUNDLED and not self.remote
        if self.kind == "agent" and self.name and not (self.description or self.description_file or is_bundled):
            raise ValueError(f"give the sub-agent {self.name!r} a description, so the model knows when to call it")
        return self


class SubAgentConfig(Section, at="agents.*"):
    resume_context_rounds: NonNegativeInt = 3


class WithSubAgents(Config):
    """Gives the agents other than the entry agent their defaults, and checks that each one called exists."""

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(agents := given.get("agents"), dict)):
            return given
        entry = str(given.get("entry") or "main")
        defaults = {name: _defaults(name) for name in (*BUNDLED, *agents) if name in agents or _is_called(name, agents)}
        for name, agent in agents.items():
            if isinstance(agent, dict) and agent.get("preset") and name not in BUNDLED:
                del defaults[name]["tools"]  # every preset decides that, and two of them by leaving it open
        return with_defaults(given, {"agents": {name: each for name, each in defaults.items() if name != entry}})

    @model_validator(mode="after")
    def _called_agents_exist(self) -> Self:
        declared = ", ".join(self.agents) or "none"
        for name, agent in self.agents.items():
            for call in calls_of(agent):
                if not call.remote and call.name not in self.agents:
                    raise ValueError(f"agents.{name}.tools names {call.name!r}, which is not among agents ({declared})")
        return self


def calls_of(agent: AgentConfig) -> list[AgentCall]:
    """The sub-agents that this agent may call."""
    return [AgentCall.of(reference) for reference in agent.tools or () if reference.kind == "agent"]


def _defaults(name: str) -> Json:
    own = {"max_tool_iterations": 10, "max_tokens": 16_000, "tools": [], "memory": {"path": f"agent:{name}/"}}
    return own | BUNDLED.get(name, {})
