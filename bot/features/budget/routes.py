"""The console's figures on spending: by day, chat, person and model, in tokens and in money."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query

from bot import Json, Tx
from bot.features.budget import Budget, store
from bot.features.budget.config import BudgetConfig
from bot.features.budget.report import DAYS, cost
from bot.features.budget.store import Spending
from bot.kit.boards import Listing, Names
from bot.kit.times import zone_name
from bot.kit.web import CONSOLE, INTERNAL, TheApi

router = APIRouter()

K = TypeVar("K")
NOBODY, CONSOLE_USER = "", "console"
"""Stand for a person: a group's spending that no member is known to have caused, and whoever holds the web token."""


@router.get(f"{CONSOLE}/usage", tags=INTERNAL)
async def spending(
    api: TheApi,
    wanted: Listing,
    days: Annotated[int, Query(ge=1, le=store.MEMBER_DAYS)] = DAYS,
    chat: Annotated[int | None, Query(ge=1, le=2**53, description="Only this conversation's")] = None,
    by_cost: bool = False,
) -> Json:
    host, budget = api.host, BudgetConfig.of(api.host.config)
    today = host.clock.now().astimezone(host.config.zone).date()
    period = [today - timedelta(days=ago) for ago in reversed(range(days))]

    def ranked(parts: Mapping[K, Sequence[Spending]]) -> list[tuple[K, Json]]:
        totals = [(key, _total(budget, spent)) for key, spent in parts.items()]
        return sorted(totals, key=lambda each: (-(each[1]["cost"] or 0) * by_cost, -each[1]["tokens"]))

    def read(tx: Tx) -> Json:
        names, spent = Names(tx), store.since(tx, period[0], chat)
        chats = store.by_conversation(tx, period[0], chat)
        people, seen_in = _by_person(tx, chats, period[0], api.adapter.gateway.name)
        daily = _grouped((each.day, each) for each in spent)
        models = _grouped((str(each.model), each) for each in spent)
        return {
            "total": _total(budget, spent),
            "days": [{"day": day, **_total(budget, daily.get(day, []))} for day in period],
            "models": [{"name": name, **total} for name, total in ranked(models)],
            "chats": wanted.among(names.chat(each) | total for each, total in ranked(chats)),
            "people": wanted.among(
                {"address": each, "name": names.person(each, seen_in.get(each)), **total}
                for each, total in ranked(people)
            ),
        }

    await host.feature(Budget).flush()
    return await host.store.read(read) | {"currency": budget.currency, "zone": zone_name(host.config.zone)}


def _by_person(
    tx: Tx, chats: Mapping[int, Sequence[Spending]], first: date, web: str
) -> tuple[dict[str, list[Spending]], dict[str, int]]:
    """Each person's spending, and a conversation that knows their name. All of a private chat's is its person's."""
    people: defaultdict[str, list[Spending]] = defaultdict(list)
    seen_in: dict[str, int] = {}
    members = store.by_member(tx, first)
    for conversation_id, spent in chats.items():
        chat = tx.conversation(conversation_id)
        if not chat.group:
            people[CONSOLE_USER if chat.adapter == web else tx.person(chat.address).id] += spent
            continue
        shares = members.get(conversation_id, [])
        for address, share in shares:
            people[tx.person(address).id].append(share)
            seen_in[address] = conversation_id
        for whole in spent:
            if (rest := whole.without(share for _, share in shares if share.model == whole.model)).calls > 0:
                people[NOBODY].append(rest)
    return people, seen_in


def _grouped(pairs: Iterable[tuple[K, Spending]]) -> dict[K, list[Spending]]:
    groups: dict[K, list[Spending]] = {}
    for key, spent in pairs:
        groups.setdefault(key, []).append(spent)
    return groups


def _total(budget: BudgetConfig, spent: Sequence[Spending]) -> Json:
    """The sum. `cost` is None if nothing has a price, and `unpriced` counts the tokens that it leaves out."""
    costs = [cost(budget, each) for each in spent]
    known = [amount for amount in costs if amount is not None]
    return {
        "calls": sum(each.calls for each in spent),
        "tokens": sum(each.tokens for each in spent),
        "prompt": sum(each.usage.prompt_tokens for each in spent),
        "cached": sum(min(each.usage.cached_tokens, each.usage.prompt_tokens) for each in spent),
        "completion": sum(each.usage.completion_tokens for each in spent),
        "cost": sum(known) if known else None,
        "unpriced": sum(each.tokens for each, amount in zip(spent, costs, strict=True) if amount is None),
    }
