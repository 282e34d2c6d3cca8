"""Checks a call against the plugin's schema, and puts it in the form that the script reads."""

import json
from itertools import islice

from bot import ConfigError, Json, ToolError
from bot.features.plugins.manifest import Manifest
from bot.kit.text import clip

MAX_ARGV_BYTES = 120_000  # Linux refuses an argument of 128 KiB


def check_schema(schema: Json) -> None:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ConfigError(f"Correct the schema at {error.json_path}: {clip(error.message, 200)}.") from None
    except (RecursionError, TypeError, AttributeError):
        raise ConfigError("The schema is nested too deeply, or its $schema is not a URL. Correct it.") from None


def validate(manifest: Manifest, arguments: Json) -> Json:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    schema = manifest.parameters
    required = schema.get("required", ())
    # Only the bot may say where pages are: the script trusts that path.
    given = {k: v for k, v in arguments.items() if (v is not None or k in required) and k != "pages_dir"}
    # With a registry of its own, jsonschema fetches no $ref.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        faults = [f"{fault.json_path}: {clip(fault.message, 200)}" for fault in islice(validator.iter_errors(given), 8)]
    except Unresolvable as error:
        raise ToolError(f"Its schema refers to {error.ref}, which is not in it. Its owner must mend that.") from None
    if faults:
        raise ToolError(f"Invalid arguments. {'; '.join(faults)}. Correct the call.")
    encode(manifest, given)
    return given


def encode(manifest: Manifest, arguments: Json) -> tuple[list[str], bytes]:
    """The script's command-line arguments and its standard input."""
    spec = manifest.arg_spec
    if manifest.arg_mode == "stdin":
        return [], _text(arguments).encode()
    if spec.style == "json":
        argv = [f"--args={_text(arguments)}"]
    elif unknown := arguments.keys() - set(manifest.declared):
        raise ToolError(f"It has no argument named {clip(min(unknown), 80)!r}. Correct the call.")
    else:
        order = spec.order if spec.style == "positional" and spec.order else (*spec.order, *manifest.declared)
        names = [name for name in dict.fromkeys([*order, "pages_dir"]) if arguments.get(name) is not None]
        if spec.style == "positional":
            argv = [_value(name, arguments[name]) for name in names]
        else:
            flags = {name: spec.flags.get(name, spec.prefix + name) for name in names}
            argv = [word for name in names for word in _flag(flags[name], name, arguments[name])]
    if "\0" in (whole := "".join(argv)) or len(whole.encode()) > MAX_ARGV_BYTES:
        raise ToolError(f"Its arguments may have {MAX_ARGV_BYTES:,} bytes, and no NUL character. Correct the call.")
    return argv, b""


def _flag(flag: str, name: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [flag] if value else []
    if flag.startswith("--") and _looks_like_an_option(value):
        return [f"{flag}={value}"]
    return [flag, _value(name, value)]


def _value(name: str, value: object) -> str:
    if _looks_like_an_option(value):
        raise ToolError(f"{name} cannot start with '-', because the script would take it for an option. Reword it.")
    return _text(value)


def _looks_like_an_option(value: object) -> bool:
    return isinstance(value, str) and value.startswith("-")


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
