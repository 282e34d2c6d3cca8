"""The `watch` tool."""

import re
from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field

from bot import Context, Json, Level, Result, Role, StoredPrompt, Tool, ToolError, Tx, Words, tool
from bot.features.tasks import Tasks
from bot.features.watches import intervals, sources, store
from bot.features.watches.changes import Reading
from bot.features.watches.store import Watch
from bot.kit.networks import NetworkConfig, permitted_addresses
from bot.kit.text import clip, well_formed

MAX_EACH, MAX_IN_ALL = 10, 200
MAX_CHARACTERS = 2000

SET = Words(
    "Watch {name} is set, and checks every {gap}. To end it: /reminders cancel {id}",
    "监视 {name} 已设好，每 {gap}检查一次。要结束它：/reminders cancel {id}",
)
ASKS_FOR_ONE = re.compile(
    r"\b(?:watch|monitor|keep an eye|keep checking|(?:tell|alert|notify|ping|let) (?:me|us) (?:know )?(?:only )?"
    r"(?:if|when|whenever|as soon as))\b|监[视控测]|盯着|有(?:变化|更新)|降价",
    re.IGNORECASE,
)
"""Words after which the tool's schema is sent, so that a weak model need not think of asking for it."""
Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]


def watch_tool(new_number: Callable[[Tx], int]) -> Tool:
    @tool(level=_level, sends=_sends, resumable=True, on_demand=True)
    async def watch(
        ctx: Context,
        url: Annotated[Text, "The page or feed to watch"] = "",
        command: Annotated[Text, "Instead of url: a shell command whose output to watch. It must exit with 0"] = "",
        every: Annotated[str, Field(max_length=60), 'How often to check: "10m", "2h", "1d"'] = "1h",
        prompt: Annotated[Text, "What they want to hear of, copied word for word from their message"] = "",
        network: Annotated[bool, "True if the command needs the internet. An owner may be asked"] = False,
    ) -> Result:
        """Monitor a web page, feed or command, and tell the person when it changes. It costs nothing until then.

        The reminders tool lists and cancels watches.
        """
        first = Result("")
        existing = await ctx.host.store.read(store.of_conversation, ctx.conversation.id)
        made = _draft(ctx, url, command, every, prompt, network)
        # The same call after a crash, or the same wish twice.
        if same := next((each for each in existing if each.call == ctx.id or _wish(each) == _wish(made)), None):
            made = same
        else:
            await ctx.host.store.read(_check_room, ctx)
            reading, first = await _first_check(ctx, made)
            made = await ctx.host.store.write(_add, ctx, made, reading, new_number)
        said = ctx.say(SET, name=made.name(200), id=made.id, gap=intervals.describe(made.seconds, ctx.language))
        warning = await ctx.host.delivery_warning(ctx, ctx.host.clock.now_ms() + made.seconds * 1000)
        confirmation = "\n\n".join(filter(None, (said, warning)))
        return Result(f"{said}\n{first.text}".strip(), confirmation, sources=first.sources, outside=first.outside)

    return watch


def _level(ctx: Context, arguments: Json) -> Level:
    return _draft(ctx, **arguments).level


def _sends(ctx: Context, arguments: Json) -> bool | list[str] | StoredPrompt:
    watch = _draft(ctx, **arguments)
    if watch.url:  # its prompt is only ever read beside the page, so in a turn that is doubted anyway
        return [watch.url]
    return watch.network or (StoredPrompt(watch.prompt) if watch.prompt else [])


def _draft(ctx: Context, url: str, command: str, every: str, prompt: str, network: bool) -> Watch:
    """Make a watch, checking all that needs no database, so that nobody is asked to approve one that cannot be set."""
    if not any(item.source == "user" for item in ctx.inputs):
        raise ToolError("Only a person's own message can set a watch, and a scheduled turn cannot. Ask them first.")
    url, command, prompt = (well_formed(each).strip() for each in (url, command, prompt))
    if bool(url) == bool(command):
        raise ToolError("No watch was set. Give either url or command, and not both.")
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character. Write it as an escape, such as printf '\\0'.")
    quiet = ctx.host.feature(Tasks).quiet
    network = bool(command) and (network or quiet.has_network(ctx))
    return Watch(
        conversation_id=ctx.conversation.id,
        call=ctx.id,
        turn=ctx.turn,
        sender=ctx.sender,
        role=ctx.role,
        command=command,
        url=url and _whole(url),
        seconds=intervals.parse(every or "1h"),
        prompt=prompt,
        level=sources.level(ctx, command, network),
        on_host=bool(command) and quiet.needs_host(),
        network=network,
    )


def _whole(url: str) -> str:
    """The URL with its scheme, which people leave out."""
    try:
        parts = urlsplit(whole := url if "://" in url else f"https://{url}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return whole
    except ValueError:
        pass
    raise ToolError(f"No watch was set: {clip(url, 200)!r} is not an http:// or https:// URL. Give a whole one.")


def _wish(watch: Watch) -> Watch:
    return watch.model_copy(update={"id": 0, "call": "", "turn": None})


async def _first_check(ctx: Context, watch: Watch) -> tuple[Reading | None, Result]:
    """The reading to compare later ones with, and what to tell the model of it.

    A failure does not refuse the watch, since the person may be waiting for a site or a file to appear. A page's text
    is left out, or setting one watch would bring in outside content and the next would need a yes.
    """
    if watch.url:
        allowed = NetworkConfig.of(ctx.host.config).allow_networks
        await permitted_addresses(urlsplit(watch.url).hostname or "", allowed)
    try:
        outcome = await sources.check(ctx, watch, None)
    except ToolError as error:
        text = f"Its first check failed, so tell them. It keeps trying, and reports once it works. The cause: {error}"
        return None, Result(text, sources=error.sources, outside=error.outside)
    if watch.url:
        return outcome.reading, Result(
            f"The {outcome.reading.kind} was read. Only what is new from now on is reported."
        )
    output = clip("\n".join(outcome.reading.lines), 500) or "(none)"
    text = f"Only a change from this output is reported:\n{output}"
    return outcome.reading, Result(text, sources=outcome.reading.sources, outside=outcome.outside)


def _check_room(tx: Tx, ctx: Context) -> None:
    here = store.of_conversation(tx, ctx.conversation.id)
    if sum(each.sender.address == ctx.sender.address for each in here) >= MAX_EACH:
        raise ToolError(f"No watch was set: they have {MAX_EACH} here, which is the limit. Ask them which to cancel.")
    if ctx.role < Role.OWNER and store.count(tx) >= MAX_IN_ALL:
        raise ToolError(f"No watch was set: the bot has {MAX_IN_ALL}, which is the limit. One must be cancelled first.")


def _add(tx: Tx, ctx: Context, watch: Watch, reading: Reading | None, new_number: Callable[[Tx], int]) -> Watch:
    _check_room(tx, ctx)
    store.add(tx, numbered := watch.model_copy(update={"id": new_number(tx)}), reading)
    return numbered
