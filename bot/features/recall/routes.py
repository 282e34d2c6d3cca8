"""The console's search of one conversation, a page at a time and with the matching words marked."""

import asyncio

from fastapi import APIRouter
from pydantic import Field

from bot import Event, Json, Tx
from bot.builtin.search import Index, Scope
from bot.features.recall import Recall
from bot.features.recall.marking import marked_excerpt
from bot.features.recall.query import MAX_QUERY
from bot.kit.history import original
from bot.kit.secrets import redact
from bot.kit.web import CONSOLE, HERE, INTERNAL, Body, Here, TheApi, event_heading

router = APIRouter()

PAGE_SIZE = 20
RANKED = 30
MAX_HITS = 2000


class Search(Body):
    query: str = Field(min_length=1, max_length=MAX_QUERY)
    page: int = Field(default=1, ge=1, le=MAX_HITS // PAGE_SIZE)


@router.post(f"{CONSOLE}{HERE}/search", tags=INTERNAL)
async def search(api: TheApi, ctx: Here, wanted: Search) -> Json:
    """What the model would be given, and then every other event that has any of the words.

    A POST, to keep people's words out of any proxy's log.
    """
    scope = Scope(ctx.conversation.id, ctx.agent.readable_namespaces)
    found = await api.host.feature(Recall).searcher.search(scope, wanted.query, ctx.now(), RANKED)

    def read(tx: Tx) -> tuple[int, int, list[Event]]:
        others = Index(tx, scope).matches({term: len(term) for term in found.terms}, MAX_HITS + 1)
        keys = list(dict.fromkeys([*(event.key for event in found.events), *(other.key for other in others)]))
        start = min(wanted.page - 1, max(len(keys) - 1, 0) // PAGE_SIZE) * PAGE_SIZE  # some may have been erased
        stored = tx.history(scope.conversation_id).get(shown := keys[start : start + PAGE_SIZE])
        return len(keys), start, [stored[key] for key in shown if key in stored]

    total, start, events = await ctx.host.store.read(read)
    return {
        "hits": await asyncio.to_thread(lambda: [_hit(event, found.terms) for event in events]),
        "page": start // PAGE_SIZE + 1,
        "pages": -(-min(total, MAX_HITS) // PAGE_SIZE),
        "total": min(total, MAX_HITS),
        "is_cut": total > MAX_HITS,
    }


def _hit(event: Event, terms: list[str]) -> Json:
    return event_heading(event) | {"excerpt": marked_excerpt(redact(original(event)), terms)}
