"""Runs a step's tool calls. Whatever goes wrong becomes a result that the model can act on."""

import asyncio
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby
from typing import Literal

from pydantic_core import from_json, to_json

from bot.agent import gate
from bot.agent.journal import Journal, PendingCall
from bot.agent.storm import StormBreaker
from bot.core.errors import CardloopError, ToolError
from bot.core.feature import Hook, ToolUse
from bot.core.host import Context
from bot.core.model import Json
from bot.core.secrets import redact
from bot.core.stream import ToolDispatch, ToolResult
from bot.core.tool import Tool
from bot.core.waiting import is_cancelled
from bot.core.words import clip, well_formed

log = logging.getLogger(__name__)

MAX_RESULT_STORED = 1_000_000
OUTCOME_UNKNOWN = (
    "Interrupted while it was running, so its outcome is unknown. It was not run again. "
    "Check whether it took effect before you repeat it."
)


class CallRunner:
    """One for each turn."""

    def __init__(
        self, journal: Journal, tools: Mapping[str, Tool], hooks: Sequence[Hook], approver: gate.Approver
    ) -> None:
        self._journal, self._tools, self._hooks, self._approver = journal, tools, hooks, approver
        self._storm = StormBreaker()
        self._in_line = asyncio.Lock()

    async def run_pending(self) -> None:
        """In the model's order, except that neighbouring reads, or concurrent writes, run together."""
        for kind, calls in groupby(self._journal.pending_calls(), self._kind):
            for together in [list(calls)] if kind != "write" else [[call] for call in calls]:
                async with asyncio.TaskGroup() as group:
                    running = [(pending, group.create_task(self._outcome(pending))) for pending in together]
                    for pending, task in running:
                        await self._record(pending, *await task)

    def _kind(self, pending: PendingCall) -> Literal["read", "concurrent", "write"]:
        tool = self._tools.get(pending.call.name)
        return "read" if tool and tool.read_only else "concurrent" if tool and tool.concurrent else "write"

    async def _record(self, pending: PendingCall, output: str, failed: bool) -> None:
        output = clip(redact(well_formed(output)), MAX_RESULT_STORED)
        await self._journal.add_result(pending.call, output, failed)
        shown = output[: self._journal.most_shown]
        self._journal.ctx.emit(ToolResult(pending.id, pending.call.name, shown, failed, len(shown) < len(output)))

    async def _outcome(self, pending: PendingCall) -> tuple[str, bool]:
        ctx, call = replace(self._journal.ctx, id=pending.id), pending.call
        ctx.emit(ToolDispatch(pending.id, call.name, call.arguments, self._kind(pending) == "read"))
        try:
            return await self._run(ctx, pending), False
        except Exception as error:
            return _describe(call.name, error), True
        except asyncio.CancelledError as error:
            if is_cancelled():
                raise
            return _describe(call.name, error), True  # only something that the tool awaited was cancelled

    async def _run(self, ctx: Context, pending: PendingCall) -> str:
        tool = self._tools.get(pending.call.name)
        if pending.started and not (tool and tool.resumable):
            raise ToolError(OUTCOME_UNKNOWN)
        if tool is None:
            raise ToolError(
                f"There is no tool named {pending.call.name!r}. You have: {', '.join(self._tools) or 'none'}."
            )
        given = _parse(pending.call.arguments)
        use = ToolUse(tool.name, tool.validate(given))
        if not pending.started:
            await self._admit(ctx, tool, use, given)
            if not tool.read_only:
                await self._journal.start_call(pending)
        try:
            result = await tool.run(ctx, use.arguments)
            output = result if isinstance(result, str) else to_json(result, fallback=str).decode()
        except Exception as error:
            failure = _describe(tool.name, error)
            await self._observe(ctx, tool, replace(use, output=failure), failed=True)
            raise ToolError(failure) from None
        await self._observe(ctx, tool, replace(use, output=output), failed=False)
        return output

    async def _admit(self, ctx: Context, tool: Tool, use: ToolUse, given: Json) -> None:
        self._storm.check(tool.name)  # before the Gate, so that nobody is asked to approve what would not run
        await gate.clear(ctx, self._approver, gate.level_of(ctx, tool, use.arguments), tool.name, given)
        # Hooks take varying time, and a write must not overtake its neighbour in them.
        async with nullcontext() if tool.read_only else self._in_line:
            for hook in self._hooks:
                if hook.when == "pre_tool_use" and hook.matches(tool.name) and (reason := await hook.run(ctx, use)):
                    raise ToolError(f"Blocked: {reason}")

    async def _observe(self, ctx: Context, tool: Tool, use: ToolUse, failed: bool) -> None:
        if not tool.read_only:
            self._storm.record(tool.name, failed)
        when = "post_tool_use_failure" if failed else "post_tool_use"
        for hook in self._hooks:
            try:
                if hook.when == when and hook.matches(tool.name):
                    await hook.run(ctx, use)
            except Exception:
                log.exception("A %s hook for %s failed.", when, tool.name)


def _parse(arguments: str) -> Json:
    try:
        given = from_json(arguments.strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise ToolError(f"The arguments are not valid JSON ({error}). Call it again with a JSON object.") from None
    if not isinstance(given, dict):
        raise ToolError(f"The arguments must be a JSON object, not {clip(json.dumps(given), 80)}. Call it again.")
    return given


def _describe(name: str, error: BaseException) -> str:
    if isinstance(error, CardloopError):
        return str(error)
    log.error("The tool %s failed.", name, exc_info=error)
    return f"{name} failed: {type(error).__name__}: {error}"
