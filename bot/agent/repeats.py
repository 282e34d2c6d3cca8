"""Keeps the turn for an edit or a /retry from doing again what was done for the same message."""

from contextlib import suppress

from bot.agent.arguments import read_arguments
from bot.agent.halting import Halted
from bot.core.errors import ToolError
from bot.core.events import Event
from bot.core.host import Context
from bot.core.model import Json, ToolCall
from bot.core.tool import Tool
from bot.kit.text import format_key
from bot.store import versions

OUTCOME_UNKNOWN = (
    "Interrupted while it was running, so its outcome is unknown. It was not run again. "
    "Check whether it took effect before you repeat it."
)
DONE_BEFORE = (
    "Not run again: this very call was made for the same request before, and its result is evt_{key}. "
    "Go by that. If it needs doing a second time, tell the person to ask for it in a new message."
)


async def needs_asking(ctx: Context, tool: Tool, arguments: Json) -> bool:
    """Whether this write may be an earlier one in other words. Raises `ToolError` for the very same write."""
    if tool.read_only or not any(item.aside for item in ctx.inputs):
        return False
    earlier = await ctx.host.store.read(versions.earlier, ctx.conversation.id, ctx.turn, ctx.inputs)
    acted = [(call, result) for call, result in earlier.calls if _may_have_acted(result)]
    done = [(call, result) for call, result in acted if call.name == tool.name]
    for call, result in done:
        if _arguments(tool, call) == arguments:
            raise Halted("not_run", DONE_BEFORE.format(key=format_key(result.key)))
    tools = ctx.host.tools(ctx)
    wrote = any(call.name not in tools or not tools[call.name].read_only for call, _ in acted)
    return bool(done) or (earlier.is_retry and wrote)  # another tool can do the same deed


def _may_have_acted(result: Event) -> bool:
    return not getattr(result.details, "failed", False) or result.content == OUTCOME_UNKNOWN


def _arguments(tool: Tool, call: ToolCall) -> Json | None:
    with suppress(ToolError):
        return tool.validate(read_arguments(call.arguments, tool.spec.parameters))
    return None
