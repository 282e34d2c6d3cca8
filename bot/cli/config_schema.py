"""The configuration's JSON Schema. Pydantic describes values once they are read; this describes them as written."""

import re
from importlib.metadata import entry_points
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from bot.core.config import _tool_list
from bot.core.model import Json
from bot.kit import settings
from bot.kit.settings import Selection
from bot.loading import config_model, config_sections

_NULL: Json = {"type": "null"}
_TEXT: Json = {"type": "string"}
_OFF: Json = {"const": False}


def config_schema() -> Json:
    """Build the schema. It covers the adapters and features that are installed."""
    sections = {entry.name: entry.load().Config for entry in sorted(entry_points(group="cardloop.adapters"))}
    of_features = [section for section in config_sections() if section.__place__.startswith("features.")]
    models: list[type[BaseModel]] = [config_model(), Selection, *sections.values(), *of_features]
    refs, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_AsWritten)
    by_name, by_type = {}, []
    for name, section in sections.items():
        ref = refs[section, "validation"]
        by_name[name] = {"if": _has_type(_TEXT), "else": ref}
        by_type.append({"if": _has_type(_any_case([name])), "then": ref})
    root = schema["$defs"].pop("Config")
    for each in of_features:
        named = root["properties"]["features"].setdefault("properties", {})
        named[each.__place__.partition(".")[2]] = refs[each, "validation"]
    root["properties"]["adapters"] = {"type": ["object", "null"], "properties": by_name}
    schema["$defs"]["AnyAdapterConfig"]["allOf"] = by_type
    any_adapter = {"$ref": "#/$defs/AnyAdapterConfig"}
    root["properties"]["adapters"]["patternProperties"] = {"": any_adapter}
    return {"$schema": _AsWritten.schema_dialect, **root, "title": "Cardloop's configuration", **schema}


def _has_type(kind: Json) -> Json:
    return {"type": "object", "required": ["type"], "properties": {"type": kind}}


def _any_case(words: list[str]) -> Json:
    """A schema for these words in any case, for which JSON Schema's patterns have no flag."""
    either = re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(words))
    return _TEXT | {"pattern": rf"^\s*({either})\s*$"}


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> Json:
        return super().model_schema(schema) | {"type": ["object", "null"]}

    def default_schema(self, schema: Any) -> Json:
        """Allow null too: a key with nothing after it is one that was left out."""
        described = self._or(self.generate_inner(schema["schema"]), _NULL)
        default = schema.get("default")
        return described | ({"default": self.encode_default(default)} if _is_worth_showing(default) else {})

    def str_schema(self, schema: Any) -> Json:
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def bool_schema(self, schema: Any) -> Json:
        """Allow words too: an editor's YAML reads `yes` and `off` as text."""
        return self._or({"type": "boolean"}, _any_case(["true", "false", "yes", "no", "on", "off"]), {"enum": [0, 1]})

    def int_schema(self, schema: Any) -> Json:
        return self._or(super().int_schema(schema), _TEXT | {"pattern": "^[0-9_]+$"})

    def float_schema(self, schema: Any) -> Json:
        return self._or(super().float_schema(schema), _TEXT | {"pattern": "^-?[0-9_.]+$"})

    def literal_schema(self, schema: Any) -> Json:
        words = [word for word in schema["expected"] if isinstance(word, str)]
        return self._or(
            super().literal_schema(schema), *([_any_case(words)] if words else []), *([_OFF] if "off" in words else [])
        )

    def function_before_schema(self, schema: Any) -> Json:
        read, reader = self.generate_inner(schema["schema"]), schema["function"]["function"]
        if reader is settings.Keyword.func or (schema["schema"]["type"] != "model" and "properties" in read):
            return read
        if reader is settings.OneOrMany.func:
            return self._or(read, read["items"])
        if reader is settings._seconds:
            duration = r"^\s*([0-9]+(\.[0-9]+)?\s*([mM][sS]|[sSmMhHdD])\s*)+$"
            return self._or({"type": "number", "exclusiveMinimum": 0}, _TEXT | {"pattern": duration})
        if reader is settings._address:  # the object is `- telegram: 1`, typed with a space
            return self._or(_TEXT | {"pattern": ":"}, {"type": "object", "minProperties": 1, "maxProperties": 1})
        if reader is _tool_list:
            one = self._or(_TEXT, read["anyOf"][0]["items"])
            policy = self.generate_inner(Selection.__pydantic_core_schema__)
            return self._or({"type": "array", "items": one}, one, policy)
        return self._or(read, _TEXT, _OFF)  # a name that stands for a section, or a bare `off`

    def _or(self, *schemas: Json) -> Json:
        return self.get_union_of_schemas(list(schemas))


def _is_worth_showing(default: object) -> bool:
    return not isinstance(default, BaseModel) and default not in (None, (), {})
