"""Finds the plugins on disk and reads their manifests. Nothing here runs one, and all of it blocks."""

import json
import os
import sys
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator
from pydantic.alias_generators import to_camel

from bot import Config, ConfigError, Json
from bot.kit.processes import ProgramConfig
from bot.kit.settings import Duration, Keyword, Name, Section, validate
from bot.kit.states import normalise, read_states
from bot.kit.text import clip

BUNDLED = Path(str(files("bot") / "plugins"))
MAX_MANIFEST_BYTES = 64 << 10


class PluginsConfig(Section):
    """The owner's settings for each plugin, by the name of its folder."""

    plugins: dict[Name, ProgramConfig] = {}


class _Part(BaseModel):
    """An object in a manifest. Keys such as `author` are ignored, but what looks like a misspelt key is an error."""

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
    """How the arguments are put on the command line."""

    style: Annotated[Literal["json", "flag", "positional"], Keyword] = "json"
    prefix: str = "--"
    flags: dict[str, str] = {}
    order: tuple[str, ...] = ()


class Manifest(_Part):
    """What a plugin's manifest.json says."""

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


def parse_manifest(content: bytes) -> Manifest:
    if len(content) > MAX_MANIFEST_BYTES:
        raise ConfigError(f"manifest.json is larger than {MAX_MANIFEST_BYTES >> 10} kB. Shorten it.")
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


def check_schema(schema: Json) -> None:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ConfigError(f"Correct the schema at {error.json_path}: {clip(error.message, 200)}.") from None
    except (RecursionError, TypeError, AttributeError):
        raise ConfigError("The schema is nested too deeply, or its $schema is not a URL. Correct it.") from None


@dataclass(frozen=True, slots=True)
class Plugin:
    """A plugin that has loaded, with the command that starts its script."""

    id: str
    manifest: Manifest
    command: tuple[str, ...]
    settings: ProgramConfig
    bundled: bool


def scan(config: Config, taken: set[str]) -> tuple[dict[str, Plugin], dict[str, str]]:
    """The plugins by their tool's name, and why each of the others did not load."""
    plugins: dict[str, Plugin] = {}
    settings = {normalise(name): section for name, section in PluginsConfig.of(config).plugins.items()}
    folders = [folder for root in (BUNDLED, config.data_dir / "plugins") for folder in sorted(root.glob("[!.]*/"))]
    unknown = settings.keys() - {normalise(folder.name) for folder in folders}
    problems = dict.fromkeys(sorted(unknown), "The configuration names it, but no plugin has that folder.")
    disabled, _ = read_states(config)
    for folder in folders:
        if (id_ := normalise(folder.name)) in disabled:
            continue
        try:
            if plugin := _load(folder, id_, settings.get(id_) or ProgramConfig()):
                if (name := plugin.manifest.name) in taken or name in plugins:
                    raise ConfigError(f"Another tool is already named {name!r}. Change the name in manifest.json.")
                plugins[name] = plugin
        except (ConfigError, OSError) as error:
            problems[id_] = str(error)
    return plugins, problems


def _load(folder: Path, id_: str, settings: ProgramConfig) -> Plugin | None:
    agent, bundled = folder / "agent", folder.parent == BUNDLED
    if not agent.is_dir() and not (folder / "manifest.json").exists():
        return None  # it may hold only a skill or a page
    if not (file := agent / "manifest.json").is_file():
        raise ConfigError(f"There is no {file}. Put the manifest there, beside its script.")
    with file.open("rb") as stream:
        found = _checked(stream.read(MAX_MANIFEST_BYTES + 1), bundled)
    return Plugin(id_, found, _command(agent, found), settings, bundled)


@lru_cache(maxsize=512)
def _checked(content: bytes, bundled: bool) -> Manifest:
    found = parse_manifest(content)
    if not bundled:  # which spares every start the import of jsonschema
        check_schema(found.parameters)
    return found


def _command(agent: Path, found: Manifest) -> tuple[str, ...]:
    candidates = [file for file in agent.glob("[!.]*") if file.is_file() and file.suffix != ".json"]
    candidates.sort(key=lambda file: (file.stem != agent.parent.name, file.name.startswith("_"), file.name))
    for file in candidates:
        if file.suffix.lower() == ".py":
            return sys.executable, "-u", "-X", "utf8", str(file)
    for file in candidates if found.runtime == "native" else ():
        if os.access(file, os.X_OK):
            return (str(file),)
    other = ", or make a file there executable (chmod +x)" if found.runtime == "native" else ""
    raise ConfigError(f"{agent} has no script. Add {agent.parent.name}.py{other}.")
