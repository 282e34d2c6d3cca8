"""The well-known services, and how each departs from the plain OpenAI protocol."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bot.core.chat import Effort
from bot.core.model import Json

Efforts = Mapping[Effort, Json]
_THINKING_LEVELS: tuple[Effort, ...] = ("low", "medium", "high", "max")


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
    efforts: Efforts = field(default_factory=lambda: _reasoning_effort("high"))
    """The body fields that ask for each effort."""
    efforts_by_model: Mapping[str, Efforts] = field(default_factory=dict)
    """The same, for the models that match a pattern."""
    output_limit_field: str = "max_tokens"
    tool_fields: Json = field(default_factory=dict)
    """Added to a request that offers tools."""
    no_reasoning_with_tools: str | None = None
    """A pattern for the models that refuse tools unless their reasoning is switched off."""
    cached_on_request: str | None = None
    """A pattern for the models that cache a prompt only when told to."""
    always_replays_reasoning: bool = False
    """Every assistant message must carry `reasoning_content`, if only an empty one."""
    signs_calls: bool = False
    quota_is_rate: bool = False
    """Its `insufficient_quota` means too many tokens a minute, not an empty account."""
    longest_silence: float = 300
    """Seconds without a byte after which a request counts as stalled."""


PLAIN = Preset()
LOCAL_SILENCE = 900  # a processor may take many minutes over a long prompt before it writes anything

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
        no_reasoning_with_tools=r"gpt-(5\.([4-9]|\d\d)|[6-9])",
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
        "qwen-plus",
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
    "ollama": Preset("http://localhost:11434/v1", longest_silence=LOCAL_SILENCE),
    "llama.cpp": Preset("http://localhost:8080/v1", efforts=_TEMPLATE_SWITCH, longest_silence=LOCAL_SILENCE),
    "vllm": Preset("http://localhost:8000/v1", efforts=_TEMPLATE_SWITCH, longest_silence=LOCAL_SILENCE),
}
