"""What each of OpenAI's models accepts, told from its name."""

import re

from bot.core.chat import Effort
from bot.core.model import Request

_RESPONSES_ONLY = re.compile(r"-(pro|codex|deep-research)\b")
_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# The least and the most that a model can be asked to reason. The first match counts.
_RANGES = {
    r"o\d": ("low", "high"),
    r"gpt-5-pro": ("high", "high"),
    r"gpt-5\.\d+-pro": ("medium", "xhigh"),
    r"gpt-5\.\d+-chat": ("medium", "medium"),
    r"gpt-5(\.1)?-codex": ("low", "high"),
    r"gpt-5(?!\.|-chat)": ("minimal", "high"),
    r"gpt-5\.1\b": ("none", "high"),
    r"gpt-5\.[2-5]\b": ("none", "xhigh"),
    r"gpt-(5\.\d|6-sol|6-luna|6\.1-terra)": ("none", "max"),
    r"gpt-[6-9]": ("low", "max"),
}


def can_reason(model: str) -> bool:
    return _range(model) is not None


def level(model: str, effort: Effort, highest: str = "max") -> str:
    """The nearest level to `effort` that the model accepts, up to the `highest` that the API does."""
    least, most = map(_LEVELS.index, _range(model) or ("none", "high"))
    wanted = _LEVELS.index("none" if effort == "off" else effort)
    return _LEVELS[min(max(wanted, least), most, _LEVELS.index(highest))]


def will_reason(model: str, effort: Effort | None) -> bool:
    if effort:
        return level(model, effort) != "none"
    is_opt_in = (5, 1) <= _version(model) <= (5, 4) and level(model, "off") == "none"
    return can_reason(model) and not is_opt_in


def reasons_only_without_tools(model: str) -> bool:
    """Whether chat completions refuse this model tools together with reasoning."""
    return _version(model) >= (5, 4)


def needs_responses(model: str, request: Request) -> bool:
    """Whether only the Responses API serves the request as it was asked."""
    if _version(model) >= (6, 0) or (can_reason(model) and _RESPONSES_ONLY.search(model)):
        return True
    return bool(request.tools) and reasons_only_without_tools(model) and will_reason(model, request.effort)


def _range(model: str) -> tuple[str, str] | None:
    return next((levels for pattern, levels in _RANGES.items() if re.match(pattern, model)), None)


def _version(model: str) -> tuple[int, int]:
    found = re.match(r"gpt-(\d)(?:\.(\d+))?\b", model)  # one digit, since Azure has a gpt-35-turbo
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
