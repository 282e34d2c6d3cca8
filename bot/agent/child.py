"""A child turn: one request to an agent with its own settings and a fresh context, on a parent's behalf."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from bot.agent.journal import Journal, PendingCall
from bot.agent.turn import Agent, Turn
from bot.agent.window import Gauges
from bot.context import render
from bot.context.compaction import Policy, compact
from bot.core.archive import Archive
from bot.core.config import AgentConfig
from bot.core.errors import ToolError
from bot.core.events import Entry, EventType
from bot.core.host import Context
from bot.core.model import Message
from bot.core.storage import Db
from bot.core.stream import ApprovalRequest, StreamEvent, ToolDispatch

MAX_DEPTH = 3
MAX_SECONDS = 600


async def run_child(
    shared: Agent, parent: Context, agent: AgentConfig, request: str, system: str, history: Sequence[Message]
) -> str:
    if parent.depth >= MAX_DEPTH:
        raise ToolError(f"Agents may call each other only {MAX_DEPTH} deep. Do this part yourself.")

    def emit(event: StreamEvent) -> None:
        """The child's words are for its parent. People see only that it is at work, and what it needs approved."""
        if isinstance(event, ApprovalRequest):
            parent.emit(event)
        elif isinstance(event, ToolDispatch):
            parent.progress(event.name)

    journal = _ChildJournal(replace(parent, child=agent, depth=parent.depth + 1, emit=emit))
    await journal.begin(request, history)
    turn = asyncio.create_task(Turn(replace(shared, gauges=Gauges()), journal, on_outage=None).answer(system))
    try:
        if not await parent.host.clock.wait(turn, MAX_SECONDS):
            raise ToolError(f"The agent did not finish within {MAX_SECONDS} seconds. Give it a smaller job.")
    finally:
        turn.cancel()
        await asyncio.wait([turn])
    await parent.host.store.persist(journal.write_output, turn.result().text, {})
    return turn.result().text


class _ChildJournal(Journal):
    """Its events are stored, in the parent's turn and its own namespace. Its context lives only while it runs."""

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx, [], frozenset())
        self._archive = Archive()

    async def begin(self, request: str, history: Sequence[Message]) -> None:
        event = await self._store.persist(self._append, EventType.INPUT, request, {"source": "agent"})
        kinds = {"user": EventType.INPUT, "assistant": EventType.OUTPUT}
        self.entries = [Entry(0, 0, kinds[message.role], message) for message in history]
        self.entries.append(render.input_entry(event, self.ctx.zone, in_group=False))

    async def start_call(self, pending: PendingCall) -> None:
        """A child is never resumed, so nothing need remember that a call began."""

    async def compact(self, policy: Policy) -> None:
        compacted = compact(self.entries, self._archive, {}, policy, self.ctx.zone)
        self._archive, self.block, self.entries = compacted.archive, compacted.block, compacted.entries

    def _project(self, db: Db, entry: Entry) -> Entry:
        return entry
