"""What the owner has chosen for every job: the variables that it is passed, and the user that it runs as."""

import grp
import os
import pwd
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from pydantic import BaseModel

from bot import CardloopError, Catalog, Config, ConfigError, load_adapter
from bot.features.tasks.config import TasksConfig
from bot.features.workspace import ToolProperties
from bot.kit.secrets import is_ordinary, is_secret_name

_VISION_KEYS = ("OCR_API_KEY", "VISION_API_KEY", "IMAGE_API_KEY")


def passed_variables(config: Config) -> dict[str, str]:
    """The variables in `tasks.pass_env`. Raises `ConfigError` if one holds a secret of the bot's, under any name."""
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
    yield from _secrets_in(config.feature_sections())
    for name in config.adapters:
        with suppress(CardloopError):  # starting that adapter reports it
            yield from _secrets_in(load_adapter(config, name)[1])  # with its default names


def _secrets_in(setting: object, key: str = "") -> Iterator[str]:
    """The secrets in a setting. It walks all of it, so that a new one, or an installed feature's, cannot be missed."""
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


def job_identity(config: Config) -> tuple[int, int] | None:
    """The user and group that jobs run as, unless they are the bot's own."""
    given = ToolProperties.of_exec(config)
    if not (given.run_as_user or given.run_as_group):
        return None
    try:
        account = pwd.getpwnam(given.run_as_user) if given.run_as_user else pwd.getpwuid(os.geteuid())
        identity = account.pw_uid, grp.getgrnam(given.run_as_group).gr_gid if given.run_as_group else account.pw_gid
    except KeyError as error:
        raise ConfigError(f"exec's run_as_user or run_as_group does not exist ({error.args[0]}). Create it.") from None
    if identity == (os.geteuid(), os.getegid()):
        return None
    if os.geteuid() != 0:
        raise ConfigError("Only root can run jobs as another user or group. Remove run_as_user and run_as_group.")
    if identity[0] == 0:
        raise ConfigError("exec's run_as_group needs a run_as_user other than root. Name one.")
    return identity
