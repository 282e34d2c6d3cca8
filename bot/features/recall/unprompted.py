"""Reminds the model of what an input is plainly about. It runs on every turn, so its cost has a fixed ceiling."""

from collections import defaultdict

from bot import Context, Event, EventType, Note, Tx
from bot.builtin.search import Index, Scope, Search
from bot.features.recall import ranking
from bot.kit.history import card_line
from bot.kit.terms import distinctive_terms

MAX_CARDS = 3
READ_CHARACTERS = 400
MAX_TERMS = 12
COMMON = 30
"""A term that this many events hold says nothing about which of them is meant."""
UNIQUE = 3


async def note(ctx: Context) -> str | Note:
    said = " ".join(item.text[:READ_CHARACTERS] for item in ctx.inputs if item.source == "user")
    terms = sorted(distinctive_terms(said[-READ_CHARACTERS:]), key=len, reverse=True)[:MAX_TERMS]
    if not terms:
        return ""
    store = ctx.host.store
    scope = Scope(ctx.conversation.id, ctx.agent.readable_namespaces, (EventType.INPUT, EventType.OUTPUT))
    found = await store.read(_if_indexed, scope, terms)
    if found is None:
        await ctx.host.feature(Search).indexer.index_batch(scope.conversation_id)
        found = await store.read(strong_matches, scope, terms)
    cards = "\n".join(card_line(event, ctx.zone) for event in found)
    sources = tuple(event.key for event in found)
    return Note(ctx.host.prompts.get("recall-note.md", cards=cards), sources) if cards else ""


def _if_indexed(tx: Tx, scope: Scope, terms: list[str]) -> list[Event] | None:
    any_left, unindexed = Index(tx, scope).out_of_context()
    if unindexed:
        return None
    return strong_matches(tx, scope, terms) if any_left else []


def strong_matches(tx: Tx, scope: Scope, terms: list[str]) -> list[Event]:
    """The events out of the context that share the rarest of these terms."""
    index = Index(tx, scope)
    holders = index.holders(terms, COMMON)
    rare = {term: keys for term, keys in holders.items() if len(keys) < COMMON}
    shared: defaultdict[int, list[int]] = defaultdict(list)
    for keys in rare.values():
        for key in keys:
            shared[key].append(len(keys))
    strong = [key for key, counts in shared.items() if _is_strong(counts, len(rare), len(terms))]
    if not strong:
        return []
    candidates = index.among(index.unseen(strong))
    candidates.sort(
        key=lambda found: (sum(ranking.rarity(count, 10 * COMMON) for count in shared[found.key]), found.time)
    )
    return ranking.load(tx, scope, candidates[::-1][:MAX_CARDS])


def _is_strong(counts: list[int], rare_terms: int, all_terms: int) -> bool:
    """Whether an event matches well. `counts` has, for each rare term that it shares, how many events hold that."""
    if len(counts) == 1:
        return counts[0] <= UNIQUE and rare_terms == 1 and all_terms <= 2
    return 2 * len(counts) >= rare_terms and (len(counts) > 2 or min(counts) <= 3 * UNIQUE)
