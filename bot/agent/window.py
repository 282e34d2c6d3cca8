"""Keeps each request within the budget, compacting the history when its size calls for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from bot.agent.journal import Journal
from bot.context import render
from bot.context.compaction import Policy
from bot.core.host import Context
from bot.core.model import Message, ModelChoice, ToolSpec, Usage
from bot.core.words import Words
from bot.kit.stream import CompactionDone, CompactionStarted, Notice
from bot.kit.tokens import entry_tokens, estimate, overhead_tokens

LEAST_HISTORY = 600  # tokens, even if the prompt and the schemas alone fill the budget
MAX_GAUGES = 10_000
HALF_FULL = Words(
    "The context is half full. Older messages will become cards, and can still be recalled word for word.",
    "上下文已用了一半。较早的消息会折叠成卡片，仍然可以逐字找回。",
)


@dataclass(slots=True)
class Gauge:
    """What a model's replies have shown about one conversation's size. Losing it costs only accuracy."""

    scale: float = 1.0
    """The provider's tokens for each one that we estimate. Never below 1: a low count may mean a silent truncation."""
    ceiling: int | None = None
    """In estimated tokens, below a size that the provider refused."""
    last_size: int = 0


class Gauges:
    def __init__(self) -> None:
        self._recent: LRUCache[tuple[int, ModelChoice], Gauge] = LRUCache(MAX_GAUGES)

    def of(self, ctx: Context) -> Gauge:
        return self._recent.setdefault((ctx.conversation.id, ctx.model), Gauge())


class Window:
    """Fits one turn's requests to the model's context window."""

    def __init__(self, journal: Journal, gauge: Gauge, system: str) -> None:
        self._journal, self._ctx, self._gauge, self._system = journal, journal.ctx, gauge, system
        self._overhead = 0

    async def messages(self, tools: Sequence[ToolSpec]) -> list[Message]:
        """The history for a request that also carries these tools."""
        ctx, journal = self._ctx, self._journal
        self._overhead = overhead_tokens(self._system, tools) + estimate(journal.turn_note.text)
        budget, size = self._budget(), self._size()
        if size > budget * ctx.agent.compress_threshold:
            ctx.emit(CompactionStarted(size))
            await journal.compact(Policy.of(ctx.agent, budget, self._overhead))
            ctx.emit(CompactionDone(size := self._size()))
        elif 0 < self._gauge.last_size < budget // 2 <= size:
            ctx.emit(Notice(ctx.say(HALF_FULL)))
        self._gauge.last_size = size
        return render.messages(journal.block, journal.as_shown())

    def accepted(self, usage: Usage | None) -> None:
        # Small requests are mostly the provider's own framing, and would mislead.
        if usage and usage.prompt_tokens and self._gauge.last_size > self._budget() // 4:
            self._gauge.scale = min(max(usage.prompt_tokens / self._gauge.last_size, 1.0), 3.0)

    def refused(self) -> bool:
        """Take note that the provider found the last request too long, and say whether a shorter one can be made."""
        before = self._budget()
        self._gauge.ceiling = min(self._gauge.last_size, before) * 3 // 4
        return self._budget() < before

    def _budget(self) -> int:
        """The usual budget, and beyond it as much as the running turn's own entries need, up to the ceiling."""
        usual, ceiling = int(self._ctx.budget / self._gauge.scale), int(self._ctx.ceiling / self._gauge.scale)
        own = sum(map(entry_tokens, self._journal.own_entries)) if ceiling > usual else 0
        budget = min(usual + int(own / self._ctx.agent.compress_threshold), ceiling)
        least = int((self._overhead + LEAST_HISTORY) / self._ctx.agent.compress_threshold)
        return max(min(budget, self._gauge.ceiling or budget), least)

    def _size(self) -> int:
        return self._overhead + estimate(self._journal.block) + sum(map(entry_tokens, self._journal.entries))
