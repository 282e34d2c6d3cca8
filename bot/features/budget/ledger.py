"""Counts what model calls spend. Today's totals are kept in memory, so checking a cap costs nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from cachetools import LRUCache

from bot import Attempt, Context, Host, Request, Role, Tx, Usage
from bot.features.budget import store
from bot.features.budget.config import BudgetConfig
from bot.features.budget.store import Account
from bot.kit.background import Bell, WriteBehind
from bot.kit.tokens import estimate, prompt_tokens, usage_of

DAY = timedelta(days=1)
EXPECTED_ANSWER_TOKENS = 1000
MAX_CONVERSATIONS = 10_000


def _spent_by(attempt: Attempt) -> Usage:
    """What an attempt cost. One that did not finish is estimated from what was sent and what had arrived."""
    if attempt.completion:
        return usage_of(attempt.request, attempt.completion)
    return Usage(prompt_tokens(attempt.request), estimate(attempt.streamed))


@dataclass(frozen=True, slots=True)
class Cap:
    account: Account
    tokens: int


class Ledger:
    """What each account has spent today, and what its attempts under way may add."""

    def __init__(self, host: Host) -> None:
        self._host, budget = host, BudgetConfig.of(host.config)
        self._limits = {
            "conversation": budget.tokens_per_conversation_per_day,
            "guest": budget.guest_cap,
            "unattended": budget.unattended_tokens_per_day,
            "bot": budget.tokens_per_day,
        }
        self.unwritten = WriteBehind(host.store, host.clock, _write)
        self._days: dict[date, Counter[Account]] = {}
        self._under_way: Counter[Account] = Counter()
        self._attempt_ended = Bell(host.clock)
        self._last_guest: LRUCache[int, str] = LRUCache(MAX_CONVERSATIONS)
        """For each conversation whose latest turn was a guest's, that guest."""

    async def load(self) -> None:
        for day in self.today() - DAY, self.today():  # yesterday too, in case the clock is set back
            self._days[day] = Counter(await self._host.store.read(store.capped_tokens_on, day))
            if self._limits["conversation"] or self._limits["bot"]:
                self._days[day].update(await self._host.store.read(store.tokens_on, day))

    def today(self) -> date:
        return self._host.clock.now().astimezone(self._host.config.zone).date()

    def renewal(self) -> datetime:
        """When the caps start afresh."""
        return datetime.combine(self.today() + DAY, time(), self._host.config.zone)

    def spent(self, account: Account) -> int:
        return self._totals(self.today())[account]

    def note_turn(self, ctx: Context) -> None:
        """Remember whose turn it is. Background work, such as a summary, is charged to the guest who caused it."""
        if ctx.sender.address and ctx.role is Role.GUEST:
            self._last_guest[ctx.conversation.id] = ctx.sender.address
        elif ctx.sender.address:
            self._last_guest.pop(ctx.conversation.id, None)

    def caps(self, ctx: Context, unattended: bool) -> list[Cap]:
        accounts = self._accounts(ctx, unattended)
        return [Cap(account, limit) for account in accounts if (limit := self._limits[account.kind])]

    def reached(self, caps: Sequence[Cap]) -> Cap | None:
        return next((cap for cap in caps if self.spent(cap.account) >= cap.tokens), None)

    async def wait_until_decided(self, caps: Sequence[Cap]) -> None:
        """Wait while it depends on attempts under way whether a cap is reached. They may yet fail and cost nothing."""
        while not self.reached(caps) and any(
            self.spent(cap.account) + self._under_way[cap.account] >= cap.tokens for cap in caps
        ):
            await self._attempt_ended.wait()

    @contextmanager
    def reserve(self, caps: Sequence[Cap], request: Request) -> Iterator[None]:
        """Count an attempt as under way."""
        expected = prompt_tokens(request) + EXPECTED_ANSWER_TOKENS if caps else 0
        for cap in caps:
            self._under_way[cap.account] += expected
        try:
            yield
        finally:
            for cap in caps:  # not `-=` on the counter, which would go through every account in a crowd
                self._under_way[cap.account] -= expected
                if not self._under_way[cap.account]:
                    del self._under_way[cap.account]
            self._attempt_ended.ring()
            self._attempt_ended = Bell(self._host.clock)

    def count(self, ctx: Context, attempt: Attempt, background: bool) -> None:
        spending = store.Spending(self.today(), attempt.model, background, _spent_by(attempt))
        accounts = self._accounts(ctx, ctx.is_unattended)
        member = ctx.sender.address if ctx.conversation.group else ""
        self.unwritten.add((ctx.conversation.id, member, spending, accounts))
        self._totals(spending.day).update(dict.fromkeys(accounts, spending.tokens))

    def _accounts(self, ctx: Context, unattended: bool) -> list[Account]:
        """What a call is charged to. A refusal names the first that is used up, so the mildest comes last."""
        conversation_id = ctx.conversation.id
        accounts = [Account("conversation", str(conversation_id)), Account("bot")]
        if ctx.role is Role.GUEST and (guest := ctx.sender.address or self._last_guest.get(conversation_id)):
            accounts.append(Account("guest", guest))
        return [*accounts, Account("unattended", str(conversation_id))] if unattended else accounts

    def _totals(self, day: date) -> Counter[Account]:
        if day not in self._days:
            self._days = {other: totals for other, totals in self._days.items() if other >= day - DAY}
            self._days[day] = Counter()
        return self._days[day]


def _write(tx: Tx, calls: Sequence[tuple[int, str, store.Spending, list[Account]]]) -> None:
    store.add(tx, [(conversation_id, spending) for conversation_id, _, spending, _ in calls])
    store.charge(tx, ((account, spending) for _, _, spending, accounts in calls for account in accounts))
    for conversation_id, member, spending, _ in calls:
        if member:
            store.add_for_member(tx, conversation_id, member, spending)
