"""Runs a step's tool calls. Whatever goes wrong becomes a result that the model can act on."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby
from typing import Literal

from pydantic_core import to_json

from bot.agent import gate, repeats
from bot.agent.arguments import read_arguments
from bot.agent.gate import is_doubted
from bot.agent.halting import Halted
from bot.agent.journal import Journal, PendingCall
from bot.agent.registry import Registry
from bot.agent.steering import Steering
from bot.core.errors import CardloopError, ToolError
from bot.core.events import Entry, Failure
from bot.core.feature import Hook, ToolUse
from bot.core.host import Context
from bot.core.model import Json
from bot.core.provenance import sources_of
from bot.core.tool import Result, Tool
from bot.kit.background import is_cancelled
from bot.kit.secrets import redact
from bot.kit.stream import ToolDispatch, ToolResult
from bot.kit.text import clip, nearest, well_formed

log = logging.getLogger(__name__)

MAX_RESULT_STORED = 1_000_000
MESSAGE_WAITS = (
    "Not run: the person has sent a new message, which follows. Read it first. "
    "Make this call again only if it is still what they want."
)
MESSAGE_WAITS_FOR_PARENT = (
    "Not run: the person has sent a new message that may change the job. Make no more changes. "
    "Answer now, with what is done and what is not."
)


class CallRunner:
    """Runs the tool calls of one turn."""

    def __init__(
        self,
        journal: Journal,
        tools: Mapping[str, Tool],
        hooks: Sequence[Hook],
        approver: gate.Approver,
        registry: Registry,
        steering: Mapping[int, Steering],
    ) -> None:
        self._registry, self._steering = registry, steering
        self._was_interrupted = False
        self._journal, self._tools, self._hooks, self._approver = journal, tools, hooks, approver
        self._storm = StormBreaker()
        self._in_line = asyncio.Lock()

    async def run_pending(self) -> None:
        """In the model's order, except that neighbouring reads, or concurrent writes, run together."""
        for kind, calls in groupby(self._journal.pending_calls(), self._kind):
            for together in [list(calls)] if kind != "write" else [[call] for call in calls]:
                async with asyncio.TaskGroup() as group:
                    running = [(pending, group.create_task(self._traced(pending))) for pending in together]
                    for pending, task in running:
                        await self._record(pending, *await task)

    def _kind(self, pending: PendingCall) -> Literal["read", "concurrent", "write"]:
        tool = self._tools.get(pending.call.name)
        return "read" if tool and tool.read_only else "concurrent" if tool and tool.concurrent else "write"

    async def _record(self, pending: PendingCall, result: Result, failure: Failure | None) -> None:
        output = clip(redact(well_formed(result.text)), MAX_RESULT_STORED)
        # Kept with the result, or the list of tools would change back, and miss the cache, when the need passes.
        tools = (*result.tools, *await self._registry.needed(self._journal.ctx))
        await self._journal.add_result(pending.call, replace(result, text=output, tools=tools), failure)
        shown, failed = output[: self._journal.ctx.max_result], failure is not None
        self._journal.ctx.emit(ToolResult(pending.id, pending.call.name, shown, failed, len(shown) < len(output)))

    async def _traced(self, pending: PendingCall) -> tuple[Result, Failure | None]:
        shown: list[Entry] = []
        result, failure = await self._outcome(
            replace(self._journal.ctx, id=pending.id, shown_to_children=shown), pending
        )
        outside = result.outside or any(entry.outside for entry in shown)
        return replace(result, sources=sources_of([result, *shown]), outside=outside), failure

    async def _outcome(self, ctx: Context, pending: PendingCall) -> tuple[Result, Failure | None]:
        call = pending.call
        ctx.emit(ToolDispatch(pending.id, call.name, call.arguments, self._kind(pending) == "read"))
        try:
            return await self._run(ctx, pending), None
        except Exception as error:
            # It may have failed for want of a schema that it was never sent.
            tool, why = self._tools.get(call.name), _describe(call.name, error)
            lacks_schema = tool and (tool.on_demand or any(name in why for name in tool.advanced if "_" in name))
            tools = (call.name,) if lacks_schema else ()
            failure = error.failure if isinstance(error, Halted) else "failed"
            return Result(why, tools=tools, outside=_is_outside(error), sources=_sources_of(error)), failure
        except asyncio.CancelledError as error:
            if is_cancelled():
                raise
            return Result(_describe(call.name, error)), "failed"  # only something that the tool awaited was cancelled

    async def _run(self, ctx: Context, pending: PendingCall) -> Result:
        tool = self._tools.get(pending.call.name)
        if pending.started and not (tool and tool.resumable):
            raise Halted("interrupted", repeats.OUTCOME_UNKNOWN)
        if tool is None:
            guess = nearest(pending.call.name[:64], list(self._tools), cutoff=0.6)
            remedy = f"Did you mean {guess}?" if guess else f"You have: {clip(', '.join(self._tools), 600) or 'none'}."
            raise ToolError(f"There is no tool named {clip(pending.call.name, 64)!r}. {remedy}")
        given = read_arguments(pending.call.arguments, tool.spec.parameters)
        use = ToolUse(tool.name, tool.validate(given))
        if not pending.started:
            await self._admit(ctx, tool, use, given)
            if not (tool.read_only or await self._journal.start_call(pending)):
                raise self._interruption(ctx)
        result = await self._observed(ctx, tool, use)
        return await self._followed(ctx, result, *result.then) if result.then else result

    async def _followed(self, ctx: Context, first: Result, name: str, arguments: Json) -> Result:
        """Make the call that a result asks for. The first call's work stands, so a failure here is only reported."""
        try:
            if not (tool := self._tools.get(name)):
                raise ToolError("You do not have that tool.")
            use = ToolUse(name, tool.validate(arguments))
            await self._admit(ctx, tool, use, arguments, may_ask=False)  # a wait here would not survive a restart
            second = await self._observed(ctx, tool, use)
        except ToolError as error:
            second = Result(f"But {name} did not succeed: {error}", outside=error.outside, sources=error.sources)
        return replace(
            first,
            text=f"{first.text} {second.text}",
            confirmation="; ".join(filter(None, [first.confirmation, second.confirmation])),
            sources=(*first.sources, *second.sources),
            outside=first.outside or second.outside,
        )

    async def _observed(self, ctx: Context, tool: Tool, use: ToolUse) -> Result:
        try:
            result = _as_result(await tool.run(ctx, use.arguments))
        except Exception as error:
            failure = _describe(tool.name, error)
            await self._observe(ctx, tool, replace(use, output=failure), failed=True)
            raise ToolError(failure, outside=_is_outside(error), sources=_sources_of(error)) from None
        await self._observe(ctx, tool, replace(use, output=result.text), failed=False)
        use = replace(use, output=result.text)
        found = [
            key for feature in ctx.host.features.defining("sources_of") for key in await feature.sources_of(ctx, use)
        ]
        return replace(result, sources=(*result.sources, *found))

    async def _admit(self, ctx: Context, tool: Tool, use: ToolUse, given: Json, may_ask: bool = True) -> None:
        self._storm.check(tool.name)  # before the Gate, so that nobody is asked to approve what would not run
        doubted = await is_doubted(ctx, tool, use.arguments, self._tools, self._journal.entries)
        level = tool.level_of(ctx, use.arguments, doubted)
        if (may_repeat := await repeats.needs_asking(ctx, tool, use.arguments)) and level == "always":
            level = "confirm"
        if level in ("confirm", "approve") and not may_ask:
            raise ToolError("It needs approval, so call it yourself.")
        steering = self._steering_of(ctx)
        if must_ask := level in ("confirm", "approve"):
            await self._stop_for_message(ctx)
        clearing = gate.clear(ctx, self._approver, level, tool.name, given, doubted, may_repeat)
        if not (must_ask and steering):
            await clearing
        elif not await steering.unless_edited(clearing):  # a new message ends the wait too, but in the approver
            raise self._interruption(ctx)
        # Hooks take varying time, and a write must not overtake its neighbour in them.
        async with nullcontext() if tool.read_only else self._in_line:
            for hook in self._hooks:
                if hook.when == "pre_tool_use" and hook.matches(tool.name) and (reason := await hook.run(ctx, use)):
                    raise Halted("denied", f"Blocked: {reason}")
            if not tool.read_only:
                await self._stop_for_message(ctx)

    def _steering_of(self, ctx: Context) -> Steering | None:
        """The watch on the call's turn. None for a background agent that has outlived its turn."""
        steering = self._steering.get(ctx.conversation.id)
        return steering if steering and steering.turn == ctx.turn else None

    async def _stop_for_message(self, ctx: Context) -> None:
        # A child never sees the message, so it stays stopped after its parent has taken that in.
        is_stopped = ctx.child and self._was_interrupted
        if is_stopped or ((steering := self._steering_of(ctx)) and await steering.has_message()):
            raise self._interruption(ctx)

    def _interruption(self, ctx: Context) -> ToolError:
        self._was_interrupted = True
        if steering := self._steering_of(ctx):
            steering.stir()  # another process may have stored the message, unannounced
        return Halted("not_run", MESSAGE_WAITS_FOR_PARENT if ctx.child else MESSAGE_WAITS)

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


