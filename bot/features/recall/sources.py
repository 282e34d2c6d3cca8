"""How other features let recall search more than the messages, such as the documents that came with them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import chain, zip_longest

from bot import Context, Event, Feature, Words
from bot.builtin.search import Scope
from bot.kit.history import card_heading

MAX_PASSAGES = 5


@dataclass(frozen=True, slots=True)
class Passage:
    """A part of something that came with a message."""

    message: Event
    number: int
    """Its place among that message's passages, from 1."""
    name: str
    place: str
    """Where a reader would find it, such as `Page 12`."""
    text: str
    is_last: bool = False
    is_strong: bool = False
    """It has most of what the query asks for."""


@dataclass(frozen=True, slots=True)
class Passages:
    """What a search of sources has found, best first."""

    found: Sequence[Passage] = ()
    remarks: Sequence[Words] = ()
    """What was left out of the search, and why."""


class RecallSource(Feature, ABC):
    """A feature whose passages the `recall` tool and /recall give beside the messages.

    A result names each passage's message as its source. Return the passages that you gave out from `kept_from`, so that
    /forget recognises their copies.
    """

    @abstractmethod
    async def search(self, ctx: Context, scope: Scope, queries: Sequence[str], limit: int) -> Passages:
        """The best passages of the messages in the scope. The queries are phrasings of one question."""

    @abstractmethod
    async def passages_from(self, ctx: Context, message: Event, number: int) -> Sequence[Passage]:
        """A few of the message's passages in a row, starting with that one."""


async def search(ctx: Context, scope: Scope, queries: Sequence[str], limit: int) -> Passages:
    """Search every source, and take their passages in turns."""
    sources = ctx.host.features.of_kind(RecallSource) if queries else ()
    results = [await source.search(ctx, scope, queries, min(limit, MAX_PASSAGES)) for source in sources]
    found = filter(None, chain.from_iterable(zip_longest(*(result.found for result in results))))
    return Passages(list(found)[:MAX_PASSAGES], [remark for result in results for remark in result.remarks])


async def passages_from(ctx: Context, message: Event, number: int) -> Sequence[Passage]:
    for source in ctx.host.features.of_kind(RecallSource):
        if found := await source.passages_from(ctx, message, number):
            return found
    return ()


def beside(passages: Sequence[Passage], messages: Sequence[Event], limit: int) -> list[Passage | Event]:
    """Both kinds of hit, up to `limit`. Strong passages lead, and passages push out at most half of the messages."""
    half = (limit + any(passage.is_strong for passage in passages)) // 2
    passages = sorted(passages, key=lambda passage: not passage.is_strong)[: max(limit - len(messages), half)]
    strong = sum(passage.is_strong for passage in passages)
    return [*passages[:strong], *messages[: limit - len(passages)], *passages[strong:]]


def message_of(hit: Passage | Event) -> Event:
    return hit if isinstance(hit, Event) else hit.message


def passage_line(passage: Passage, zone: tzinfo) -> str:
    """The passage on one line, after its message's time, key and sender, and its own name and place."""
    return f"{card_heading(passage.message, zone)}📄 {passage.name}, {passage.place}: {' '.join(passage.text.split())}"
