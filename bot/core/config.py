"""The kernel's keys in the configuration, with their defaults. `docs/configuration.md` says what each does."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast, get_args
from zoneinfo import ZoneInfo

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    create_model,
    model_validator,
)
from tzlocal import get_localzone

from bot.core.chat import Effort
from bot.core.prompts import Prompts
from bot.core.words import Language
from bot.kit.settings import (
    Address,
    Duration,
    Keyword,
    LocalPath,
    Name,
    OneOrMany,
    S,
    Section,
    Selection,
    Url,
    Variable,
    ZoneName,
    validate,
)

USUAL_TOKENS = 32_000
"""Where `max_tokens` is not set: the size of a request, and the window of a model whose own is unknown."""
MAX_TOKENS = 128_000
"""Where `max_tokens` is not set: the size to which a long turn may grow, however large the model's window."""


class ToolReference(Section):
    kind: Annotated[Literal["agent", "tool"], Keyword] = "agent"
    id: str | None = None
    agent: str | None = None
    description: str | None = None
    description_file: str | None = None

    @property
    def name(self) -> str:
        return (self.id if self.kind == "tool" else self.agent) or ""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.name:
            raise ValueError("name a built-in as {kind: tool, id: NAME}, or a sub-agent as {agent: NAME}")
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


def _tool_list(given: object) -> object:
    """A policy, `{mode, allowed}`, stands for a list, and a bare name for a built-in."""
    if isinstance(given, dict) and given.keys() & {"mode", "allowed"}:
        policy = Selection.model_validate(given)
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
    max_tool_iterations: PositiveInt = 50
    max_tokens: int | None = Field(default=None, ge=1000)
    temperature: float | None = Field(default=None, ge=0, le=2)
    reasoning_effort: Annotated[Effort | None, Keyword] = None
    compress_threshold: float = Field(default=0.8, ge=0.5, le=0.95)
    keep_recent_tasks: PositiveInt = 2
    memory: MemoryConfig = MemoryConfig()
    compress: CompressConfig = CompressConfig()

    @property
    def usual_tokens(self) -> int:
        """The size of an ordinary request, whichever model takes it."""
        return self.max_tokens or USUAL_TOKENS

    @property
    def readable_namespaces(self) -> tuple[str, ...]:
        return (self.memory.path, *self.memory.read_namespaces)

    def lists(self, tool: str) -> bool:
        return self.tools is None or any(fnmatchcase(tool, reference.name) for reference in self.tools)


DATABASE_NAME = "cardloop.db"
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
    """An adapter's section as first read.

    Its other keys are checked by the adapter's own `Config`, when the adapter is loaded.
    """

    model_config = ConfigDict(extra="allow")


class GateRule(Section):
    tool: str
    level: Annotated[Level, Keyword]

    def matches(self, name: str) -> bool:
        return fnmatchcase(name.lower(), self.tool.lower())

    def applied(self, name: str, default: Level, is_fixed: bool) -> Level:
        """The level that this rule gives a call. Only a rule that names the tool closely enough may lower it."""
        if default == "confirm":
            may_lower = not self.tool.startswith(("*", "?", "["))
        else:  # a rule written for a tool's everyday calls must not open its riskier ones to members
            may_lower = self.tool.lower() == name.lower() and (is_fixed or self.level == "always")
        return self.level if may_lower else stricter(self.level, default)


def stricter(one: Level, other: Level) -> Level:
    return max(one, other, key=get_args(Level).index)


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
    features: dict[Name, dict[str, Any]] = {}
    """Settings that installed features read for themselves."""

    _folder: Path = PrivateAttr()
    _feature_sections: dict[type[Section], Any] = PrivateAttr(default_factory=dict)

    def model_post_init(self, context: dict[str, Path] | None, /) -> None:
        self._folder = (context or {}).get("folder", Path.cwd())

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._folder

    def feature_sections(self) -> list[Section]:
        """The sections under `features` that have been read, with their defaults."""
        return list(self._feature_sections.values())

    def prompts(self) -> Prompts:
        """A fresh reader of the prompt files. A running bot's own is `host.prompts`."""
        return Prompts(self.folder, self.prompt_dir)

    @property
    def database(self) -> Path:
        return self.data_dir / DATABASE_NAME

    @cached_property
    def entry_agent(self) -> AgentConfig:
        return self.agents.get(self.entry) or AgentConfig()

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone) if self.timezone else get_localzone()

    def _section(self, model: type[S]) -> S:
        """A section under `features` is read on first use, because those stay plain dictionaries too."""
        if (place := tuple(model.__place__.split(".")))[0] != "features":
            return super()._section(model)
        if model not in self._feature_sections:
            given = self.features.get(place[1])
            self._feature_sections[model] = validate(model, given, self.folder, source="The configuration", at=place)
        return cast(S, self._feature_sections[model])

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
        return self


@cache
def extended_config(sections: tuple[type[Section], ...]) -> type[Config]:
    """The model of a configuration that has these features' sections too."""
    tool = _extended(ToolReference, "agents.*.tools", sections)
    tools = Annotated[tuple[tool, ...] | None, BeforeValidator(_tool_list)]  # type: ignore[valid-type]
    agent = _extended(AgentConfig, "agents.*", sections, tools=(tools, None))
    return _extended(Config, "", sections, agents=(dict[str, agent], {}))  # type: ignore[valid-type]


def _extended(model: type[S], place: str, sections: Sequence[type[Section]], **fields: Any) -> type[S]:
    """`model`, with the keys of the sections at its place, and a key for each section just below it."""
    for below in dict.fromkeys(section.__place__ for section in sections):
        parent, _, key = below.rpartition(".")
        if parent == place and key and key not in model.model_fields:
            nested = _joined([section for section in sections if section.__place__ == below])
            fields[key] = (nested, Field(default_factory=dict))
    joined = _joined([*(section for section in sections if section.__place__ == place), model])
    return cast(type[S], create_model(model.__name__, __base__=joined, **fields))


def _joined(models: Sequence[type[Section]]) -> type[Section]:
    """One model with the keys and checks of them all. The checks that prepare the input run in this order."""
    bases = tuple(each for each in models if not any(other is not each and issubclass(other, each) for other in models))
    return bases[0] if len(bases) == 1 else create_model(bases[0].__name__, __base__=bases)
