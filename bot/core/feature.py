"""The one extension point. Built-in features use exactly what a third party's does."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.core.command import Command
from bot.core.host import Context, Host
from bot.core.model import Completion, Json, Request
from bot.core.tool import Tool


@dataclass(frozen=True, slots=True)
class ToolUse:
    name: str
    arguments: Json
    output: str = ""


@dataclass(frozen=True, slots=True)
class Hook:
    """Runs around tool calls. A `pre_tool_use` hook blocks the call by returning the reason; the others observe."""

    when: Literal["pre_tool_use", "post_tool_use", "post_tool_use_failure"]
    run: Callable[[Context, ToolUse], Awaitable[str | None]]
    tools: str = "*"
    """A regular expression for the tool's whole name. Empty or `*` matches all."""

    def matches(self, name: str) -> bool:
        return self.tools in ("", "*") or re.fullmatch(self.tools, name) is not None


class Feature:
    """Pass tools, commands and hooks to the constructor; subclass for the rest. Every method is optional."""

    def __init__(
        self, name: str, *, tools: Sequence[Tool] = (), commands: Sequence[Command] = (), hooks: Sequence[Hook] = ()
    ) -> None:
        self.name, self.tools, self.commands, self.hooks = name, tools, commands, hooks

    async def start(self, host: Host) -> None:
        """Runs before any turn or command does. Raising `ConfigError` stops the bot with that message."""

    async def serve(self, host: Host) -> None:
        """A background service: cancelled when the bot stops, and started again if it raises."""

    async def stop(self, host: Host) -> None:
        """Runs at a clean stop, after the last turn and while messages can still be sent."""

    async def prompt(self, ctx: Context) -> str:
        """A section of the system prompt. Keep it the same from turn to turn, or providers' caches miss."""
        return ""

    async def note(self, ctx: Context) -> str:
        """What is true just now. It is attached to the turn's input and stays there, unchanged."""
        return ""

    async def before_model(self, ctx: Context, request: Request) -> None:
        """Runs before every model call, in a turn or not. Raise `Refused` to prevent it."""

    async def after_model(self, ctx: Context, request: Request, completion: Completion) -> None:
        """Runs after every model call that succeeded."""

    async def after_turn(self, ctx: Context) -> None:
        """Runs once a turn has ended, however it ended."""

    async def status(self, ctx: Context) -> Sequence[str]:
        """Lines for /status."""
        return ()