def _as_result(returned: object) -> Result:
    if isinstance(returned, Result):
        return returned
    return Result(returned if isinstance(returned, str) else to_json(returned, fallback=str).decode())


def _is_outside(error: Exception) -> bool:
    return isinstance(error, ToolError) and error.outside


def _sources_of(error: Exception) -> tuple[int, ...]:
    return error.sources if isinstance(error, ToolError) else ()


def _describe(name: str, error: BaseException) -> str:
    if isinstance(error, CardloopError):
        return str(error)
    log.error("The tool %s failed.", name, exc_info=error)
    return f"{name} failed: {type(error).__name__}: {error}"


LIMIT = 3


class StormBreaker:
    """Stops a write that keeps failing within one turn."""

    def __init__(self) -> None:
        self._failing, self._failures = "", 0
        self._tripped: set[str] = set()

    def check(self, name: str) -> None:
        if name in self._tripped:
            raise Halted(
                "not_run",
                f"Blocked: {name} failed {LIMIT} times in a row and is off for the rest of this turn. "
                "Find another way, or say what went wrong.",
            )

    def record(self, name: str, failed: bool) -> None:
        earlier = self._failures if name == self._failing else 0
        self._failing, self._failures = name, earlier + 1 if failed else 0
        if self._failures >= LIMIT:
            self._tripped.add(name)
