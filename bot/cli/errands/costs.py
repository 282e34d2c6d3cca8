"""What the errands will cost, and what they did."""

from collections.abc import Sequence
from datetime import date

from bot.cli.errands.person import ModelLog
from bot.core.errors import Refused
from bot.core.host import Context
from bot.core.model import ModelChoice, Request, Usage
from bot.features.budget.config import BudgetConfig
from bot.features.budget.report import cost
from bot.features.budget.store import Spending
from bot.kit.tokens import prompt_tokens

HISTORY_TOKENS, ANSWER_TOKENS = 200, 100  # what a call adds to the first prompt, and writes, in a short chat


class PromptMeter(ModelLog):
    """Measures a turn's first request, and stops it from being sent."""

    tokens = 0

    async def before_model(self, ctx: Context, request: Request) -> None:
        self.tokens = prompt_tokens(request)
        raise Refused("The request was only measured.")


def estimate(choice: ModelChoice, calls: int, first_prompt_tokens: int) -> Spending:
    prompts = round(calls * (first_prompt_tokens + HISTORY_TOKENS), -2)
    return Spending(date.min, choice, False, Usage(prompts, calls * ANSWER_TOKENS), calls)


def describe(budget: BudgetConfig, spendings: Sequence[Spending]) -> str:
    """Calls and tokens, and money if the model has a price."""
    calls = sum(spent.calls for spent in spendings)
    read = sum(spent.usage.prompt_tokens for spent in spendings)
    cached = sum(spent.usage.cached_tokens for spent in spendings)
    written = sum(spent.usage.completion_tokens for spent in spendings)
    text = f"{calls} model call{'' if calls == 1 else 's'}, {read:,} tokens in"
    text += f"{f' ({cached:,} cached)' if cached else ''} and {written:,} out"
    amounts = [amount for spent in spendings if (amount := cost(budget, spent)) is not None]
    return f"{text}, {sum(amounts):,.4f} {budget.currency}" if amounts else text
