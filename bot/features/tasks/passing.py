"""The variables that `tasks.pass_env` gives to jobs."""

import os
from collections.abc import Iterator
from contextlib import suppress

from pydantic import BaseModel

from bot.core.config import Config
from bot.core.errors import CardloopError, ConfigError
from bot.llm.presets import PRESETS
from bot.runtime.gateway import load_adapter

_VISION_KEYS = ("OCR_API_KEY", "VISION_API_KEY", "IMAGE_API_KEY")


def passed_variables(config: Config) -> dict[str, str]:
    """Raises `ConfigError` if one holds a key of the bot's own, under whatever name."""
    passed = {name: os.environ[name] for name in config.tasks.pass_env if name in os.environ}
    own_keys = {os.environ.get(name, "").strip() for name in _key_variables(config)} - {""} if passed else set()
    for name, value in passed.items():
        if value.strip() in own_keys:
            raise ConfigError(
                f"tasks.pass_env names {name}, which holds one of the bot's own keys, and anyone who can run a command "
                "could read it. Remove it. If jobs need a key, give them a separate one under another name."
            )
    return passed


def _key_variables(config: Config) -> Iterator[str]:
    yield from _VISION_KEYS
    yield from (preset.key_variable for preset in PRESETS.values() if preset.key_variable)
    sections: list[BaseModel] = [*config.providers.values(), *config.mcp.values(), *config.data_sources.values()]
    for name, given in config.adapters.items():
        sections.append(given)
        with suppress(CardloopError):  # starting that adapter reports it
            sections.append(load_adapter(config, name)[1])  # with its default names
    for section in sections:
        yield from (value for key, value in section if key.endswith("_env") and isinstance(value, str))
