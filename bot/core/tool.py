"""Tools: typed functions that the model may call."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypedDict, Unpack, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from bot.core.chat import Role
from bot.core.config import Level, stricter
from bot.core.errors import ToolError
from bot.core.host import Context
from bot.core.model import Json, ToolSpec
from bot.core.words import Words


@dataclass(frozen=True, slots=True)
class StoredPrompt:
    """Words that a call keeps for the model to obey later."""

    text: str


@dataclass(frozen=True, slots=True)
class Permission:
    """A kind of call that whoever approves one may allow "always in this chat"."""

    name: str
    """Calls whose permissions have the same name are allowed together, whichever tool they are of."""
    label: Words
    """What it lets the bot do, to follow "I may", such as "use the network"."""
    level: Level = "always"
    """The call's own level once it is given. Gate rules and the doubt after outside content still apply."""


ToolFunction = Callable[..., Awaitable[object]]
Sends = bool | Callable[[Context, Json], bool | Sequence[str] | StoredPrompt]


@dataclass(frozen=True, slots=True)
class Result:
    """What a tool returns when its text alone does not say enough."""

    text: str
    confirmation: str = ""
    """A lasting deed, in words for the person. The bot adds it to the answer, whatever the model says."""
    pinned: bool = False
    """The text is instructions, and stays whole in the context for as long as the turn runs."""
    tools: tuple[str, ...] = ()
    """Tools that the model will need next. Their whole schemas are sent from now on."""
    sources: tuple[int, ...] = ()
    """The keys of the events whose words it holds, in this conversation or another. /forget then finds the copy."""
    outside: bool = False
    """It holds outside content: a page, a feed, or a remote agent's or MCP server's answer."""
    addresses: tuple[str, ...] = ()
    """Web addresses that it gives, which the model may follow unasked. Never list one that the model wrote."""
    metadata: Json = field(default_factory=dict)
    """The tool's own data. It is stored with the event, and the model never sees it."""
    then: tuple[str, Json] | None = None
    """One further tool and its arguments, called at once if it needs no approval. Its text is added to this."""


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that the model may call. Make one with `@tool`, or directly if its schema is known only at run time."""

    spec: ToolSpec
    run: Callable[[Context, Json], Awaitable[object]]
    """Gets what `validate` returned. Text or a `Result` is the result as it is; anything else is sent as JSON."""
    validate: Callable[[Json], Json] = dict
    """Raises `ToolError` for bad arguments, before anyone is asked to approve them."""
    read_only: bool = False
    level: Level | Callable[[Context, Json], Level] | None = None
    """Its Gate level where no rule matches. By default a read just runs and a write needs confirming."""
    role: Role = Role.GUEST
    """The lowest role that is offered it. No Gate rule lowers this."""
    resumable: bool = False
    """A write that, run again with the same `ctx.id`, picks up its earlier work instead of repeating it."""
    concurrent: bool = False
    """A write that, like a read, may run beside its neighbours. They begin in order, unless one awaits approval."""
    on_demand: bool = False
    """Its schema is sent only once it is needed or the model asks for it. It can always be called."""
    advanced: tuple[str, ...] = ()
    """Parameters that its schema leaves out until then. They are always accepted."""
    sends: Sends = False
    """It sends data off the machine, so it needs confirming while outside content is in the context.

    A function decides for each call. If it returns web addresses, only one that the model made up needs confirming.
    A `StoredPrompt` needs it unless the person wrote those words.
    """
    service: str = ""
    """Names the server that it sends to. Content from that same server then holds back only made-up addresses."""
    claims: str = ""
    """A regular expression for how a sentence begins that says its work is done, such as "I've booked".

    A model that says so without having called it is asked again.
    """
    asked_by: str = ""
    """A regular expression for words that ask for its work. A claim counts only in answer to a message with them."""
    permission: Callable[[Context, Json], Permission | None] | None = None
    """For a call that needs approval, what may be allowed for good in that chat. None offers no such choice."""
    _brief: ToolSpec | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ValueError(f"{self.name!r} cannot name a tool: use 1 to 64 letters, digits, _ or -.")
        try:
            re.compile(f"(?:{self.claims})")
            re.compile(self.asked_by)
        except re.error as error:
            raise ValueError(f"The claims or asked_by of {self.name} is no regular expression: {error}.") from None

    @property
    def name(self) -> str:
        return self.spec.name

    def level_of(self, ctx: Context, arguments: Json, doubted: bool = False) -> Level:
        """The Gate level of one call. `doubted` says that it sends data out, perhaps on outside content's word."""
        own = self.level(ctx, arguments) if callable(self.level) else self.level
        default = stricter(own or ("always" if self.read_only else "confirm"), "confirm" if doubted else "always")
        return ctx.gate_level(self.name, default, is_fixed=not callable(self.level))


