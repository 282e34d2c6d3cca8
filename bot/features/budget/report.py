"""What /usage says."""

from collections.abc import Sequence
from datetime import timedelta

from bot import Context, Role, Words
from bot.features.budget import store
from bot.features.budget.config import BudgetConfig
from bot.features.budget.ledger import Ledger
from bot.features.budget.store import Spending

DAYS = 30

HERE = Words("This conversation", "本对话")
WHOLE_BOT = Words("The whole bot", "整个机器人")
TODAY = Words("Today: {tokens:,} tokens", "今天：{tokens:,} token")
TODAY_CAPPED = Words("Today: {tokens:,} of {cap:,} tokens", "今天：{tokens:,} / {cap:,} token")
MONTH = Words("Last {days} days: {tokens:,} tokens", "最近 {days} 天：{tokens:,} token")
CHAT = Words("chat", "聊天")
BACKGROUND = Words("background", "后台")
PART = Words(
    "• {kind}: {prompt:,} in ({cached:.0%} cached), {completion:,} out",
    "• {kind}：输入 {prompt:,}（缓存 {cached:.0%}），输出 {completion:,}",
)
OWN_CAPS = {
    "guest": Words("Your day as a guest: {tokens:,} of {cap:,} tokens", "你今天的访客额度：{tokens:,} / {cap:,} token"),
    "unattended": Words(
        "Unattended turns here today: {tokens:,} of {cap:,} tokens",
        "本对话今天自行处理的工作：{tokens:,} / {cap:,} token",
    ),
}
UNPRICED = Words("Costs leave out models with no price: {models}.", "费用不含未配置价格的模型：{models}。")


async def report(ctx: Context, ledger: Ledger) -> str:
    today = ledger.today()
    budget, first = BudgetConfig.of(ctx.host.config), today - timedelta(days=DAYS - 1)
    scopes: list[tuple[Words, int | None, int | None]] = [
        (HERE, ctx.conversation.id, budget.tokens_per_conversation_per_day)
    ]
    if ctx.role is Role.OWNER and not ctx.conversation.group:
        scopes.append((WHOLE_BOT, None, budget.tokens_per_day))
    paragraphs: list[str] = []
    unpriced: set[str] = set()
    for title, conversation_id, cap in scopes:
        month = await ctx.host.store.read(store.since, first, conversation_id)
        day = [spent for spent in month if spent.day == today]
        lines = [ctx.say(title), ctx.say(TODAY_CAPPED if cap else TODAY, tokens=_tokens(day), cap=cap)]
        lines += _parts(ctx, day)
        if month != day:
            lines += [ctx.say(MONTH, days=DAYS, tokens=_tokens(month)), *_parts(ctx, month)]
        paragraphs.append("\n".join(lines))
        unpriced.update(str(spent.model) for spent in month if budget.prices and cost(budget, spent) is None)
    for own in ledger.caps(ctx, unattended=True):
        if (words := OWN_CAPS.get(own.account.kind)) and (tokens := ledger.spent(own.account)):
            paragraphs.append(ctx.say(words, tokens=tokens, cap=own.tokens))
    if unpriced:
        paragraphs.append(ctx.say(UNPRICED, models=", ".join(sorted(unpriced))))
    return "\n\n".join(paragraphs)


def cost(budget: BudgetConfig, spent: Spending) -> float | None:
    """What the spending cost, or None if its model has no price."""
    if not (price := budget.prices.get(str(spent.model)) or budget.prices.get(spent.model.model)):
        return None
    cached = min(spent.usage.cached_tokens, spent.usage.prompt_tokens)
    return (
        (spent.usage.prompt_tokens - cached) * price.input
        + cached * (price.input if price.cached_input is None else price.cached_input)
        + spent.usage.completion_tokens * price.output
    ) / 1_000_000


def _tokens(spendings: Sequence[Spending]) -> int:
    return sum(spent.tokens for spent in spendings)


def _parts(ctx: Context, spendings: Sequence[Spending]) -> list[str]:
    """A line for the chat's calls and one for those in the background, each with its cost."""
    budget, lines = BudgetConfig.of(ctx.host.config), []
    for kind, background in (CHAT, False), (BACKGROUND, True):
        if not (part := [spent for spent in spendings if spent.background is background]):
            continue
        prompt = sum(spent.usage.prompt_tokens for spent in part)
        cached = sum(spent.usage.cached_tokens for spent in part) / prompt
        line = ctx.say(PART, kind=ctx.say(kind), prompt=prompt, cached=cached, completion=_tokens(part) - prompt)
        costs = [amount for spent in part if (amount := cost(budget, spent)) is not None]
        lines.append(f"{line} · {sum(costs):,.4f} {budget.currency}" if costs else line)
    return lines
