"""Holds a turn to the `allowed_tools` of the skills that it runs. They are stored, so a crash does not lift them."""

from pydantic import BaseModel, TypeAdapter

from bot import Context, ToolUse, Tx
from bot.features.skills import allowance
from bot.features.skills.choices import NAME

KEPT_TURNS = 8  # an agent that a turn started may work on while later turns run


class Limit(BaseModel, frozen=True):
    turn: int
    depth: int
    """It binds the agent at this depth and those that it calls."""
    skill: str
    tools: tuple[str, ...]


_LIMITS = TypeAdapter(dict[str, Limit])


def _read(tx: Tx, conversation_id: int) -> dict[str, Limit]:
    return _LIMITS.validate_python(tx.state(NAME, conversation_id).get("limits") or {})


async def impose(ctx: Context, skill: str, tools: tuple[str, ...], depth: int) -> bool:
    """Sets this call's limit, and says whether it had one already."""

    def write(tx: Tx) -> bool:
        before = _read(tx, ctx.conversation.id)
        limits = before | {ctx.id: Limit(turn=ctx.turn or 0, depth=depth, skill=skill, tools=tools)}
        recent = sorted({limit.turn for limit in limits.values()})[-KEPT_TURNS:]
        kept = {call: limit for call, limit in limits.items() if limit.turn in (*recent, ctx.turn)}
        tx.state(NAME, ctx.conversation.id).set("limits", _LIMITS.dump_python(kept, mode="json"))
        return ctx.id in before

    return await ctx.host.store.persist(write)


async def enforce(ctx: Context, use: ToolUse) -> str | None:
    for limit in (await ctx.host.store.read(_read, ctx.conversation.id)).values():
        if limit.turn == ctx.turn and limit.depth <= ctx.depth and not allowance.permits(limit.tools, use):
            listed = ", ".join(limit.tools)
            hint = " A pattern allows one plain command, without ; | & $ or redirection." if "(" in listed else ""
            return f"for the rest of this turn, the skill {limit.skill} allows only {listed}.{hint}"
    return None
