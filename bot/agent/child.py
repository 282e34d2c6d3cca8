"""A child turn: one request to an agent with its own settings and a fresh context, on a parent's behalf."""

import asyncio
from collections.abc import Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace

from bot.agent.journal import Journal, PendingCall
from bot.agent.turn import Agent, Turn
from bot.agent.window import Gauges
from bot.context import render
from bot.context.compaction import Policy, compact
from bot.core.config import AgentConfig
from bot.core.errors import ToolError
from bot.core.events import Archive, Entry, Event, EventType, InputDetails, OutputDetails
from bot.core.host import Context
from bot.core.model import Completion, Message
from bot.core.storage import Tx
from bot.kit.stream import ApprovalRequest, StreamEvent, TextDelta, ToolDispatch
from bot.kit.tokens import entry_tokens, estimate
from bot.store import exposure

MAX_DEPTH = 3
MAX_SECONDS = 600
MAX_CHILDREN = 12
MAX_TOKENS = 500_000


@dataclass(slots=True)
class _Spent:
    """What one call, and all the agents below it, have used."""

    children: int = 0
    tokens: int = 0

    def check(self) -> None:
        if self.tokens >= MAX_TOKENS:
            raise ToolError(f"The agents on this job have used their {MAX_TOKENS:,} tokens. Give them a smaller one.")


_spent: ContextVar[_Spent] = ContextVar("spent")


async def run_child(
    shared: Agent, parent: Context, agent: AgentConfig, request: str, system: str, history: Sequence[Message]
) -> str:
    if parent.depth >= MAX_DEPTH:
        raise ToolError(f"Agents may call each other only {MAX_DEPTH} deep. Do this part yourself.")
    spent = _spent.get(_Spent()) if parent.depth else _Spent()
    if spent.children >= MAX_CHILDREN:
        raise ToolError(f"One job may use only {MAX_CHILDREN} agents. Do this part yourself.")
    spent.check()
    spent.children += 1
    is_asked_directly = not parent.id  # by a front end, and not by a tool call or a command

    def emit(event: StreamEvent) -> None:
        """Pass on what people may see of the child's work.

        The child's words are for its parent. People see only that it is at work, and what it needs approved.
        """
        if isinstance(event, ApprovalRequest) or (is_asked_directly and isinstance(event, TextDelta)):
            parent.emit(event)
        elif isinstance(event, ToolDispatch):
            parent.progress(event.name)

    journal = _ChildJournal(replace(parent, child=agent, depth=parent.depth + 1, emit=emit, spent=[]), spent)
    await journal.begin(request, history)
    (inherited := copy_context()).run(_spent.set, spent)
    answering = Turn(replace(shared, gauges=Gauges()), journal, on_outage=None).answer(system)
    turn = asyncio.create_task(answering, context=inherited)
    try:
        if not await parent.host.clock.wait(turn, MAX_SECONDS):
            raise ToolError(f"The agent did not finish within {MAX_SECONDS} seconds. Give it a smaller job.")
    finally:
        turn.cancel()
        await asyncio.wait([turn])
        parent.shown_to_children.extend(journal.shown)
        if turn.cancelled() or turn.exception():  # it has no answer to store them with
            parent.spent.extend(journal.take_spent())
    journal.charge(turn.result())
    await parent.host.store.persist(journal.write_output, turn.result().text, OutputDetails(spent=journal.take_spent()))
    return turn.result().text


class _ChildJournal(Journal):
    """A child agent's record.

    Its events are stored, in the parent's turn and its own namespace. Its context lives only while it runs.
    """

    def __init__(self, ctx: Context, spent: _Spent) -> None:
        super().__init__(ctx, [], frozenset())
        self._archive, self._spent = Archive(), spent
        self.shown: list[Entry] = []
        """Its entries that hold others' words or outside content, even once they are compacted."""

    async def begin(self, request: str, history: Sequence[Message]) -> None:
        event = await self._store.persist(self._write_request, request)
        kinds = {"user": EventType.INPUT, "assistant": EventType.OUTPUT}
        self.entries = [Entry(0, 0, kinds[message.role], message) for message in history]
        self.entries.append(render.input_entry(event, self.ctx.zone, in_group=False))

    def charge(self, completion: Completion) -> None:
        if usage := completion.usage:
            self._spent.tokens += usage.prompt_tokens + usage.completion_tokens
        else:
            self._spent.tokens += sum(map(entry_tokens, self.entries)) + estimate(completion.text)

    async def add_step(self, completion: Completion) -> None:
        self.charge(completion)
        self._spent.check()
        await super().add_step(completion)

    async def start_call(self, pending: PendingCall) -> bool:
        """Store nothing. A child is never resumed, so nothing need remember that a call began."""
        return True

    async def compact(self, policy: Policy) -> None:
        compacted = compact(self.entries, self._archive, {}, policy, self.ctx.zone)
        self._archive, self.block, self.entries = compacted.archive, compacted.block, compacted.entries

    def _write_request(self, tx: Tx, request: str) -> Event:
        """Store the request that the child is given.

        Its parent wrote it, so it is outside content if the parent has read any. That outlasts a /new.
        """
        parents = exposure.of_turn(tx, self.ctx.conversation.id, self.ctx.turn, [])
        details = InputDetails(source=exposure.CHILDS_REQUEST, outside=bool(parents.brought_by))
        return self._append(tx, EventType.INPUT, request, details)

    def _project(self, tx: Tx, entry: Entry) -> Entry:
        if entry.sources or entry.outside:
            self.shown.append(entry)
        return entry
