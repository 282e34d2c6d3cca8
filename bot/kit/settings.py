"""The kinds of value in a configuration, read as people write them."""

import os
import re
from functools import cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, cast
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from bot.core.errors import ConfigError
from bot.kit.text import nearest, parse_address

S = TypeVar("S", bound="Section")
CONFIG_FILE_NAME = "cardloop.yaml"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*"


class Section(BaseModel):
    """A part of the configuration. An unknown key is an error that names the nearest valid one.

    A feature's section says where its keys stand: `class HabitsConfig(Section, at="features.habits")`. The place may
    also be the top level (""), each agent ("agents.*"), each of their tools ("agents.*.tools"), or a key below one.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, coerce_numbers_to_str=True)
    __place__: ClassVar[str] = ""

    def __init_subclass__(cls, at: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if at is not None:
            cls.__place__ = at

    @classmethod
    def of(cls, owner: "Section") -> Self:
        """This section of the configuration, or of an agent or one of its tools. It has its defaults if absent."""
        return owner._section(cls)

    def _section(self, model: type[S]) -> S:
        found = self if isinstance(self, model) else self.__dict__.get(model.__place__.rpartition(".")[2])
        return found if isinstance(found, model) else cast(S, _defaults(model))

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in valid and cls.model_config["extra"] == "forbid":
                guess = nearest(str(key), valid)
                remedy = f"Did you mean {guess!r}?" if guess else f"The valid keys are {', '.join(valid)}."
                raise ValueError(f"unknown key {key!r}. {remedy}")
        # A key with nothing after it, often because its lines are commented out, is one that was left out.
        return {key: value for key, value in given.items() if value is not None}


@cache
def _defaults(model: type[Section]) -> Any:
    return model()


def _seconds(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a duration, such as 2s, 30m or 2h")
    if not isinstance(value, str):
        return value
    if not re.fullmatch(f"(?:{_SPAN})+", text := value.strip().lower()):
        raise ValueError(f"{value!r} is not a duration. Write a number and a unit, such as 2s, 30m, 2h or 1d")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_SPAN, text))


def _keyword(value: object) -> object:
    """YAML reads a bare `off` as false."""
    return "off" if value is False else value.strip().lower() if isinstance(value, str) else value


def _address(value: object) -> str:
    if isinstance(value, dict) and len(value) == 1:  # `- telegram: 1`, typed with a space
        [(adapter, chat)] = value.items()
        value = f"{adapter}:{chat}"
    return parse_address(str(value))


def _url(value: str) -> str:
    parts = urlsplit(value := value.strip())
    if not parts.scheme or not parts.hostname or parts.port == 0:
        raise ValueError("write a whole URL, such as https://api.example.com/v1")
    return value.rstrip("/")


def _variable(value: str) -> str:
    value = value.removeprefix("$")
    # Errors quote the name, so a pasted key must not pass for one. No name has so long a word.
    is_key = re.search(r"[A-Za-z0-9]{20}", value) and value not in os.environ
    if is_key or not re.fullmatch(r"[A-Za-z_]\w{0,63}", value, re.ASCII):
        raise ValueError("write the name of an environment variable here, and put the secret itself in it or in .env")
    return value


def _from_folder(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    if re.search(r"[\0-\x1f]", str(path)):
        raise ValueError("it holds a control character. Put a path with a backslash in single quotes")
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is nobody's home folder. Write ~/ for your own, or the whole path") from None


def parse_zone(name: str) -> str:
    if name == "UTC":
        return name  # listing the zones takes tens of milliseconds
    zones = {zone.lower(): zone for zone in available_timezones()}
    if found := zones.get(wanted := name.strip().lower().replace(" ", "_")):
        return found
    guess = next((zone for zone in zones if zone.endswith(f"/{wanted}")), None) or nearest(wanted, list(zones))
    raise ValueError(f"{name!r} is not a time zone. Write one such as {zones.get(guess or '', 'Europe/Berlin')}")


def _network(value: object) -> IPv4Network | IPv6Network:
    try:
        return ip_network(str(value))  # as text, or `true` would be read as 0.0.0.1
    except ValueError as error:
        raise ValueError(f"{error}. Write an address or a network, such as 192.168.1.0/24") from None


Keyword = BeforeValidator(_keyword)
OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0, allow_inf_nan=False)]
"""Seconds, written as `2s`, `30m`, `1h30m` or a bare number."""
Address = Annotated[str, BeforeValidator(_address)]
Network = Annotated[IPv4Network | IPv6Network, PlainValidator(_network, json_schema_input_type=str)]
Url = Annotated[str, AfterValidator(_url)]
Variable = Annotated[str, AfterValidator(_variable)]
LocalPath = Annotated[Path, AfterValidator(_from_folder)]
ZoneName = Annotated[str, AfterValidator(parse_zone)]
Name = Annotated[str, Keyword]

LowestRole = Annotated[Literal["guest", "member", "owner"], Keyword]

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], given: object, folder: Path, *, source: str, at: tuple[str, ...] = ()) -> Model:
    try:
        return model.model_validate(given, context={"folder": folder})
    except ValidationError as error:
        # Values are left out on purpose: a secret pasted in the wrong place must not reach the log.
        lines = [f"{source} has a mistake:"]
        for fault in error.errors()[:10]:
            place = ".".join(map(str, (*at, *fault["loc"]))) or "top level"
            why = "expected `key: value` lines here" if fault["type"] in ("model_type", "dict_type") else fault["msg"]
            lines.append(f"  {place}: {why.removeprefix('Value error, ').replace('valid tuple', 'list')}")
        raise ConfigError("\n".join(lines)) from None


class Selection(Section):
    """All, some or none of a set of names."""

    mode: Annotated[Literal["all", "specific", "none"], Keyword] = "all"
    allowed: Annotated[tuple[str, ...], OneOrMany] = ()

    @model_validator(mode="after")
    def _list_is_used(self) -> Self:
        if self.allowed and self.mode == "all":
            raise ValueError("allowed has no effect while mode is all. Add `mode: specific`")
        return self


def with_defaults(given: Any, defaults: Any) -> Any:
    """Settings that are not validated yet, with `defaults` for whatever they leave out, at any depth."""
    if isinstance(defaults, dict) and isinstance(given, dict):
        return given | {key: with_defaults(given.get(key), value) for key, value in defaults.items()}
    return defaults if given is None else given
