"""The conversations' loops. Each takes one turn at a time, and is a task only while it has work."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakValueDictionary

from cachetools import LRUCache

from bot.agent.journal import Journal
from bot.agent.steering import Interrupted, Steering
from bot.agent.turn import Agent, Turn
from bot.core.chat import Conversation, Role
from bot.core.errors import CardloopError, Refused, StoreError
from bot.core.feature import Responder
from bot.core.host import Context, Host, Pause
from bot.core.model import Completion, ModelError
from bot.core.storage import Tx
from bot.core.words import Words
from bot.kit.background import is_cancelled
from bot.kit.stream import Answer, Emit, Remark, Retrying, TurnDone, TurnStarted, discard
from bot.runtime.claim import Claim, claim_turn, join_turn, open_claim, take_in_unanswered
from bot.runtime.delivery import Delivery
from bot.runtime.ending import Failed, Outcome, Stopped, end_turn
from bot.runtime.model_errors import ModelErrors
from bot.runtime.rescue import Rescue
from bot.runtime.workers import Later, Workers
from bot.store import inbox, turns
from bot.store.access import Access
from bot.store.transaction import Transaction

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
RECENT_CHATS = 10_000
SET_ASIDE = Words(
    "I failed {attempts} times at this message and have set it aside. Try putting it another way.",
    "这条消息我连续 {attempts} 次处理失败，已先搁置。请换个说法再试。",
)


@dataclass
class _Seat:
    """A conversation's lock and its running turn. Whoever holds the lock is the conversation's one writer."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    ctx: Context | None = None
    journal: Journal | None = None
    turn: asyncio.Task[Completion] | None = None
    stops_waiting: int = 0
    turns_stopped: int = 0
    pauses_waiting: int = 0
    is_stirred: bool = False
    """An input arrived while the turn was being claimed."""


class _Paused(Exception):
    """The turn gives up its seat for a moment, and stays open."""


