"""Reminds the model of what an input is plainly about. It runs on every turn, so its cost has a fixed ceiling."""

from collections import defaultdict

from bot.context.cards import card_line
from bot.core.events import Event, EventType
from bot.core.host import Context
from bot.core.provenance import Note
from bot.core.storage import Db
from bot.features.recall import indexing, ranking
from bot.features.recall.searcher import readable_namespaces
from bot.features.recall.terms import distinctive_terms
from bot.store import search
from bot.store.search import Scope

MOST_CARDS = 3
READ_CHARACTERS = 400
MOST_TERMS = 12
COMMON = 30
"""A term that this many events hold says nothing about which of them is meant."""
UNIQUE = 3


async def note(ctx: Context) -> str | Note:
    said = " ".join(news.text[:READ_CHARACTERS] for news in ctx.inputs if news.source == "user")
    terms = sorted(distinctive_terms(said[-READ_CHARACTERS:]), key=len, reverse=True)[:MOST_TERMS]
    if not terms:
        return ""
    store = ctx.host.store
    scope = Scope(ctx.conversation.id, readable_namespaces(ctx.agent), (EventType.INPUT, EventType.OUTPUT))
    found = await store.read(_if_indexed, scope, terms)
    if found is None:
        await indexing.index_batch(store, scope.conversation_id)
        found = await store.read(strong_matches, scope, terms)
    cards = "\n".join(card_line(event, ctx.zone) for event in found)
    sources = tuple(event.key for event in found)
    return Note(ctx.host.prompts.get("recall-note.md", cards=cards), sources) if cards else ""


def _if_indexed(db: Db, scope: Scope, terms: list[str]) -> list[Event] | None:
    any_left, unindexed = search.out_of_context(db, scope.conversation_id)
    if unindexed:
        return None
    return strong_matches(db, scope, terms) if any_left else []


def strong_matches(db: Db, scope: Scope, terms: list[str]) -> list[Event]:
    holders = search.holders(db, scope.conversation_id, terms, COMMON)
    rare = {term: keys for term, keys in holders.items() if len(keys) < COMMON}
    shared: defaultdict[int, list[int]] = defaultdict(list)
    for keys in rare.values():
        for key in keys:
            shared[key].append(len(keys))
    strong = [key for key, counts in shared.items() if _is_strong(counts, len(rare), len(terms))]
    if not strong:
        return []
    candidates = search.among(db, scope, search.unseen(db, scope.conversation_id, strong))
    candidates.sort(
        key=lambda found: (sum(ranking.rarity(count, 10 * COMMON) for count in shared[found.key]), found.time)
    )
    return ranking.load(db, scope, candidates[::-1][:MOST_CARDS])


def _is_strong(counts: list[int], rare_terms: int, all_terms: int) -> bool:
    """`counts` has, for each rare term that an event shares with the input, how many events hold it."""
    if len(counts) == 1:
        return counts[0] <= UNIQUE and rare_terms == 1 and all_terms <= 2
    return 2 * len(counts) >= rare_terms and (len(counts) > 2 or min(counts) <= 3 * UNIQUE)
