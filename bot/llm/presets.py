"""The well-known services, and how each departs from the plain OpenAI protocol."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bot.core.chat import Effort
from bot.core.model import Json

Efforts = Mapping[Effort, Json]
_THINKING_LEVELS: tuple[Effort, ...] = ("low", "medium", "high", "max")
THINKING_TOKENS: dict[Effort, int] = {"low": 1024, "medium": 4096, "high": 10_000, "max": 16_000}
"""The room that thinking gets at each effort, where it counts against the output limit."""


def _levels(off: str, highest: str) -> dict[Effort, str]:
    return {"off": off, "low": "low", "medium": "medium", "high": "high", "max": highest}


def _reasoning_effort(highest: str, off: str = "none") -> Efforts:
    return {effort: {"reasoning_effort": level} for effort, level in _levels(off, highest).items()}


def _switch(off: Json, on: Json) -> Efforts:
    return {"off": off, **dict.fromkeys(_THINKING_LEVELS, on)}


@dataclass(frozen=True, slots=True)
class Preset:
    endpoint: str | None = None
    key_variable: str | None = None
    default_model: str | None = None
    protocol: Literal["openai", "anthropic"] = "openai"
    root_variables: Mapping[str, str] = field(default_factory=dict)
    """Variables in which the service's own SDK reads a relay's root, with the path to add to it."""
    efforts: Efforts = field(default_factory=lambda: _reasoning_effort("high"))
    """The body fields that ask for each effort."""
    efforts_by_model: Mapping[str, Efforts] = field(default_factory=dict)
    """The same, for the models that match a pattern."""
    output_limit_field: str = "max_tokens"
    tool_fields: Json = field(default_factory=dict)
    """Added to a request that offers tools."""
    serves_gpt: bool = False
    """It may be OpenAI or a relay to it, so a model with one of OpenAI's names has that model's needs."""
    compiles_grammar: bool = False
    """It may be llama.cpp, which turns the tools' schemas into a grammar."""
    replays_verbatim: bool = False
    """It recognises a conversation only if its own answers come back exactly as it sent them."""
    cached_on_request: str | None = None
    """A pattern for the models that cache a prompt only when told to."""
    always_replays_reasoning: bool = False
    """Every assistant message must carry `reasoning_content`, if only an empty one."""
    signs_calls: bool = False
    quota_is_rate: bool = False
    """Its `insufficient_quota` means too many tokens a minute, not an empty account."""
    max_silence_seconds: float = 300
    """Seconds without a byte after which a request counts as stalled."""

    def endpoint_in_environment(self) -> tuple[str, str] | None:
        """The variable that points this service's key at a relay, and the address that it gives."""
        if not self.key_variable:
            return None
        prefix = self.key_variable.removesuffix("_API_KEY")
        paths = {f"{prefix}_BASE_URL": "", f"{prefix}_API_BASE": "", **self.root_variables}
        for variable, path in paths.items():
            if url := os.environ.get(variable, "").strip():
                return variable, url.rstrip("/").removesuffix(path) + path
        return None


PLAIN = Preset(serves_gpt=True, compiles_grammar=True)
LOCAL_SILENCE_SECONDS = 900  # a processor may take many minutes over a long prompt before it writes anything

_THINKING_ON = {"thinking": {"type": "enabled"}}
_THINKING_OFF = {"thinking": {"type": "disabled"}}
_TEMPLATE_SWITCH = _switch(
    off={"chat_template_kwargs": {"enable_thinking": False}}, on={"chat_template_kwargs": {"enable_thinking": True}}
)

# With no model configured, the first of these whose key is in the environment serves.
PRESETS = {
    "openai": Preset(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "gpt-5.4-mini",
        efforts=_reasoning_effort("xhigh"),
        output_limit_field="max_completion_tokens",
        serves_gpt=True,
    ),
    "anthropic": Preset("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-sonnet-5-6", protocol="anthropic"),
    "deepseek": Preset(
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        "deepseek-flash",
        efforts={
            "off": _THINKING_OFF,
            "low": {"reasoning_effort": "low"},
            "medium": {"reasoning_effort": "high"},
            "high": {"reasoning_effort": "high"},
            "max": {"reasoning_effort": "max"},
        },
        always_replays_reasoning=True,
    ),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-flash-latest",
        root_variables={"GOOGLE_GEMINI_BASE_URL": "/v1beta/openai"},
        efforts=_reasoning_effort("high", off="low"),  # most of its models cannot stop thinking
        efforts_by_model={r"gemini-2\.5-flash": _reasoning_effort("high")},
        signs_calls=True,
    ),
    "zhipu": Preset(
        "https://open.bigmodel.cn/api/paas/v4",
        "ZHIPU_API_KEY",
        "glm-4.7",
        efforts=_switch(off=_THINKING_OFF, on=_THINKING_ON),
        efforts_by_model={
            r"glm-(5\.[3-9]|[6-9])": {**_reasoning_effort("max", off="low"), "medium": {"reasoning_effort": "high"}}
        },
        tool_fields={"tool_stream": True},
    ),
    "qwen": Preset(
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        "qwen3.7-plus",
        efforts={
            "off": {"enable_thinking": False},
            "low": {"enable_thinking": True, "thinking_budget": 1024},
            "medium": {"enable_thinking": True, "thinking_budget": 4096},
            "high": {"enable_thinking": True, "thinking_budget": 16_384},
            "max": {"enable_thinking": True},
        },
        quota_is_rate=True,
    ),
    "openrouter": Preset(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "openrouter/auto",
        efforts={effort: {"reasoning": {"effort": level}} for effort, level in _levels("none", "xhigh").items()},
        cached_on_request=r"~?anthropic/",
    ),
    "ollama": Preset("http://localhost:11434/v1", max_silence_seconds=LOCAL_SILENCE_SECONDS),
    "llama.cpp": Preset(
        "http://localhost:8080/v1",
        efforts=_TEMPLATE_SWITCH,
        compiles_grammar=True,
        max_silence_seconds=LOCAL_SILENCE_SECONDS,
    ),
    "vllm": Preset("http://localhost:8000/v1", efforts=_TEMPLATE_SWITCH, max_silence_seconds=LOCAL_SILENCE_SECONDS),
}
