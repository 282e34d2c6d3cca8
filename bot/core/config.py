"""The configuration's keys, with their defaults. `docs/configuration.md` says what each does."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt, PrivateAttr, model_validator
from tzlocal import get_localzone

from bot.core import presets
from bot.core.config_agent import AgentConfig, LowestRole
from bot.core.config_types import (
    Address,
    Duration,
    Keyword,
    LocalPath,
    Name,
    Network,
    OneOrMany,
    Section,
    Url,
    Variable,
    ZoneName,
)
from bot.core.words import Language

Level = Literal["always", "confirm", "approve", "deny"]


class ProviderConfig(Section):
    api_endpoint: Url | None = None
    api_key_env: Variable | None = None
    type: Name | None = None
    """The well-known service whose dialect it speaks. By default its name, or else plain OpenAI."""
    proxy: Url | None = None
    api: Annotated[Literal["auto", "chat", "responses"], Keyword] = "auto"
    """Which of OpenAI's two APIs it is spoken to in."""
    context_window: int | None = Field(default=None, ge=1000)


class ModelConfig(Section):
    model: str
    provider: Name | None = None


ListedModel = Annotated[ModelConfig, BeforeValidator(lambda item: {"model": item} if isinstance(item, str) else item)]


class AccessConfig(Section):
    owners: Annotated[tuple[Address, ...], OneOrMany] = ()
    policy: Annotated[Literal["pairing", "allowlist", "open"], Keyword] = "pairing"
    allow: Annotated[tuple[Address, ...], OneOrMany] = ()
    messages_per_minute: PositiveInt = 30
    burst: PositiveInt = 15


class AdapterConfig(Section):
    type: Name | None = None
    rate_limit: bool = True


class AnyAdapterConfig(AdapterConfig):
    """Its other keys are checked by the adapter's own `Config`, when the adapter is loaded."""

    model_config = ConfigDict(extra="allow")


class GateRule(Section):
    tool: str
    level: Annotated[Level, Keyword]


class TasksConfig(Section):
    dense_duration: Duration = 10
    stable_duration: Duration = 60
    interactive_stable_duration: Duration = 90
    fake_dead_duration: Duration = 150
    sandbox: Annotated[Literal["auto", "required", "off"], Keyword] = "auto"
    network: bool = False
    on_exit: Annotated[Literal["stop", "keep"], Keyword] = "stop"
    pass_env: Annotated[tuple[Variable, ...], OneOrMany] = ()
    max_jobs: PositiveInt = 25
    max_total_jobs: PositiveInt = 100
    max_output_mb: PositiveInt = 6
    max_memory_mb: int = Field(default=2048, ge=32)
    max_processes: int = Field(default=512, ge=8)


class Price(Section):
    """For a million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cached_input: float | None = Field(default=None, ge=0, allow_inf_nan=False)


DefaultCap = Annotated[PositiveInt | None, BeforeValidator(lambda cap: None if cap is False or cap == "off" else cap)]
"""A cap that holds unless it is set to `off`."""


class BudgetConfig(Section):
    tokens_per_day: PositiveInt | None = None
    tokens_per_conversation_per_day: PositiveInt | None = None
    tokens_per_guest_per_day: DefaultCap = 200_000
    unattended_tokens_per_day: DefaultCap = 3_000_000
    prices: dict[str, Price] = {}
    currency: str = "USD"

    @property
    def guest_cap(self) -> int | None:
        """The daily cap on each guest. Its default gives way to a cap on each conversation."""
        gives_way = self.tokens_per_conversation_per_day and "tokens_per_guest_per_day" not in self.model_fields_set
        return None if gives_way else self.tokens_per_guest_per_day


class RecallConfig(Section):
    embeddings: Annotated[str, BeforeValidator(lambda value: "off" if value is False else value)] = "auto"
    provider: Name | None = None
    """Who serves the `embeddings` model. With none, it runs on this machine."""


class ProfileConfig(Section):
    enabled: bool = True
    extract: bool = True
    quiet: Duration = 60


class WebToolsConfig(Section):
    search: bool = True
    searxng: Url | None = None
    fetch: bool = True
    guests: bool = False
    proxy: Url | None = None
    allow_networks: Annotated[tuple[Network, ...], OneOrMany] = ()


class MediaConfig(Section):
    text_only_models: Annotated[tuple[str, ...], OneOrMany] = ()
    transcription: Annotated[str, BeforeValidator(lambda value: "off" if value is False else value)] = "auto"
    provider: Name | None = None
    """Who serves the `transcription` model. With none, it runs on this machine."""


class ProgramConfig(Section):
    """A program of the owner's that the bot runs on the host."""

    env: dict[Variable, str] = {}
    pass_env: Annotated[tuple[Variable, ...], OneOrMany] = ()
    timeout: Duration | None = None
    role: LowestRole = "member"


