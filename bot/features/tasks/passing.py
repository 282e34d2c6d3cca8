"""The variables that `tasks.pass_env` gives to jobs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from pydantic import BaseModel

from bot import CardloopError, Catalog, Config, ConfigError, load_adapter
from bot.features.tasks.config import TasksConfig
from bot.kit.secrets import is_ordinary, is_secret_name

_VISION_KEYS = ("OCR_API_KEY", "VISION_API_KEY", "IMAGE_API_KEY")


def passed_variables(config: Config) -> dict[str, str]:
    """Raises `ConfigError` if one holds a secret of the bot's own, under whatever name."""
    passed = {name: os.environ[name] for name in TasksConfig.of(config).pass_env if name in os.environ}
    secrets = {secret.strip() for secret in _own_secrets(config)} - {""} if passed else set()
    for name, value in passed.items():
        if any(value.strip() == secret if is_ordinary(secret) else secret in value for secret in secrets):
            raise ConfigError(
                f"tasks.pass_env names {name}, which holds one of the bot's own keys, and anyone who can run a command "
                "could read it. Remove it. If jobs need a key, give them a separate one under another name."
            )
    return passed


def _own_secrets(config: Config) -> Iterator[str]:
    variables = (*_VISION_KEYS, *Catalog.key_variables())
    yield from (os.environ.get(name, "") for name in variables if name)
    yield from _secrets_in({key: value for key, value in config if key != "tasks"})
    for name in config.adapters:
        with suppress(CardloopError):  # starting that adapter reports it
            yield from _secrets_in(load_adapter(config, name)[1])  # with its default names


def _secrets_in(setting: object, key: str = "") -> Iterator[str]:
    """Walks all the settings, so that a new one, or an installed feature's, cannot be missed."""
    if isinstance(setting, BaseModel | Mapping):
        for name, value in dict(setting).items():
            yield from _secrets_in(value, str(name))
    elif isinstance(setting, list | tuple):
        for value in setting:
            yield from _secrets_in(value, key)
    elif isinstance(setting, str):
        if key.endswith("_env"):
            value = os.environ.get(setting.removeprefix("$"), "")
            if key != "pass_env" or is_secret_name(setting) or not is_ordinary(value):  # a program may be passed TZ
                yield value
        elif is_secret_name(key.upper()):
            yield setting
        else:
            with suppress(ValueError):
                yield urlsplit(setting).password or ""
