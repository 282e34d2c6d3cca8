"""The console's figures on tokens used."""

from collections.abc import Iterable
from datetime import timedelta

from fastapi import APIRouter

from bot import Json
from bot.features.budget import store
from bot.features.budget.report import DAYS
from bot.kit.web import CONSOLE, INTERNAL, TheApi

router = APIRouter()


@router.get(f"{CONSOLE}/usage", tags=INTERNAL)
async def spending(api: TheApi) -> Json:
    today = api.host.clock.now().astimezone(api.host.config.zone).date()
    days = [today - timedelta(days=ago) for ago in reversed(range(DAYS))]
    spent = await api.host.store.read(store.since, days[0], None)
    models = sorted({str(each.model) for each in spent})
    return {
        "days": [{"day": day, **_total(each for each in spent if each.day == day)} for day in days],
        "models": [{"model": name, **_total(each for each in spent if str(each.model) == name)} for name in models],
    }


def _total(spendings: Iterable[store.Spending]) -> dict[str, int]:
    spent = list(spendings)
    return {
        "calls": sum(each.calls for each in spent),
        "prompt": sum(each.usage.prompt_tokens for each in spent),
        "cached": sum(each.usage.cached_tokens for each in spent),
        "completion": sum(each.usage.completion_tokens for each in spent),
    }
