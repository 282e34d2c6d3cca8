"""Finds and reads the configuration, and explains what is wrong with it."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import yaml
from dotenv import load_dotenv
from platformdirs import user_config_path, user_data_path

from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.kit.bounded_yaml import BoundedLoader, PastLimit
from bot.kit.secrets import protect_environment
from bot.kit.settings import CONFIG_FILE_NAME, validate

MAX_BYTES = 1 << 20


def read_config(model: Callable[[], type[Config]], path: str | os.PathLike[str] | None) -> Config:
    """Read the configuration. `model` is called once .env is loaded, since a feature may read that on import."""
    file = find_config(path)
    folder = file.absolute().parent if file else Path.cwd()
    load_environment(folder / ".env")
    if file:
        return validate(model(), _read(file), folder, source=str(file))
    adapters: dict[str, Any] = {"telegram": {}} if os.environ.get("TELEGRAM_BOT_TOKEN") else {}
    return validate(model(), {"data_dir": default_data_dir(), "adapters": adapters}, folder, source="The environment")


def find_config(path: str | os.PathLike[str] | None) -> Path | None:
    usual = (Path(CONFIG_FILE_NAME), user_config_path("cardloop") / CONFIG_FILE_NAME)
    return Path(path).expanduser() if path else next((file for file in usual if file.exists()), None)


def default_data_dir() -> Path:
    """Where a bot without a configuration file keeps its data, so that it is the same bot from any folder."""
    return user_data_path("cardloop")


def load_environment(file: Path) -> None:
    try:
        load_dotenv(file, encoding="utf-8-sig", interpolate=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read {file} ({type(error).__name__}). Save it as readable UTF-8.") from None
    protect_environment()


def _read(file: Path) -> object:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}. Check the path given to --config.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{file} is larger than 1 MB, so it is not a configuration. Check the path.")
    try:
        return yaml.load(content, _StrictLoader)
    except PastLimit as error:
        raise ConfigError(f"{file}, line {error.line}: {error}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        remedy = "Correct that line: indent with spaces, and quote a value that holds a colon or starts with a symbol."
        raise ConfigError(f"{file}, line {line}: {error.problem}. {remedy}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file} is not text that YAML can read. Save it as UTF-8.") from None
    except ValueError as error:
        raise ConfigError(f"{file} holds an impossible date or number ({error}). Put it in quotes.") from None
    except (LookupError, TypeError, AttributeError):
        raise ConfigError(f"{file} has a value that does not fit its !! tag. Remove the tag.") from None


class _StrictLoader(BoundedLoader):
    """PyYAML lets a repeated key silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)