class ToolOptions(TypedDict, total=False):
    name: str
    read_only: bool
    level: Level | Callable[[Context, Json], Level]
    role: Role
    resumable: bool
    concurrent: bool
    on_demand: bool
    advanced: tuple[str, ...]
    sends: Sends
    claims: str
    asked_by: str
    permission: Callable[[Context, Json], Permission | None]
    examples: Sequence[tuple[str, Json]]


@overload
def tool(function: ToolFunction, /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[ToolFunction], Tool]: ...
def tool(
    function: ToolFunction | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[ToolFunction], Tool]:
    """Make a tool of an async function. Its docstring is the description and its signature the schema.

    `Annotated[str, "What it is for"]` describes a parameter. One annotated `Context` is filled in by the runtime and
    hidden from the model.
    """
    return partial(_from_function, options=options) if function is None else _from_function(function, options)


def _from_function(function: ToolFunction, options: ToolOptions) -> Tool:
    name = options.get("name", function.__name__)
    if not inspect.iscoroutinefunction(function):
        raise TypeError(f"The tool {name} would block every conversation. Declare it with `async def`.")
    if not (description := inspect.getdoc(function)):
        raise TypeError(f"The tool {name} needs a docstring: it tells the model when to call it.")
    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters.values()
    context_names = [p.name for p in parameters if hints.get(p.name) is Context]
    # Aliased, so that a parameter may be called `json`, `schema` or `copy` without hiding the model's own members.
    fields: dict[str, Any] = {
        f"arg_{p.name}": _field(p, hints.get(p.name, Any)) for p in parameters if p.name not in context_names
    }
    model = create_model(name, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)

    async def run(ctx: Context, arguments: Json) -> object:
        return await function(**dict.fromkeys(context_names, ctx), **arguments)

    schema = model.model_json_schema(schema_generator=_LeanSchema)
    return Tool(
        ToolSpec(name, " ".join(description.split()), schema, tuple(options.get("examples", ()))),
        run,
        partial(_validate, model),
        read_only=options.get("read_only", False),
        level=options.get("level"),
        role=options.get("role", Role.GUEST),
        resumable=options.get("resumable", False),
        concurrent=options.get("concurrent", False),
        on_demand=options.get("on_demand", False),
        advanced=options.get("advanced", ()),
        sends=options.get("sends", False),
        claims=options.get("claims", ""),
        asked_by=options.get("asked_by", ""),
        permission=options.get("permission"),
    )


def _field(parameter: inspect.Parameter, hint: Any) -> tuple[Any, Any]:
    texts = [each for each in getattr(hint, "__metadata__", ()) if isinstance(each, str)]
    described: Json = {"description": texts[-1]} if texts else {}
    default = ... if parameter.default is parameter.empty else parameter.default
    return hint, Field(default, alias=parameter.name, **described)


def _validate(model: type[BaseModel], arguments: Json) -> Json:
    optional = {each.alias for each in model.model_fields.values() if not each.is_required()}
    given = {name: value for name, value in arguments.items() if value is not None or name not in optional}
    try:
        return {name.removeprefix("arg_"): value for name, value in model.model_validate(given)}
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:8])
        names = ", ".join(name.removeprefix("arg_") for name in model.model_fields) or "none"
        raise ToolError(f"Invalid arguments. {faults}. Its parameters: {names}. Correct the call.") from None


class _LeanSchema(GenerateJsonSchema):
    """Writes schemas without titles and whatever else says nothing, because every request pays for them."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return {key: value for key, value in super().default_schema(schema).items() if value not in (None, "")}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        full = super().model_schema(schema)
        return {key: value for key, value in full.items() if key not in ("title", "additionalProperties")}
