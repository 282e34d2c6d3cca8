"""The model's one tool for the profile."""

from typing import Literal

from bot.core.errors import ToolError
from bot.core.host import Context
from bot.core.storage import Db
from bot.core.tool import tool
from bot.features.profile.entries import LONGEST_TEXT, NotKept, name_for, remove_for_good
from bot.features.profile.section import editor_of, line
from bot.store import events
from bot.store.profiles import Priority, Scope

MOST_FOUND = 20


@tool(level="always", resumable=True)
async def memory(
    ctx: Context,
    action: Literal["remember", "forget", "search"],
    name: str = "",
    text: str = "",
    priority: Priority | None = None,
    scope: Scope | None = None,
) -> str:
    """Lasting notes on the person. Change them when asked to; reuse a name to correct one."""
    if action == "search":
        return await ctx.host.store.read(_search, ctx, name, text, scope)
    # Other turns are driven by a job's output or a web page, which must not write to every later prompt.
    if ctx.turn is None or not ctx.inputs or ctx.inputs[0].source != "user":
        raise ToolError("Memory can be changed only in answer to a person's message.")
    if action == "forget":
        return await ctx.host.store.write(_forget, ctx, ctx.turn, name)
    return await ctx.host.store.write(_remember, ctx, ctx.turn, name, text, priority, scope)


def _search(db: Db, ctx: Context, name: str, text: str, scope: Scope | None) -> str:
    newest = [entry for entry in reversed(editor_of(ctx).readable(db)) if scope in (None, entry.scope)]
    if named := next((entry for entry in newest if entry.name == name_for(name)), None):
        return line(named, LONGEST_TEXT)
    words = f"{name} {text}".casefold().split()[:MOST_FOUND]
    hits = {entry.name: sum(word in f"{entry.name} {entry.text}".casefold() for word in words) for entry in newest}
    found = sorted((entry for entry in newest if hits[entry.name] or not words), key=lambda entry: -hits[entry.name])
    return "\n".join(map(line, found[:MOST_FOUND])) or "No memory matches. recall searches what was said."


def _forget(db: Db, ctx: Context, turn: int, name: str) -> str:
    if not (entry := editor_of(ctx).find(db, name)):
        raise ToolError("This person has no memory of that name. Search for it first.")
    remove_for_good(db, ctx.conversation, [entry], said_before=turn)
    return f"Forgot {entry.name}."


def _remember(
    db: Db, ctx: Context, turn: int, name: str, text: str, priority: Priority | None, scope: Scope | None
) -> str:
    sources = list(events.get(db, ctx.conversation.id, [turn]).values())
    try:
        return f"Remembered as {editor_of(ctx).remember(db, name, text, sources, priority, scope).name}."
    except NotKept as why:
        raise ToolError(f"Not remembered: {why}.") from None
