"""The public API as one fact a line, worded so that a harmless addition changes no existing line.

To pin what has been added: python -m tests.promises.surface > tests/promises/public_api.txt
"""

import ast
import inspect
import json
from importlib.metadata import entry_points
from types import SimpleNamespace

import click

import bot
from adapters.web.app import create_app
from bot.cli import main
from bot.core.adapter import Gateway
from bot.core.config import Config
from bot.core.tool import ToolOptions
from bot.loading import bundled_features, config_model

OWN_ADAPTERS = ("matrix", "telegram", "web", "wechat", "wecom")


def is_public(name):
    return not name.startswith("_") or name in ("__init__", "__call__", "__aenter__", "__aexit__")


def of_function(path, node):
    """From the source, because each Python prints annotations in its own way."""
    marks = [ast.unparse(each) for each in node.decorator_list]
    kind = [mark for mark in marks if mark in ("property", "classmethod", "staticmethod")]
    kind += ["async"] * isinstance(node, ast.AsyncFunctionDef)
    yield " ".join([*kind, f"{path}() -> {ast.unparse(node.returns)}"])
    given, required = node.args, []
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults + given.kw_defaults
    for place, (each, default) in enumerate(zip([*positional, *given.kwonlyargs], defaults, strict=True)):
        if each.annotation:  # not self
            where = f"#{place} " * (each in positional) + "only " * (each in given.posonlyargs)
            value = f" = {ast.unparse(default)}" if default else ""
            yield f"{path}({where}{ast.unparse(each)}{value})"
            required += [each.arg] * (default is None)
    yield from (
        f"{path}({stars}{ast.unparse(each)})" for stars, each in (("*", given.vararg), ("**", given.kwarg)) if each
    )
    yield f"{path}() requires {required}"


def of_class(name, kind):
    required, fields = [], 0
    yield f"{name} subclasses define {sorted(getattr(kind, '__abstractmethods__', ()))}"
    for base in kind.__mro__[::-1]:
        if base is not kind and base.__name__ in (*bot.__all__, "Exception"):
            yield f"{name} derives from {base.__name__}"
        if not base.__module__.startswith("bot."):
            continue
        for node in ast.parse(inspect.getsource(base)).body[0].body:
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef() if is_public(node.name):
                    yield from of_function(f"{name}.{node.name}", node)
                case ast.AnnAssign(target=ast.Name(id=field)) if is_public(field):
                    where = f" #{fields}" * hasattr(kind, "__dataclass_fields__")
                    yield f"{name}.{ast.unparse(node)}{where}"
                    required, fields = required + [field] * (node.value is None), fields + 1
                case ast.Assign(targets=[ast.Name(id=member)]) if is_public(member) and member != "model_config":
                    yield f"{name}.{ast.unparse(node)}"
    if kind is not ToolOptions:
        yield f"{name} has no default for {required}"


def python_api():
    """The two that are not exported are reached through `tool` and `Adapter`."""
    things = {name: getattr(bot, name) for name in bot.__all__} | {"ToolOptions": ToolOptions, "Gateway": Gateway}
    for name, thing in things.items():
        if inspect.isclass(thing):
            yield from of_class(name, thing)
        elif not inspect.isfunction(thing):
            yield name
        else:
            yield from of_function(name, ast.parse(inspect.getsource(thing)).body[0])


def shell_commands(command=main, path="cardloop"):
    yield f"{path} requires {[each.name for each in command.params if each.required]}"
    for place, each in enumerate(each for each in command.params if isinstance(each, click.Argument)):
        yield f"{path} #{place} {each.name}"
    for each in command.params:
        if isinstance(each, click.Option):
            yield from (f"{path} {flag}{'' if each.is_flag else ' VALUE'}" for flag in each.opts)
    if isinstance(command, click.Group):
        for name in command.list_commands(context := click.Context(command)):
            yield from shell_commands(command.get_command(context, name), f"{path} {name}")


def chat_commands():
    for feature in bundled_features(Config()):
        yield from (f"/{name} {each.role.name}" for each in feature.commands for name in (each.name, *each.aliases))


def of_schema(path, schema, root, is_input=True, within=()):
    if reference := schema.get("$ref"):
        if reference not in within:
            target = root
            for step in reference.split("/")[1:]:
                target = target[step]
            rest = {key: value for key, value in schema.items() if key != "$ref"}
            yield from of_schema(path, target | rest, root, is_input, (*within, reference))
        return
    if values := schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield from (f"{path}: {json.dumps(value)}" for value in values)
    elif "anyOf" not in schema and schema.get("type") != "null":
        yield f"{path}: {schema.get('type', 'any')}"
    if not isinstance(default := schema.get("default"), dict | None):
        yield f"{path} = {json.dumps(default)}"
    if is_input and "properties" in schema:
        yield f"{path} requires {sorted(schema.get('required', ()))}"
    parts = [(f".{name}", part) for name, part in schema.get("properties", {}).items()]
    parts += [(".NAME", schema.get("additionalProperties")), ("[]", schema.get("items"))]
    parts += [(".NAME", part) for part in schema.get("patternProperties", {}).values()]
    for step, part in [*parts, *(("", part) for part in schema.get("anyOf", ()))]:
        if isinstance(part, dict):
            yield from of_schema(path + step, part, root, is_input, within)


def configuration():
    adapters = entry_points(group="cardloop.adapters")
    for path, model in {
        "yaml": config_model(installed=False),
        **{f"yaml.adapters.{n}": adapters[n].load().Config for n in OWN_ADAPTERS},
    }.items():
        yield from of_schema(path, schema := model.model_json_schema(), schema)


def http_api():
    description = create_app(
        SimpleNamespace(host=SimpleNamespace(config=Config(), features=bundled_features(Config()))), "token"
    ).openapi()
    for path, methods in description["paths"].items():
        if path.startswith("/console"):  # these serve only the console, which ships with them
            continue
        for method, operation in methods.items():
            route, parameters = f"{method.upper()} {path}", operation.get("parameters", ())
            yield f"{route} requires {sorted(each['name'] for each in parameters if each.get('required'))}"
            for each in parameters:
                yield from of_schema(f"{route} {each['in']} {each['name']}", each["schema"], description)
            answers = {status: answer for status, answer in operation["responses"].items() if status.startswith("2")}
            for part, described in {"body": operation.get("requestBody", {}), **answers}.items():
                if schema := described.get("content", {}).get("application/json", {}).get("schema"):
                    yield from of_schema(f"{route} {part}", schema, description, is_input=part == "body")


def surface():
    parts = (python_api, shell_commands, chat_commands, configuration, http_api)
    return [fact for part in parts for fact in sorted(set(part()), key=lambda fact: (fact.lower(), fact))]


if __name__ == "__main__":
    print(*surface(), sep="\n")
