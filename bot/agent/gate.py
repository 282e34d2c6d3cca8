"""Decides whether a tool call may run, asking a person where its level says so."""

from typing import Literal, Protocol

from bot.core.config import Level
from bot.core.errors import ToolError
from bot.core.host import Context
from bot.core.model import Json

Verdict = Literal["approved", "rejected", "timed_out", "no_approver"]


class Approver(Protocol):
    async def ask(
        self, ctx: Context, name: str, arguments: Json, level: Literal["confirm", "approve"], doubted: bool
    ) -> Verdict: ...


_BLOCKED: dict[Verdict, str] = {
    "rejected": "Blocked: the call was rejected. Do not try it again unless you are asked to.",
    "timed_out": "Blocked: nobody approved the call in time. Say so; it can be asked for again.",
    "no_approver": "Blocked: the call needs approval, and there is nobody who could give it.",
}


async def clear(ctx: Context, approver: Approver, level: Level, name: str, arguments: Json, doubted: bool) -> None:
    """Returns if the call may run, and raises `ToolError` if not."""
    if level == "deny":
        raise ToolError(f"Blocked: the bot's rules do not allow {name} here.")
    if level != "always" and (verdict := await approver.ask(ctx, name, arguments, level, doubted)) != "approved":
        raise ToolError(_BLOCKED[verdict])