class McpConfig(ProgramConfig):
    command: str | None = None
    args: Annotated[tuple[str, ...], OneOrMany] = ()
    url: Url | None = None
    token_env: Variable | None = None
    tools: Annotated[tuple[str, ...], OneOrMany] = ("*",)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command to start or a url to connect to")
        if (self.args or self.env or self.pass_env) if self.url else self.token_env:
            raise ValueError("args, env and pass_env go with a command, and token_env with a url. Remove the others")
        return self


class DataSourceConfig(Section):
    description: str = ""
    category: str = "general"
    file: LocalPath | None = None
    url: Url | None = None
    token_env: Variable | None = None
    ttl: Duration = 300
    role: LowestRole = "member"

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.file) == bool(self.url):
            raise ValueError("give either a file or a url")
        return self


class Config(Section):
    data_dir: LocalPath = Path("data")
    prompt_dir: LocalPath = Path("resources/prompts")
    timezone: ZoneName | None = None
    language: Annotated[Language | None, Keyword] = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Keyword] = "info"
    model: str | None = None
    provider: Name | None = None
    providers: dict[Name, ProviderConfig] = {}
    fallback: Annotated[tuple[ListedModel, ...], OneOrMany] = ()
    models: Annotated[tuple[ListedModel, ...], OneOrMany] = ()
    request_timeout_seconds: Duration = 3600
    max_concurrent_calls: PositiveInt = 256
    access: AccessConfig = AccessConfig()
    adapters: dict[Name, AnyAdapterConfig] = {}
    gate: Annotated[tuple[GateRule, ...], OneOrMany] = ()
    entry: str = "main"
    agents: dict[str, AgentConfig] = {}
    tasks: TasksConfig = TasksConfig()
    budget: BudgetConfig = BudgetConfig()
    recall: RecallConfig = RecallConfig()
    profile: ProfileConfig = ProfileConfig()
    web: WebToolsConfig = WebToolsConfig()
    media: MediaConfig = MediaConfig()
    plugins: dict[Name, ProgramConfig] = {}
    mcp: dict[Name, McpConfig] = {}
    data_sources: dict[Name, DataSourceConfig] = {}
    features: dict[Name, dict[str, Any]] = {}
    """Settings that installed features read for themselves."""
    trajectory_dump: bool = False
    trajectory_dir: LocalPath | None = None

    _folder: Path = PrivateAttr()

    def model_post_init(self, context: dict[str, Path] | None, /) -> None:
        self._folder = (context or {}).get("folder", Path.cwd())

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._folder

    @cached_property
    def entry_agent(self) -> AgentConfig:
        return self.agents.get(self.entry) or AgentConfig()

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone) if self.timezone else get_localzone()

    @model_validator(mode="before")
    @classmethod
    def _with_presets(cls, given: Any) -> Any:
        return presets.apply(given)

    @model_validator(mode="after")
    def _agents_exist(self) -> Self:
        declared = ", ".join(self.agents) or "none"
        if self.entry not in self.agents and (self.agents or self.entry != "main"):
            raise ValueError(f"the entry agent {self.entry!r} is not among agents ({declared}). Set entry to one")
        for name, agent in self.agents.items():
            names = [(tool.kind, tool.name) for tool in agent.tools or ()]
            for tool in agent.tools or ():
                if names.count((tool.kind, tool.name)) > 1:
                    raise ValueError(f"agents.{name}.tools lists {tool.name!r} twice. Remove one")
                if tool.kind == "agent" and not tool.remote and tool.name not in self.agents:
                    raise ValueError(f"agents.{name}.tools names {tool.name!r}, which is not among agents ({declared})")
        return self
