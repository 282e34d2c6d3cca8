"""The manual's references say what the code does, and its links lead somewhere."""

import re
from importlib.metadata import entry_points
from itertools import pairwise
from pathlib import Path
from typing import Annotated, get_args, get_origin
from urllib.parse import unquote, urlsplit

import click
import pytest
import yaml
from markdown_it import MarkdownIt
from pydantic import BaseModel, TypeAdapter

from bot import AdapterConfig, Role
from bot.cli import main
from bot.llm.presets import PRESETS
from bot.loading import config_model

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README*.md"), ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/**/*.md")])
MARKDOWN = MarkdownIt().enable("table")


def parse(page):
    return MARKDOWN.parse((ROOT / page).read_text(encoding="utf-8"))


def rows(page, heading):
    """Each row of the tables whose first heading starts so, as that heading and the row's cells."""
    header, cells = [], []
    for before, token in pairwise(parse(page)):
        if token.type == "tr_open":
            cells = []
        elif before.type in ("th_open", "td_open"):
            cells.append(token.content)
        elif token.type == "thead_close":
            header = cells
        elif (before.type, token.type) == ("td_close", "tr_close") and header[0].startswith(heading):
            yield header[0], cells


def code_in(text):
    return re.findall(r"`([^`]+)`", text)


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


def documented_keys():
    return [
        (".".join([*code_in(heading), *code_in(key)]), default)
        for heading, (key, default, _) in rows("docs/configuration.md", "Key")
    ]


def test_the_configuration_reference_has_each_key_once():
    assert sorted(key for key, _ in documented_keys()) == sorted(declared_keys())


def test_the_configuration_reference_gives_each_default():
    """A default is written as code. Words stand for one that is empty, or for none."""
    fields = declared_keys()
    for key, written in documented_keys():
        field = fields[key]
        assert (written == "Required") == field.is_required(), key
        if written.startswith("`"):
            read = TypeAdapter(Annotated[field.annotation, *field.metadata, None]).validate_python
            assert read(yaml.safe_load(written.strip("`"))) == read(field.default), key
        elif not field.is_required():
            assert field.default in (None, "", (), {}), key


async def test_the_command_reference_has_each_chat_command_and_its_role(bot):
    who = {Role.GUEST: "Anyone", Role.MEMBER: "Members", Role.ADMIN: "Admins", Role.OWNER: "Owners"}
    documented = [
        (usage.split()[0], re.match(r"\w+", users)[0])
        for _, (usages, users, *_) in rows("docs/commands.md", "Command")
        for usage in code_in(usages)
        if usage.startswith("/")
    ]
    declared = [(f"/{name}", who[each.role]) for each in bot.host.commands for name in (each.name, *each.aliases)]
    assert sorted(documented) == sorted(declared)


def subcommands(command, name):
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from subcommands(command.get_command(context, child), f"{name} {child}")
    else:
        yield name, {option for each in command.params for option in each.opts if option.startswith("--")}


def test_the_command_reference_has_each_subcommand_and_its_options():
    documented = {
        re.match(r"cardloop( [a-z][a-z-]*)+", usage)[0]: set(re.findall(r"--[a-z][a-z-]*", usage))
        for _, (usages, *_) in rows("docs/commands.md", "Command")
        for usage in code_in(usages)
        if usage.startswith("cardloop")
    }
    assert documented == {name: options - {"--config"} for name, options in subcommands(main, "cardloop")}


def test_the_models_page_has_each_preset_in_order():
    documented = [
        [None if cell == "None" else cell.strip("`") for cell in row] for _, row in rows("docs/models.md", "`provider`")
    ]
    assert documented == [
        [name, each.key_variable, each.default_model, each.endpoint] for name, each in PRESETS.items()
    ]


def links(page):
    for block in parse(page):
        for token in block.children or ():
            if target := token.attrGet("href") or token.attrGet("src"):
                yield urlsplit(target)


def anchors(page):
    """As GitHub makes them."""
    for opening, heading in pairwise(parse(page)):
        if opening.type == "heading_open":
            text = "".join(token.content for token in heading.children)
            yield re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")


def leads_somewhere(page, link):
    target = page.parent / unquote(link.path) if link.path else page
    return target.exists() and (not link.fragment or unquote(link.fragment) in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert [link.geturl() for link in links(page) if not link.scheme and not leads_somewhere(page, link)] == []
