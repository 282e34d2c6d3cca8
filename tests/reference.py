"""Writes the tables of commands and of configuration keys from the code: `python -m tests.reference`.

The last column of each table is written by hand, and is kept.
"""

import re
from contextlib import suppress
from difflib import get_close_matches
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, get_args, get_origin

import click
import yaml
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from bot import AdapterConfig, Role
from bot.cli import main
from bot.loading import bundled_features, config_model

DOCS = Path(__file__).parent.parent / "docs"
TABLE = re.compile(r"^(\| .*\n\|[-|]+\n)((?:\|.*\n)*)", re.M)
WHO = {Role.GUEST: "Anyone", Role.MEMBER: "Members", Role.ADMIN: "Admins", Role.OWNER: "Owners"}


def code_in(text):
    return re.findall(r"`([^`]+)`", text)


def read_rows(lines):
    return [
        [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines.splitlines()
    ]


def write_rows(rows):
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows)
    return "".join(f"| {line}".rstrip() + " |\n" for line in lines)


# Commands


def chat_commands():
    for feature in bundled_features(config_model()()):
        for each in feature.commands:
            names = [f"/{each.name} {each.usage}".strip(), *(f"/{alias}" for alias in each.aliases)]
            yield ", ".join(f"`{name}`" for name in names), each.description.en, WHO[each.role]


def usage_of(parameter):
    choices = "|".join(getattr(parameter.type, "choices", ()))
    usage = parameter.metavar or choices or parameter.name.upper()
    if isinstance(parameter, click.Option):
        usage = parameter.opts[-1] + ("" if parameter.is_flag else f" {usage}")
    return usage if parameter.required or usage.startswith("[") else f"[{usage}]"


def subcommands(command=main, name="cardloop"):
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from subcommands(command.get_command(context, child), f"{name} {child}")
    else:
        usage = " ".join([name, *(usage_of(each) for each in command.params if "--config" not in each.opts)])
        yield f"`{usage}`", " ".join(command.help.split("\n\n")[0].split())


def commands_page(text):
    def name(cell):
        return re.match(r"`/?\w+( [a-z]+(?=[ `]))*", cell)[0]

    def table(match):
        notes = {name(row[0]): row[-1] for row in read_rows(match[2])}
        rows = chat_commands() if match[1].startswith("| Command") else subcommands()
        return match[1] + write_rows([*row, notes.get(name(row[0]), "")] for row in rows)

    return TABLE.sub(table, text)


# Configuration


def keys_of(model, prefix=""):
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield from list(keys_within(field.annotation, key)) or [(key, field)]


def keys_within(annotation, key):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield from keys_of(annotation, f"{key}.")
    for argument in get_args(annotation):
        yield from keys_within(argument, key + {dict: ".NAME", tuple: "[]"}.get(get_origin(annotation), ""))


def declared_keys():
    keys = dict(keys_of(config_model()))
    for entry in entry_points(group="cardloop.adapters"):
        for key, field in keys_of(entry.load().Config):
            if key not in AdapterConfig.model_fields or field.default != AdapterConfig.model_fields[key].default:
                keys[f"adapters.{entry.name}.{key}"] = field
    return keys


def default_of(field, written="None"):
    """The default as the page has it, if that is still true. A value is code, and words stand for an empty one."""
    if field.is_required():
        return "Required"
    if written.startswith("`"):
        read = TypeAdapter(Annotated[field.annotation, *field.metadata, None]).validate_python
        with suppress(ValidationError):
            if read(yaml.safe_load(written.strip("`"))) == read(field.default):
                return written
    if field.default in (None, "", (), {}):
        return "None" if written == "Required" or written.startswith("`") else written
    value = yaml.safe_dump([to_jsonable_python(field.default)], default_flow_style=True, width=1000)
    return f"`{value.strip()[1:-1]}`"


def configuration_page(text):
    """A new key follows the one whose name is most like its own, with no meaning yet."""
    fields = declared_keys()

    def keyed(match):
        [[heading, *_], _] = read_rows(match[1])
        prefix = "".join(f"{each}." for each in code_in(heading))
        return prefix, {prefix + row[0].strip("`"): row for row in read_rows(match[2]) if heading.startswith("Key")}

    prefixes = {key: prefix for prefix, rows in map(keyed, TABLE.finditer(text)) for key in rows}
    follows = {
        new: get_close_matches(new, [key for key in prefixes if new.startswith(prefixes[key])], cutoff=0)[0]
        for new in fields
        if new not in prefixes
    }

    def table(match):
        prefix, rows = keyed(match)
        current = []
        for key, (name, default, meaning) in rows.items():
            if key in fields:
                current.append([name, default_of(fields[key], default), meaning])
            added = (new for new, after in follows.items() if after == key)
            current += ([f"`{new.removeprefix(prefix)}`", default_of(fields[new]), ""] for new in added)
        return match[1] + write_rows(current) if rows else match[0]

    return TABLE.sub(table, text)


PAGES = {"commands.md": commands_page, "configuration.md": configuration_page}

if __name__ == "__main__":
    for page, update in PAGES.items():
        (DOCS / page).write_text(update((DOCS / page).read_text(encoding="utf-8")), encoding="utf-8")
