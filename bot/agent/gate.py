"""Decides whether a tool call may run, asking a person where its level says so."""

from fnmatch import fnmatchcase
from typing import Literal, Protocol

from bot.core.config import Level
from bot.core.errors import ToolError
from bot.core.host import Context
from bot.core.model import Json
from bot.core.tool import Tool

Verdict = Literal["approved", "rejected", "timed_out", "no_approver"]


class Approver(Protocol):
    async def ask(self, ctx: Context, name: str, arguments: Json, level: Literal["confirm", "approve"]) -> Verdict: ...


_BLOCKED: dict[Verdict, str] = {
    "rejected": "Blocked: the call was rejected. Do not try it again unless you are asked to.",
    "timed_out": "Blocked: nobody approved the call in time. Say so; it can be asked for again.",
    "no_approver": "Blocked: the call needs approval, and there is nobody who could give it.",
}


def level_of(ctx: Context, tool: Tool, arguments: Json) -> Level:
    for rule in ctx.host.config.gate:
        if fnmatchcase(tool.name.lower(), rule.tool.lower()):
            return rule.level
    if callable(tool.level):
        return tool.level(ctx, arguments)
    return tool.level or ("always" if tool.read_only else "confirm")


async def clear(ctx: Context, approver: Approver, level: Level, name: str, arguments: Json) -> None:
    """Returns if the call may run, and raises `ToolError` if not."""
    if level == "deny":
        raise ToolError(f"Blocked: the bot's rules do not allow {name} here.")
    if level != "always" and (verdict := await approver.ask(ctx, name, arguments, level)) != "approved":
        raise ToolError(_BLOCKED[verdict])
