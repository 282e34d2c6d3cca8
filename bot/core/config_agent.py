"""The keys under `agents.NAME`."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from bot.core import presets
from bot.core.chat import Effort
from bot.core.config_types import (
    Duration,
    Keyword,
    LocalPath,
    Name,
    OneOrMany,
    Section,
    Url,
    Variable,
)

USUAL_TOKENS = 32_000
"""Where `max_tokens` is not set: the size of a request, and the window of a model whose own is unknown."""
MOST_TOKENS = 128_000
"""Where `max_tokens` is not set: the size to which a long turn may grow, however large the model's window."""

LowestRole = Annotated[Literal["guest", "member", "owner"], Keyword]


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


class Served(Section):
    """How an agent is offered to others over A2A."""

    description: str = "An assistant that remembers each conversation."
    role: LowestRole = "guest"


class ToolProperties(Section):
    workspace: LocalPath | None = None
    run_as_user: str | None = None
    run_as_group: str | None = None


class ToolReference(Section):
    kind: Annotated[Literal["agent", "tool"], Keyword] = "agent"
    id: str | None = None
    agent: str | None = None
    description: str | None = None
    description_file: str | None = None
    run_async: bool = Field(default=True, alias="async")
    event_params: Annotated[tuple[Literal["event_keys"], ...], OneOrMany] = ()
    extra_params: Annotated[tuple[ExtraParameter, ...], OneOrMany] = ()
    remote: Remote | None = None
    properties: ToolProperties = ToolProperties()

    @property
    def name(self) -> str:
        return (self.id if self.kind == "tool" else self.agent) or ""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.name:
            raise ValueError("name a built-in as {kind: tool, id: NAME}, or a sub-agent as {agent: NAME}")
        names = ["request", "event_keys", "external_context", *(extra.name for extra in self.extra_params)]
        if taken := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the name {taken!r} in extra_params is reserved or repeated. Choose another")
        is_bundled = self.name in presets.BUNDLED and not self.remote
        if self.kind == "agent" and not (self.description or self.description_file or is_bundled):
            raise ValueError(f"give the sub-agent {self.name!r} a description, so the model knows when to call it")
        return self


class SystemPrompt(Section):
    files: Annotated[tuple[str, ...], OneOrMany] = ()


class Lifecycle(Section):
    global_ttl_days: float | None = None
    type_ttl: dict[str, float] = {}
    check_interval: Duration = 3600
    max_events_per_partition: NonNegativeInt = 0


class MemoryConfig(Section):
    type: Annotated[Literal["sqlite", "file", "localfile", "memory"], Keyword] = "sqlite"
    path: str = ""
    read_namespaces: Annotated[tuple[str, ...], OneOrMany] = ()
    lifecycle: Lifecycle = Lifecycle()


class CompressConfig(Section):
    summary_model: str | None = None
    summary_provider: Name | None = None
    card_max_chars: PositiveInt = 6000
    compact_keys_listed: NonNegativeInt = 32
    recent_full_count: PositiveInt | None = None
    summary_max_tokens: PositiveInt = 8192


class MeditationConfig(Section):
    enabled: bool = True
    interval: Duration = 1800
    min_gap: Duration = 7200
    prompt_file: str = "meditation.md"
    max_steps: PositiveInt = 4
    max_tokens: PositiveInt = 60_000
    """Spent over all its steps, unlike an agent's `max_tokens`."""
    allow_tools: Annotated[tuple[str, ...], OneOrMany] = ("draft_skill",)
    """Tools that it may use although they write."""


class WorkspaceConfig(Section):
    enabled: bool = True
    quota_mb: PositiveInt = 1000
    guest_quota_mb: NonNegativeInt = 25


class SkillsPolicy(Section):
    mode: Annotated[Literal["all", "specific", "none"], Keyword] = "all"
    allowed: Annotated[tuple[str, ...], OneOrMany] = ()

    @model_validator(mode="after")
    def _list_is_used(self) -> Self:
        if self.allowed and self.mode == "all":
            raise ValueError("allowed has no effect while mode is all. Add `mode: specific`")
        return self


def _tool_list(given: object) -> object:
    """A policy, `{mode, allowed}`, stands for a list, and a bare name for a built-in."""
    if isinstance(given, dict) and given.keys() & {"mode", "allowed"}:
        policy = SkillsPolicy.model_validate(given)
        given = {"all": ("*",), "specific": policy.allowed, "none": ()}[policy.mode]
    if given is None:
        return None
    listed = given if isinstance(given, list | tuple) else [given]
    return [{"kind": "tool", "id": each} if isinstance(each, str) else each for each in listed]


class AgentConfig(Section):
    model: str | None = None
    provider: Name | None = None
    system_prompt: SystemPrompt = SystemPrompt()
    tools: Annotated[tuple[ToolReference, ...] | None, BeforeValidator(_tool_list)] = None
    skills: SkillsPolicy = SkillsPolicy()
    preset: Annotated[Literal["qa-basic", "research-full", "code-assistant"] | None, Keyword] = None
    max_tool_iterations: PositiveInt = 50
    max_unattended_turns: NonNegativeInt = 10
    max_tokens: int | None = Field(default=None, ge=1000)
    temperature: float | None = Field(default=None, ge=0, le=2)
    reasoning_effort: Annotated[Effort | None, Keyword] = None
    compress_threshold: float = Field(default=0.8, ge=0.5, le=0.95)
    keep_recent_tasks: PositiveInt = 2
    task_terminal_ttl: Duration = 120
    resume_context_rounds: NonNegativeInt = 3
    memory: MemoryConfig = MemoryConfig()
    compress: CompressConfig = CompressConfig()
    meditation: MeditationConfig = MeditationConfig()
    workspace: WorkspaceConfig = WorkspaceConfig()
    a2a: Served | None = None

    @property
    def usual_tokens(self) -> int:
        """The size of an ordinary request, whichever model takes it."""
        return self.max_tokens or USUAL_TOKENS

    def lists(self, tool: str) -> bool:
        return self.tools is None or any(fnmatchcase(tool, reference.name) for reference in self.tools)
