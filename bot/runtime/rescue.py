"""Keeps content that a provider fails on from wedging a chat: it leaves the context, and the turn goes on."""

import logging
from contextlib import suppress
from enum import Enum, auto

from bot.agent.prompt import feature_sections
from bot.agent.turn import Agent
from bot.core.events import EventType
from bot.core.host import Context
from bot.core.model import ModelError
from bot.core.words import Words
from bot.kit.stream import Notice, Retrying
from bot.runtime.model_errors import ModelErrors
from bot.runtime.withholding import Inconclusive, Part, Prober, Shown, parts_of, withhold

log = logging.getLogger(__name__)

MAX_MENDS = 8
PAUSES_BETWEEN_SEARCHES = 16
MAX_UNEXPLAINED = 3
WITHHELD = Words(
    "The model's provider would not take part of this conversation, so I left that part out. It is still stored.",
    "模型服务商不接受本对话中的部分内容，我已略去该部分。原文仍然保存着。",
)
ONLY_THIS_FAILS = Words(
    "The model's provider fails on this message (HTTP {status}), though it takes others. "
    "Reword it, or start afresh with /new.",
    "模型服务商无法处理这条消息（HTTP {status}），但能处理其他请求。请换个说法，或用 /new 重新开始。",
)


class _Finding(Enum):
    WITHHELD = auto()
    """Something other than the question was at fault, and has left the context."""
    QUESTION = auto()
    NOTHING = auto()
    """The provider answers, and no part of the context was found at fault."""
    UNKNOWN = auto()


class _WaitEnded(ModelError):
    """What looked like an outage is this request's own fault."""

    def __init__(self, message: str, finding: _Finding) -> None:
        super().__init__("failing_request", message)
        self.finding = finding


class Rescue:
    """Finds and removes what a provider fails on, for one run of a turn."""

    def __init__(self, ctx: Context, agent: Agent, trouble: ModelErrors) -> None:
        self._ctx, self._agent, self._trouble = ctx, agent, trouble
        self._mends = self._pauses = self._unexplained = 0
        self._announced = self._tried_unchanged = False

    async def on_outage(self, error: ModelError) -> None:
        """Tell the chat of an outage, or end the wait if it is only this request that fails."""
        self._pauses += 1
        is_due = self._pauses in (1, 2, 4, 8) or self._pauses % PAUSES_BETWEEN_SEARCHES == 0
        if is_due and error.reason == "server_error" and error.status:
            finding = await self._examine(error)
            # Other statuses speak of load, under which a small probe may pass where a real request does not.
            self._unexplained = self._unexplained + 1 if finding is _Finding.NOTHING and error.status == 500 else 0
            if finding in (_Finding.WITHHELD, _Finding.QUESTION) or self._unexplained >= MAX_UNEXPLAINED:
                raise _WaitEnded(self._ctx.say(ONLY_THIS_FAILS, status=error.status), finding)
        if not self._announced:
            self._announced = True
            await self._trouble.announce_outage(self._ctx, error)

    async def mend(self, error: ModelError) -> None:
        """Return if the turn is worth going on with. Otherwise raise the error that should end it."""
        if isinstance(error, _WaitEnded):
            finding = error.finding
        elif error.may_be_content:
            finding = await self._examine(error)
        else:
            raise error
        if finding is _Finding.QUESTION and not error.concerns_request:
            raise ModelError("refusal", error.message)
        if finding is _Finding.NOTHING and not self._tried_unchanged:
            self._tried_unchanged = True  # the fault may have passed
        elif finding is not _Finding.WITHHELD or self._mends == MAX_MENDS:
            raise error
        self._mends += 1
        self._pauses = self._unexplained = 0
        self._ctx.emit(Retrying(error.reason, self._mends, 0))

    async def _examine(self, error: ModelError) -> _Finding:
        ctx = self._ctx
        if ctx.inputs[0].idle_only:  # nobody waits for it, so it is not worth the calls
            return _Finding.UNKNOWN
        lines = [line for each in await feature_sections(ctx, self._agent.refused) for line in each.split("\n") if line]
        shown = await ctx.host.store.read(Shown.load, ctx.conversation.id, lines)
        own = [entry for entry in shown.entries if entry.turn == ctx.turn]
        earlier = parts_of(entry for entry in shown.entries if entry.turn != ctx.turn)
        question = {Part("message", entry.key) for entry in own if entry.type is EventType.INPUT}
        added = [Part("line", number) for number in range(len(lines))]
        is_alone = error.concerns_request and not (shown.block or earlier or len(parts_of(own)) > 1)
        prober, finding = Prober(ctx, self._agent.models, shown, error), _Finding.UNKNOWN
        with suppress(Inconclusive):
            if is_alone:
                finding = _Finding.QUESTION  # unless the system prompt is at fault
            elif await prober.provider_answers():
                await prober.search_archive()
                await prober.search(earlier)
                if not prober.blamed:
                    await prober.search(parts_of(own))
                finding = _Finding.NOTHING
            if finding is not _Finding.UNKNOWN and not prober.blamed:
                await prober.search(added)
        if not prober.blamed:
            return finding
        if question and question.issubset(prober.blamed):
            return _Finding.QUESTION
        self._agent.refused.add(ctx, shown.lines_among(prober.blamed))
        await ctx.host.store.persist(withhold, ctx, set(prober.blamed))
        log.warning("Content that draws %s has left the context of %s.", error.reason, ctx.conversation.address)
        ctx.emit(Notice(ctx.say(WITHHELD), "warn"))
        return _Finding.WITHHELD
