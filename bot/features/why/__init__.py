"""/why, which shows from the log what really happened for an answer."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING

from bot import Attempt, Config, Context, Meter, Outgoing, Refused, Request, Spent, Usage, Words, command
from bot.features.budget import Budget
from bot.features.tasks import Tasks
from bot.features.why import finding
from bot.features.why.reading import read_receipt
from bot.features.why.receipt import Receipt
from bot.features.why.sight import sight_of
from bot.features.why.wording import worded
from bot.kit.text import format_key, parse_key
from bot.kit.tokens import estimate, prompt_tokens, usage_of

if TYPE_CHECKING:
    from fastapi import APIRouter

MAX_ALIKE = 3
DESCRIPTION = Words("What really happened for an answer", "查看一条回答背后实际发生了什么")
NO_ANSWER = Words("There is no answer here to explain yet.", "这里还没有可以说明的回答。")
NO_SUCH_KEY = Words(
    "No answer here has that key. Send /why alone for the last answer, or in reply to an earlier one.",
    "这里没有这个编号的回答。单独发送 /why 查看上一条回答，或用它回复更早的某条回答。",
)
NOT_QUOTED = Words(
    "I find no answer for the message that you replied to. It may be a command's reply or a notice, or be erased or "
    "too old. Send /why alone for the last answer.",
    "找不到你回复的那条消息对应的回答。它可能是命令的回复或通知，也可能已被删除或太久远。"
    "单独发送 /why 可查看上一条回答。",
)
ALIKE = Words(
    "Earlier turns have the same words, so you may mean one of them: {commands}",
    "更早的几次处理也有同样的文字，你指的也可能是：{commands}",
)


@command("why", DESCRIPTION, usage="[KEY]")
async def why(ctx: Context, given: str) -> Outgoing:
    turn, *alike = await _turns_meant(ctx, given)
    if not (receipt := await ctx.host.store.read(read_receipt, ctx, turn, await sight_of(ctx, turn))):
        raise Refused(ctx.say(NO_SUCH_KEY))
    text = worded(ctx, receipt)
    if alike:
        text += "\n\n" + ctx.say(ALIKE, commands=", ".join(f"/why {format_key(each)}" for each in alike[:MAX_ALIKE]))
    # With that turn as its origin, an unsent reply is erased with the turn.
    return Outgoing(text=text, origin=ctx.origin.model_copy(update={"turn": turn}), sources=_sources(receipt))


async def _turns_meant(ctx: Context, given: str) -> list[int]:
    """The turn that the command asks about, and then any others that it may mean."""
    store, here, typed = ctx.host.store, ctx.conversation.id, ctx.inputs[0]
    if given:
        turns, why_not = [await store.read(finding.turn_of, here, parse_key(given) or 0)], NO_SUCH_KEY
    elif typed.quote:
        turns, why_not = [*await finding.turns_quoted(ctx, typed)], NOT_QUOTED
    else:
        turns, why_not = [await store.read(finding.last_turn, here)], NO_ANSWER
    if not (found := [turn for turn in turns if turn]):
        raise Refused(ctx.say(why_not))
    return found


def _sources(receipt: Receipt) -> tuple[int, ...]:
    steps = [call.id.partition("-")[0] for call in receipt.calls]
    keys = [receipt.answer, *steps, *(call.result_key for call in receipt.calls), *(each.key for each in receipt.shown)]
    return tuple(dict.fromkeys(int(key, 16) for key in keys if key))


class Why(Meter):
    """Shows receipts. It has no tables: what a turn spends is stored in the events that the turn writes anyway."""

    requires = (Budget, Tasks)

    def __init__(self, config: Config) -> None:
        super().__init__("why", commands=[why])

    def is_spent(self, ctx: Context) -> bool:
        return False

    def admit(self, ctx: Context, request: Request) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def count(self, ctx: Context, attempt: Attempt) -> None:
        if ctx.turn is not None:
            ctx.spent.append(_spent_by(attempt))

    def routes(self) -> "APIRouter":
        from bot.features.why.routes import router

        return router


def _spent_by(attempt: Attempt) -> Spent:
    if completion := attempt.completion:
        usage = usage_of(attempt.request, completion)
    else:
        usage = Usage(prompt_tokens(attempt.request), estimate(attempt.streamed))
    return Spent(
        provider=attempt.model.provider,
        model=attempt.model.model,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
        cached_tokens=usage.cached_tokens,
        answered=completion is not None,
        estimated=completion is None or usage != completion.usage,
    )
