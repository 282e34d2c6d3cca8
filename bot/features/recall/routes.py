"""The console's search of one conversation."""

from collections.abc import Sequence

from fastapi import APIRouter
from pydantic import Field

from bot import Event, Json
from bot.builtin.search import Scope
from bot.features.recall import Recall
from bot.features.recall.query import MAX_QUERY
from bot.features.recall.results import focus
from bot.kit.history import original
from bot.kit.secrets import redact
from bot.kit.text import clip
from bot.kit.web import CONSOLE, HERE, INTERNAL, Body, Here, TheApi, event_heading

router = APIRouter()

HITS = 30


class Search(Body):
    query: str = Field(min_length=1, max_length=MAX_QUERY)


@router.post(f"{CONSOLE}{HERE}/search", tags=INTERNAL)
async def search(api: TheApi, ctx: Here, wanted: Search) -> Json:
    """A POST, to keep people's words out of any proxy's log."""
    scope = Scope(ctx.conversation.id, ctx.agent.readable_namespaces)
    found = await api.host.feature(Recall).searcher.search(scope, wanted.query, ctx.now(), HITS)
    return {"hits": [event_heading(event) | {"excerpt": _excerpt(event, found.terms)} for event in found.events]}


def _excerpt(event: Event, terms: Sequence[str]) -> str:
    text = " ".join(redact(original(event)).split())
    return clip("…" + text[at - 60 :] if (at := focus(text, terms)) > 160 else text, 280)
