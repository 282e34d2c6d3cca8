"""Settings that an agent starts from. Whatever the configuration says itself overrides them."""

from typing import Annotated, Any, Literal, get_args

from pydantic import model_validator

from bot.core.model import Json
from bot.kit.settings import Keyword, Section, with_defaults

PRESETS: dict[str, Json] = {
    "qa-basic": {"tools": [], "skills": {"mode": "none"}, "workspace": {"enabled": False}, "temperature": 0},
    "research-full": {"tools": None, "temperature": 0.3},
    "code-assistant": {"tools": None, "max_tokens": 64_000},
}
FOR_THE_WHOLE_BOT: dict[str, Json] = {"qa-basic": {"profile": {"enabled": False}}}
"""What the entry agent's preset sets outside that agent."""


class AgentPreset(Section, at="agents.*"):
    preset: Annotated[Literal["qa-basic", "research-full", "code-assistant"] | None, Keyword] = None


class WithPresets(Section):
    """Fills in the presets before validation. What is malformed is left to that."""

    @model_validator(mode="before")
    @classmethod
    def _with_presets(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(agents := given.get("agents"), dict)):
            return given
        agent_model = get_args(cls.model_fields["agents"].annotation)[1]
        defaults = _known(cls, FOR_THE_WHOLE_BOT.get(_preset(agents.get(str(given.get("entry") or "main"))), {}))
        defaults["agents"] = {
            name: _known(agent_model, PRESETS.get(_preset(each), {})) for name, each in agents.items()
        }
        return with_defaults(given, defaults)


def _preset(agent: object) -> str:
    return str(agent.get("preset")).strip().lower() if isinstance(agent, dict) else ""


def _known(model: type[Section], settings: Json) -> Json:
    """Without the keys of features that this bot lacks."""
    return {key: value for key, value in settings.items() if key in model.model_fields}
