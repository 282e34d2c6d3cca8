"""A turn's record. Each step is stored before the next begins, so a restart goes on from the last one."""

from dataclasses import dataclass, replace

from bot.agent.reply import Told, is_for_the_person
from bot.context import render
from bot.context.compaction import Compacted, Policy, compact
from bot.core.chat import Outgoing
from bot.core.events import Details, Entry, Event, EventType, Failure, OutputDetails, ResultDetails, Spent, StepDetails
from bot.core.host import Context
from bot.core.model import Completion, ToolCall
from bot.core.provenance import Note, sources_of
from bot.core.storage import Tx
from bot.core.tool import Result
from bot.kit.links import fingerprints
from bot.kit.secrets import redact
from bot.kit.stream import Remark
from bot.kit.text import format_key, well_formed
from bot.store import archives, corrections, events, outbox, people, projection


@dataclass(frozen=True, slots=True)
class PendingCall:
    """A tool call with no stored result."""

    id: str
    """Ours: unlike the provider's, it is never repeated."""
    call: ToolCall
    started: bool


class Journal:
    def __init__(self, ctx: Context, entries: list[Entry], started_calls: frozenset[str], block: str = "") -> None:
        self.ctx, self.entries, self._started, self.block = ctx, entries, started_calls, block
        self._store = ctx.host.store
        self.turn_note = Note("")

    def as_shown(self) -> list[Entry]:
        """The entries, with the turn's note on its last input."""
        shown = list(self.entries)
        if self.turn_note.text and (at := self._last_input()) is not None:
            shown[at] = replace(shown[at], note=f"{shown[at].note}\n{self.turn_note.text}".lstrip())
        return shown

    @property
    def own_entries(self) -> list[Entry]:
        turn = self.ctx.turn
        return [entry for entry in self.entries if entry.turn == turn]

    def steps_taken(self) -> int:
        return sum(entry.steps for entry in self.own_entries)

    def pending_calls(self) -> list[PendingCall]:
        answered = set()
        for entry in reversed(self.entries):
            if entry.message.role != "tool":
                ids = {f"{format_key(entry.key)}-{index}": call for index, call in enumerate(entry.message.calls)}
                return [
                    PendingCall(id, call, id in self._started) for id, call in ids.items() if call.id not in answered
                ]
            answered.add(entry.message.call_id)
        return []

    async def add_step(self, completion: Completion) -> None:
        """Store the step and, in the same commit, send its words if they are for the person and new to them."""
        entry, remark = await self._store.persist(self._write_step, completion, self.take_spent())
        self.entries.append(entry)
        if remark:
            self.ctx.emit(Remark(remark))

    def take_spent(self) -> tuple[Spent, ...]:
        """The model calls that are not in the log yet, for the event that is about to be stored."""
        spent = tuple(self.ctx.spent)
        self.ctx.spent.clear()
        return spent

    async def start_call(self, pending: PendingCall) -> bool:
        """Record that a write begins. False if it must not, because a message waits to join the turn."""
        return await self._store.persist(corrections.start_call_unless_waiting, self.ctx.conversation.id, pending.id)

    async def add_result(self, call: ToolCall, result: Result, failure: Failure | None) -> None:
        self.entries.append(await self._store.persist(self.write_result, call, result, failure))

    async def told(self) -> Told:
        return await self._store.read(told_in, self.ctx) if self.steps_taken() else Told()

    async def add_note(self, note: Note) -> None:
        last = self.entries[-1]
        sources, outside = sources_of([last, note]), last.outside or note.outside
        self.entries[-1] = replace(last, note=note.text, sources=sources, outside=outside)
        await self._store.persist(self._write_note, self.entries[-1])

    async def show_turn_note(self, note: Note) -> None:
        """Show the note until the turn ends. Its sources are stored with the next step, or the turn's end."""
        self.turn_note = note
        if note.outside and (at := self._last_input()) is not None and not self.entries[at].outside:
            self.entries[at] = replace(self.entries[at], outside=True)
            await self._store.persist(self._project, self.entries[at])

    def _last_input(self) -> int | None:
        inputs = (at for at, entry in enumerate(self.entries) if entry.type is EventType.INPUT)
        return max((at for at in inputs if self.entries[at].turn == self.ctx.turn), default=None)

    async def compact(self, policy: Policy) -> None:
        compacted = await self._store.persist(compact_stored, self.ctx, policy)
        self.block, self.entries = compacted.block, compacted.entries

    def write_result(self, tx: Tx, call: ToolCall, result: Result, failure: Failure | None) -> Entry:
        details = ResultDetails(
            call_id=call.id,
            failed=failure is not None,
            failure=failure or "failed",
            confirmation=redact(well_formed(result.confirmation)),
            sources=result.sources,
            outside=result.outside,
            metadata=result.metadata,
            addresses=fingerprints(result.addresses),
        )
        event = self._append(tx, EventType.RESULT, result.text, details, speaker=call.name)
        entry = render.result_entry(event, self.ctx.max_result)
        return self._project(tx, replace(entry, pinned=result.pinned, tools=result.tools))

    def write_output(self, tx: Tx, text: str, details: OutputDetails, completion: Completion | None = None) -> Entry:
        event = self._append(tx, EventType.OUTPUT, text, details)
        return self._project(tx, render.assistant_entry(event, reasoning=completion.reasoning if completion else None))

    def _write_note(self, tx: Tx, entry: Entry) -> None:
        events.add_sources(tx, entry.key, entry.sources)
        self._project(tx, entry)

    def _write_step(self, tx: Tx, completion: Completion, spent: tuple[Spent, ...]) -> tuple[Entry, str]:
        ctx, remark = self.ctx, ""
        is_heard = not ctx.child and ctx.inputs[-1].answer == "send"
        if is_heard and is_for_the_person(completion.text) and (remark := told_in(tx, ctx).unsaid(completion.text)):
            outbox.add(tx, ctx.conversation.id, Outgoing(text=remark, markdown=True, turn=ctx.turn, origin=ctx.origin))
        events.add_sources(tx, ctx.turn or 0, self.turn_note.sources)
        details = StepDetails(calls=tuple(completion.calls), sent=bool(remark), spent=spent)
        event = self._append(tx, EventType.STEP, completion.text, details)
        return self._project(tx, render.assistant_entry(event, completion.calls, completion.reasoning)), remark

    def _append(self, tx: Tx, kind: EventType, content: str, details: Details, speaker: str = "") -> Event:
        ctx = self.ctx
        event = Event(
            kind,
            tx.clock.now_ms(),
            content,
            turn=ctx.turn,
            namespace=ctx.agent.memory.path,
            speaker=speaker,
            sender=ctx.sender.address,
            details=details.model_copy(update={"within": ctx.id}) if ctx.child else details,
        )
        return events.append(tx, ctx.conversation.id, event)

    def _project(self, tx: Tx, entry: Entry) -> Entry:
        projection.put(tx, self.ctx.conversation.id, entry)
        return entry


def told_in(tx: Tx, ctx: Context) -> Told:
    """What the turn has sent and confirmed so far, the agents that it called included."""
    if ctx.turn is None or ctx.child:
        return Told()
    marked = events.marked_in_turn(tx, ctx.conversation.id, ctx.turn, ("sent", "confirmation"))
    remarks = [event.content for event in marked if event.type is EventType.STEP]
    return Told(remarks, [event.details.confirmation for event in marked if isinstance(event.details, ResultDetails)])


def compact_stored(tx: Tx, ctx: Context, policy: Policy) -> Compacted:
    conversation_id = ctx.conversation.id
    entries, archive = projection.load(tx, conversation_id), archives.get(tx, conversation_id)
    skeleton = [entry.key for entry in entries if entry.type in (EventType.INPUT, EventType.OUTPUT)]
    zone = people.history_zone(tx, ctx.conversation, ctx.sender.address, ctx.host.config.zone)
    compacted = compact(entries, archive, events.get(tx, conversation_id, skeleton), policy, zone)
    projection.change(tx, conversation_id, entries, compacted.entries)
    archives.put(tx, conversation_id, compacted.archive, compacted.block)
    if compacted.archive.events > archive.events:
        tx.announce(archives.FOLDED, conversation_id)
    return compacted
