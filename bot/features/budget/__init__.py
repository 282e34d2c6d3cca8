"""Daily caps on tokens, and /usage."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import date
from typing import TYPE_CHECKING

from bot import (
    Attempt,
    Command,
    Config,
    Context,
    Erasure,
    ExportFile,
    Host,
    Meter,
    ModelCall,
    ModelChoice,
    Refused,
    Request,
    StoreError,
    Tx,
    Usage,
    Words,
)
from bot.builtin.backups import Backups, Restorable
from bot.features.budget import notices, store
from bot.features.budget.config import BudgetConfig
from bot.features.budget.ledger import Cap, Ledger
from bot.features.budget.report import cost, report
from bot.features.budget.store import Spending

if TYPE_CHECKING:
    from fastapi import APIRouter

__all__ = ["Budget", "Spending"]

DESCRIPTION = Words("Tokens used, and their cost", "查看 token 用量和费用")


class Budget(Meter, Restorable):
    """Counts every model call, and refuses those that come after a cap is reached."""

    config_sections = (BudgetConfig,)
    migrations = store.MIGRATIONS
    requires = (Backups,)
    tables_without_words = ("usage",)

    def __init__(self, config: Config) -> None:
        super().__init__("budget", commands=[Command("usage", DESCRIPTION, self._usage)])
        self._config = BudgetConfig.of(config)
        self.currency = self._config.currency

    def cost_of(self, model: ModelChoice, usage: Usage) -> float | None:
        """What the tokens cost at the configured prices, or None if the model has none."""
        return cost(self._config, Spending(date.min, model, False, usage))

    def spending(self, tx: Tx) -> list[Spending]:
        """All that the whole bot has used, by day and model."""
        return store.since(tx, date.min, None)

    async def start(self, host: Host) -> None:
        self._ledger = Ledger(host)
        await self._ledger.load()

    async def serve(self, host: Host) -> None:
        await self._ledger.unwritten.keep_flushing()

    async def stop(self, host: Host) -> None:
        await self._ledger.unwritten.flush()

    async def before_model(self, ctx: Context, request: Request) -> None:
        self._ledger.note_turn(ctx)
        await self._refuse_if_spent(ctx, self._caps(ctx))  # a call that is sure to be refused need not queue first

    def is_spent(self, ctx: Context) -> bool:
        return self._ledger.reached(self._caps(ctx)) is not None

    @asynccontextmanager
    async def admit(self, ctx: Context, request: Request) -> AsyncIterator[None]:
        await self._ledger.wait_until_decided(caps := self._caps(ctx))
        await self._refuse_if_spent(ctx, caps)
        with self._ledger.reserve(caps, request):
            yield

    def count(self, ctx: Context, attempt: Attempt) -> None:
        self._ledger.count(ctx, attempt, background=_is_background(ctx))

    async def after_model(self, ctx: Context, call: ModelCall) -> None:
        if ctx.is_unattended or self.is_spent(ctx):  # nobody is waiting for the former
            await self._ledger.unwritten.flush()  # so that no crash can lift the cap

    async def status(self, ctx: Context) -> Sequence[str]:
        cap = self._ledger.reached(self._ledger.caps(ctx, unattended=True))
        return [notices.wording(ctx, cap, self._ledger.renewal())] if cap else []

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """Export which member of a group spent what. Its state only records which notices a chat has had."""
        if not ctx.conversation.group:
            return ()
        await self.flush()
        rows = await ctx.host.store.read(store.members_days, ctx.conversation.id, None if whole else ctx.sender.address)
        listed = [{"day": day, "member": member, "tokens": tokens} for day, member, tokens in rows]
        return [ExportFile("usage.json", json.dumps(listed, indent=1))] if listed else ()

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        if erasure.everything:
            with suppress(StoreError):
                await self.flush()  # so that `erase_rows` finds the latest counts too

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        if erasure.everything:
            store.forget_members(tx, erasure.conversation.id)

    async def flush(self) -> None:
        """Write the counts that are still only in memory."""
        await self._ledger.unwritten.flush()

    def routes(self) -> "APIRouter":
        from bot.features.budget.routes import router

        return router

    async def _usage(self, ctx: Context, _: str) -> str:
        await self._ledger.unwritten.flush()
        return await report(ctx, self._ledger)

    def _caps(self, ctx: Context) -> list[Cap]:
        return self._ledger.caps(ctx, ctx.is_unattended)

    async def _refuse_if_spent(self, ctx: Context, caps: Sequence[Cap]) -> None:
        if cap := self._ledger.reached(caps):
            with suppress(StoreError):  # it is kept, and written later
                await self._ledger.unwritten.flush()
            reaches_chat = not (_is_background(ctx) or ctx.child)  # a child's refusal goes to its parent
            tells = reaches_chat and await ctx.host.store.persist(notices.should_tell, ctx, cap, self._ledger.today())
            raise Refused(notices.wording(ctx, cap, self._ledger.renewal()), quiet=not tells)


def _is_background(ctx: Context) -> bool:
    """Whether the call is for something other than an answer to the chat."""
    return ctx.turn is None or not ctx.inputs or ctx.inputs[0].answer != "send"
