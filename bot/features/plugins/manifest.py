"""What a plugin's manifest.json says, read as people write it."""

import json
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator
from pydantic.alias_generators import to_camel

from bot import ConfigError, Json
from bot.kit.settings import Duration, Keyword, validate

MAX_BYTES = 64 << 10


class _Part(BaseModel):
    """Keys such as `author` are ignored, but one that looks like a misspelt key of ours is an error."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _no_near_misses(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("expected a JSON object, in braces")
        valid = {(field.alias or name).lower(): field.alias for name, field in cls.model_fields.items()}
        for key in given:
            if key not in valid.values() and key != "$schema":
                for guess in get_close_matches(key.lower(), valid, n=1, cutoff=0.8):
                    raise ValueError(f"unknown key {key!r}. Did you mean {valid[guess]!r}?")
        return {key: value for key, value in given.items() if value is not None}


class ArgSpec(_Part):
    style: Annotated[Literal["json", "flag", "positional"], Keyword] = "json"
    prefix: str = "--"
    flags: dict[str, str] = {}
    order: tuple[str, ...] = ()


class Manifest(_Part):
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    description: Annotated[str, StringConstraints(min_length=1)]
    parameters: Json = Field(alias="schema")
    read_only: bool = False
    arg_mode: Annotated[Literal["stdin", "args"], Keyword] = "stdin"
    arg_spec: ArgSpec = ArgSpec()
    runtime: Annotated[Literal["native", "python"], Keyword] = "native"
    lifetime: Annotated[Literal["once", "resident"], Keyword] = "once"
    preprocess: Annotated[Literal["none", "pdf_split"], Keyword] = "none"
    timeout: Duration | None = None

    @property
    def declared(self) -> list[str]:
        """The arguments that the script may be given, in the schema's order."""
        added = ["pages_dir"] if self.preprocess == "pdf_split" else []
        return list(dict.fromkeys([*self.parameters.get("properties", {}), *added]))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        schema = self.parameters
        if (schema and schema.get("type") != "object") or not isinstance(schema.get("properties", {}), dict):
            raise ValueError('write schema as {"type": "object", "properties": {…}}')
        if self.arg_mode == "stdin" and self.arg_spec != ArgSpec() and "arg_mode" not in self.model_fields_set:
            raise ValueError('argSpec has no effect without "argMode": "args". Add that')
        for name in (*self.arg_spec.flags, *self.arg_spec.order):
            if name not in self.declared:
                raise ValueError(f"argSpec names {name!r}, which is not among the schema's properties")
        return self


def parse(content: bytes) -> Manifest:
    if len(content) > MAX_BYTES:
        raise ConfigError(f"manifest.json is larger than {MAX_BYTES >> 10} kB. Shorten it.")
    try:
        given = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"manifest.json cannot be read ({error}). Save it as plain JSON, in UTF-8.") from None
    return validate(Manifest, given, Path(), source="manifest.json")


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is repeated")
        found[key] = value
    return found
