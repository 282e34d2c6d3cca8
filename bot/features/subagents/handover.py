"""The events that a caller shows to a sub-agent. Only their keys are stored, as sources of the turn."""

from collections.abc import Iterable

from bot import Context, Event, Json, ToolError
from bot.kit.cards import original
from bot.kit.text import clip, format_key, parse_key
from bot.store import events, projection

USUAL_COUNT, MAX_COUNT = 5, 20
MAX_CHARACTERS = 8000


async def choose(ctx: Context, given: list[str] | None) -> list[str]:
    if given is None:
        if ctx.child:  # the projection is the entry agent's
            return []
        keys = [format_key(entry.key) for entry in await ctx.host.store.read(projection.load, ctx.conversation.id)]
        return [key for key in keys if not ctx.id.startswith(f"{key}-")][-USUAL_COUNT:]  # without this very call
    if len(given) > MAX_COUNT:
        raise ToolError(f"Give at most {MAX_COUNT} event_keys.")
    found = await _visible(ctx, given)
    if missing := [clip(key, 40) for key in given if parse_key(key) not in found]:
        raise ToolError(f"No event here has the key {', '.join(missing)}. Copy keys from headings or from recall.")
    return list(map(format_key, sorted(found)))


async def external_context(ctx: Context, keys: list[str]) -> list[Json]:
    found = await _visible(ctx, keys) if keys else {}
    if ctx.turn and (earlier := [key for key in found if key < ctx.turn]):
        await ctx.host.store.write(events.add_sources, ctx.turn, earlier)
    return [
        {
            "event_key": format_key(key),
            "event_type": event.type.value,
            "event_summary": clip(original(event), MAX_CHARACTERS // len(found)),
        }
        for key, event in sorted(found.items())
    ]


async def _visible(ctx: Context, keys: Iterable[str]) -> dict[int, Event]:
    stored = await ctx.host.store.read(events.get, ctx.conversation.id, filter(None, map(parse_key, keys)))
    return {key: event for key, event in stored.items() if event.namespace in ctx.agent.readable_namespaces}