class Loops:
    def __init__(
        self, host: Host, agent: Agent, access: Access, delivery: Delivery, stream_of: Callable[[Conversation], Emit]
    ) -> None:
        self._host, self._store, self._agent, self._access = host, host.store, agent, access
        self._delivery, self._stream_of = delivery, stream_of
        self._recent: LRUCache[str, int] = LRUCache(RECENT_CHATS)
        self._trouble = ModelErrors(host, access)
        agent.models.health.on_passed_over = self._trouble.announce_fallback
        self._seats: WeakValueDictionary[int, _Seat] = WeakValueDictionary()
        self.workers = Workers(self._take_turn, host.clock)
        host.store.subscribe(inbox.UNSEEN, self.workers.wake)
        host.store.subscribe(inbox.WANTS_TURN, self._cancel_idle_work)
        host.store.subscribe(inbox.UNSEEN, self._stir)

    def expect(self, address: str) -> None:
        """Wake the chat's loop just before a message is written, so that the message and its claim share a commit."""
        if (conversation_id := self._recent.get(address)) and conversation_id not in self.workers:
            self.workers.wake(conversation_id)

    def _stir(self, conversation_id: int) -> None:
        if steering := self._agent.steering.get(conversation_id):
            steering.stir()
        elif seat := self._seats.get(conversation_id):
            seat.is_stirred = True

    def _cancel_idle_work(self, conversation_id: int) -> None:
        seat = self._seats.get(conversation_id)
        if seat and seat.turn and seat.ctx and seat.ctx.inputs[0].idle_only:
            seat.turn.cancel()

    def running(self, conversation_id: int) -> Context | None:
        return seat.ctx if (seat := self._seats.get(conversation_id)) else None

    @asynccontextmanager
    async def exclusive(self, conversation_id: int) -> AsyncIterator[bool]:
        seat = self._seats.setdefault(conversation_id, _Seat())
        stopped_before = seat.turns_stopped
        if seat.turn:
            seat.turn.cancel()
        seat.stops_waiting += 1
        try:
            await seat.lock.acquire()
        finally:
            seat.stops_waiting -= 1
        try:
            was_open = await self._end_open_turn(conversation_id)
            # Now, or what was withdrawn before a /new would land in the fresh context.
            await self._store.persist(take_in_unanswered, conversation_id, self._host.config, self._access)
            yield seat.turns_stopped > stopped_before or was_open
        finally:
            seat.lock.release()

    @asynccontextmanager
    async def paused(self, conversation_id: int) -> AsyncIterator[Pause]:
        seat = self._seats.setdefault(conversation_id, _Seat())
        if seat.turn:
            seat.turn.cancel()
        seat.pauses_waiting += 1
        try:
            await seat.lock.acquire()
        finally:
            seat.pauses_waiting -= 1
        try:
            await self._store.persist(take_in_unanswered, conversation_id, self._host.config, self._access)
            yield Pause(partial(self._end_paused_turn, conversation_id))
        finally:
            seat.lock.release()

    async def _end_paused_turn(self, conversation_id: int) -> bool:
        was_open = await self._end_open_turn(conversation_id)
        await self._store.persist(take_in_unanswered, conversation_id, self._host.config, self._access)
        return was_open

    async def _end_open_turn(self, conversation_id: int) -> bool:
        """End a turn that a crash or a pause has left, and that its loop has not yet taken up again."""
        if claim := await self._store.read(open_claim, conversation_id, self._host.config, self._access):
            ctx = self._context(claim)
            _announce(ctx, Stopped(), await self._store.persist(end_turn, ctx, Stopped()))
            await _after_turn(ctx)
        return claim is not None

    async def _take_turn(self, conversation_id: int) -> Later:
        seat = self._seats.setdefault(conversation_id, _Seat())
        async with seat.lock:
            claim, later = await self._store.persist(self._claim, conversation_id, seat)
            if claim is None:
                return later
            self._recent[claim.conversation.address] = conversation_id
            ctx = self._seat_turn(seat, claim)
            self._agent.steering[conversation_id] = Steering(ctx, is_stirred=seat.is_stirred or later == 0)
            outcome: Outcome | None = Stopped()
            said = ""
            try:
                outcome = await self._run(seat, ctx, claim)
                shown = seat.journal.turn_note.sources if seat.journal else ()
                ending = partial(end_turn, ctx=seat.ctx or ctx, outcome=outcome, shown=shown)
                said = await self._delivery.persist_and_send(conversation_id, ending)
            except _Paused:
                outcome = None
                ctx.emit(Retrying("paused", claim.turn.attempts, 0))
                await self._store.persist(turns.count_attempt, conversation_id, -1)
                return 0
            except asyncio.CancelledError:
                with suppress(StoreError):  # The bot is stopping, which is not held against the turn.
                    await self._store.write(turns.count_attempt, conversation_id, -1)
                raise
            finally:
                ctx, seat.ctx, seat.turn, seat.journal = seat.ctx or ctx, None, None, None
                del self._agent.steering[conversation_id]
                seat.turns_stopped += isinstance(outcome, Stopped)
                if outcome:
                    _announce(ctx, outcome, said)
        await _after_turn(ctx)
        return later

    def _claim(self, tx: Tx, conversation_id: int, seat: _Seat) -> tuple[Claim | None, Later]:
        assert isinstance(tx, Transaction)
        seat.is_stirred = False  # the claim sees whatever earlier commits have announced
        claimed = claim_turn(tx, conversation_id, self._host.config, self._access)
        tx.retract(inbox.UNSEEN, conversation_id)
        return claimed

    def _seat_turn(self, seat: _Seat, claim: Claim) -> Context:
        """Make the claim the running turn, and tell front ends which messages it answers."""
        ctx = seat.ctx = replace(self._context(claim), spent=seat.ctx.spent if seat.ctx else [])
        ctx.emit(TurnStarted(claim.turn.key, tuple(item.message_id for item in ctx.inputs if item.message_id)))
        return ctx

    async def _run(self, seat: _Seat, ctx: Context, claim: Claim | None) -> Outcome:
        while claim and claim.turn.attempts <= MAX_ATTEMPTS:
            if seat.stops_waiting or claim.role is None:
                return Stopped()
            if seat.pauses_waiting:
                raise _Paused
            try:
                seat.turn = asyncio.create_task(self._answer(seat, ctx, claim))
                return await seat.turn
            except asyncio.CancelledError:
                if is_cancelled():
                    raise
                if seat.pauses_waiting and not seat.stops_waiting:
                    raise _Paused from None
                return Stopped()
            except Interrupted:
                claim = await self._store.persist(join_turn, ctx.conversation.id, self._host.config, self._access)
                ctx = self._seat_turn(seat, claim) if claim else ctx
            except Refused as refusal:
                return Failed(str(refusal), quiet=refusal.quiet)
            except ModelError as error:
                return await self._trouble.explain(ctx, error)
            except Exception:
                log.exception("A turn in %s failed.", ctx.conversation.address)
                ctx.emit(Retrying("internal_error", claim.turn.attempts, 0))
                claim, _ = await self._store.persist(claim_turn, ctx.conversation.id, self._host.config, self._access)
        return Failed(ctx.say(SET_ASIDE, attempts=MAX_ATTEMPTS), set_aside=True)

    async def _answer(self, seat: _Seat, ctx: Context, claim: Claim) -> Completion:
        """Run the turn, and go on with it whenever a failure could be mended."""
        if responder := _responder(ctx):
            try:
                return Completion(ctx.model, await responder.answer(ctx))
            except (Refused, ModelError):
                raise
            except CardloopError as error:
                raise Refused(str(error)) from error
        rescue = Rescue(ctx, self._agent, self._trouble)
        while True:
            journal = seat.journal = Journal(ctx, claim.entries, claim.turn.started_calls, claim.block)
            try:
                return await Turn(self._agent, journal, rescue.on_outage).run()
            except ModelError as error:
                await rescue.mend(error)
            mended = await self._store.read(open_claim, ctx.conversation.id, self._host.config, self._access)
            claim = mended or claim

    def _context(self, claim: Claim) -> Context:
        conversation, turn = claim.conversation, claim.turn
        emit = self._stream_of(conversation) if turn.inputs[0].answer == "send" else discard
        sender, role = turn.inputs[0].sender, claim.role or Role.GUEST
        return Context(self._host, conversation, sender, role, claim.zone, turn.inputs, turn.key, emit=emit)


def _announce(ctx: Context, outcome: Outcome, said: str) -> None:
    if isinstance(outcome, Completion):
        ctx.emit(Answer(said))
    elif said:
        ctx.emit(Remark(said))
    ctx.emit(TurnDone(outcome.why if isinstance(outcome, Failed) else None, cancelled=isinstance(outcome, Stopped)))


def _responder(ctx: Context) -> Responder | None:
    return next((each for each in ctx.host.features.of_kind(Responder) if each.takes_turn(ctx)), None)


async def _after_turn(ctx: Context) -> None:
    responders = ctx.host.features.of_kind(Responder)
    others = [feature for feature in ctx.host.features.defining("after_turn") if feature not in responders]
    for feature in [responder] if (responder := _responder(ctx)) else others:
        try:
            await feature.after_turn(ctx)
        except StoreError as error:
            log.error("The feature %s failed after a turn: %s", feature.name, error)
        except Exception:
            log.exception("The feature %s failed after a turn.", feature.name)
