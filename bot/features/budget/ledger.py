"""Counts what model calls spend. Today's totals are kept in memory, so checking a cap costs nothing."""

import asyncio
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta

from bot.context.tokens import estimate, message_tokens, overhead_tokens
from bot.core.host import Host
from bot.core.model import Attempt, Completion, Message, Request, Usage
from bot.store import usage
from bot.store.behind import WriteBehind


def prompt_tokens(request: Request) -> int:
    return overhead_tokens(request.system, request.tools) + sum(map(message_tokens, request.messages))


def usage_of(request: Request, completion: Completion) -> Usage:
    """What the provider reported, with an estimate for whatever it left out."""
    reported = completion.usage or Usage()
    answer = Message("assistant", completion.text, completion.calls, completion.reasoning)
    return replace(
        reported,
        prompt_tokens=reported.prompt_tokens or prompt_tokens(request),
        completion_tokens=reported.completion_tokens or message_tokens(answer),
    )


def spent_by(attempt: Attempt) -> Usage:
    """What an attempt cost. One that did not finish is estimated from what was sent and what had arrived."""
    if attempt.completion:
        return usage_of(attempt.request, attempt.completion)
    return Usage(prompt_tokens(attempt.request), estimate(attempt.streamed))


@dataclass(frozen=True, slots=True)
class Cap:
    tokens: int
    whole_bot: bool


class Ledger:
    def __init__(self, host: Host) -> None:
        self._host, self._caps = host, host.config.budget
        self._capped = bool(self._caps.tokens_per_day or self._caps.tokens_per_conversation_per_day)
        self.unwritten = WriteBehind(host.store, host.clock, usage.add)
        self._day: date | None = None
        self._spent: Counter[int] = Counter()
        self._total = 0
        self._loading = asyncio.Lock()

    def today(self) -> date:
        return self._host.clock.now().astimezone(self._host.config.zone).date()

    def renewal(self) -> datetime:
        return datetime.combine(self.today() + timedelta(days=1), time(), self._host.config.zone)

    def count(self, conversation_id: int, spending: usage.Spending) -> None:
        self.unwritten.add((conversation_id, spending))
        if spending.day == self._day:
            self._spent[conversation_id] += spending.tokens
            self._total += spending.tokens

    async def reached(self, conversation_id: int) -> Cap | None:
        if not self._capped:
            return None
        await self._load_today()
        if (cap := self._caps.tokens_per_conversation_per_day) and self._spent[conversation_id] >= cap:
            return Cap(cap, whole_bot=False)
        if (cap := self._caps.tokens_per_day) and self._total >= cap:
            return Cap(cap, whole_bot=True)
        return None

    async def _load_today(self) -> None:
        async with self._loading:
            if (today := self.today()) != self._day:
                await self.unwritten.flush()
                self._spent = Counter(await self._host.store.read(usage.tokens_on, today))
                self._day, self._total = today, self._spent.total()
