"""Decides whether a tool call may run, asking a person where its level says so."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal, Protocol

from bot.core.config import GateRule, Level
from bot.core.errors import ToolError
from bot.core.host import Context
from bot.core.model import Json
from bot.core.tool import Tool

Verdict = Literal["approved", "rejected", "timed_out", "no_approver"]


class Approver(Protocol):
    async def ask(
        self, ctx: Context, name: str, arguments: Json, level: Literal["confirm", "approve"], doubted: bool
    ) -> Verdict: ...


_LOOSEST_FIRST = ("always", "confirm", "approve", "deny")
_BLOCKED: dict[Verdict, str] = {
    "rejected": "Blocked: the call was rejected. Do not try it again unless you are asked to.",
    "timed_out": "Blocked: nobody approved the call in time. Say so; it can be asked for again.",
    "no_approver": "Blocked: the call needs approval, and there is nobody who could give it.",
}


def matches(rule: GateRule, name: str) -> bool:
    return fnmatchcase(name.lower(), rule.tool.lower())


def level_of(ctx: Context, tool: Tool, arguments: Json, doubted: bool = False) -> Level:
    """`doubted` says that outside content may have talked the model into the call, which sends data out."""
    own = tool.level(ctx, arguments) if callable(tool.level) else tool.level
    default = stricter(own or ("always" if tool.read_only else "confirm"), "confirm" if doubted else "always")
    return ruled(ctx.host.config.gate, tool.name, default, is_fixed=not callable(tool.level))


def ruled(rules: Sequence[GateRule], name: str, default: Level, *, is_fixed: bool = False) -> Level:
    """A call's level under the first rule that matches. `is_fixed` says that all the tool's calls have this default."""
    if not (rule := next((rule for rule in rules if matches(rule, name)), None)):
        return default
    if default == "confirm":
        may_lower = not rule.tool.startswith(("*", "?", "["))
    else:  # `exec: confirm` is written for the sandbox's commands, and must not open the host to members
        may_lower = rule.tool.lower() == name.lower() and (is_fixed or rule.level == "always")
    return rule.level if may_lower else stricter(rule.level, default)


def stricter(one: Level, other: Level) -> Level:
    return max(one, other, key=_LOOSEST_FIRST.index)


async def clear(ctx: Context, approver: Approver, level: Level, name: str, arguments: Json, doubted: bool) -> None:
    """Returns if the call may run, and raises `ToolError` if not."""
    if level == "deny":
        raise ToolError(f"Blocked: the bot's rules do not allow {name} here.")
    if level != "always" and (verdict := await approver.ask(ctx, name, arguments, level, doubted)) != "approved":
        raise ToolError(_BLOCKED[verdict])
