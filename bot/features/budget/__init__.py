"""Daily caps on tokens, and /usage."""

from collections.abc import Sequence

from bot.core.command import Command
from bot.core.config import Config
from bot.core.errors import Refused
from bot.core.feature import Feature, ModelCall
from bot.core.host import Context, Host
from bot.core.meter import Meter
from bot.core.model import Attempt, Request
from bot.core.words import Words
from bot.features.budget.ledger import Cap, Ledger, spent_by
from bot.features.budget.report import report
from bot.store.usage import Spending

DESCRIPTION = Words("Tokens used, and their cost", "查看 token 用量和费用")
SPENT_HERE = Words(
    "This conversation has used its {tokens:,} tokens for today.", "本对话今天的 {tokens:,} token 额度已用完。"
)
SPENT_EVERYWHERE = Words("I have used all my tokens for today.", "我今天的 token 总额度已用完。")
UNTIL = Words(
    "Until {time:%Y-%m-%d %H:%M %Z} I will keep messages but not answer them. Commands and plain reminders still work.",
    "在 {time:%Y-%m-%d %H:%M %Z} 之前，消息会保存但不会回复。命令和普通提醒仍然可用。",
)


class Budget(Meter):
    def __init__(self) -> None:
        super().__init__("budget", commands=[Command("usage", DESCRIPTION, self._usage)])

    async def start(self, host: Host) -> None:
        self._ledger = Ledger(host)

    async def serve(self, host: Host) -> None:
        await self._ledger.unwritten.keep_flushing()

    async def stop(self, host: Host) -> None:
        await self._ledger.unwritten.flush()

    async def before_model(self, ctx: Context, request: Request) -> None:
        await self.admit(ctx)  # a call that is sure to be refused need not queue first

    async def admit(self, ctx: Context) -> None:
        if cap := await self._ledger.reached(ctx.conversation.id):
            await self._ledger.unwritten.flush()
            raise Refused(self._notice(ctx, cap), quiet=_is_background(ctx) or not await self._is_news(ctx, cap))

    def count(self, ctx: Context, attempt: Attempt) -> None:
        spending = Spending(self._ledger.today(), attempt.model, _is_background(ctx), spent_by(attempt))
        self._ledger.count(ctx.conversation.id, spending)

    async def after_model(self, ctx: Context, call: ModelCall) -> None:
        if await self._ledger.reached(ctx.conversation.id):
            await self._ledger.unwritten.flush()  # so that no crash can lift the cap

    async def status(self, ctx: Context) -> Sequence[str]:
        cap = await self._ledger.reached(ctx.conversation.id)
        return [self._notice(ctx, cap)] if cap else []

    async def _usage(self, ctx: Context, _: str) -> str:
        await self._ledger.unwritten.flush()
        return await report(ctx, self._ledger.today())

    def _notice(self, ctx: Context, cap: Cap) -> str:
        spent = ctx.say(SPENT_EVERYWHERE if cap.whole_bot else SPENT_HERE, tokens=cap.tokens)
        return f"{spent} {ctx.say(UNTIL, time=self._ledger.renewal().astimezone(ctx.zone))}"

    async def _is_news(self, ctx: Context, cap: Cap) -> bool:
        """The mark names the turn that tells the chat, so a crash before that turn ends does not lose the notice."""
        state, occasion = ctx.state(self.name), f"{self._ledger.today()} {cap.tokens}"
        told = await state.get("told")
        if isinstance(told, dict) and told["occasion"] == occasion:
            return told["turn"] == ctx.turn
        await state.set("told", {"occasion": occasion, "turn": ctx.turn})
        return True


def _is_background(ctx: Context) -> bool:
    return ctx.turn is None or not ctx.inputs or ctx.inputs[0].answer != "send"


def create(config: Config) -> Feature:
    return Budget()
