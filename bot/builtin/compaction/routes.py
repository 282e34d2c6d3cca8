"""The console's view of a conversation's cards: those that the model sees, and page by page all the earlier ones."""

import json
from typing import Annotated

from fastapi import APIRouter, Query

from bot import Context, Event, EventType, Json, Tx
from bot.core.events import Card
from bot.kit.history import original
from bot.kit.secrets import redact
from bot.kit.text import first_line, format_key
from bot.kit.web import CONSOLE, HERE, INTERNAL, Here, event_heading
from bot.store import archives, events, projection

router = APIRouter(prefix=f"{CONSOLE}{HERE}/cards", tags=INTERNAL)

SAID = (EventType.INPUT, EventType.OUTPUT)
PAGE_SIZE = 60
Place = Annotated[str | None, Query(pattern=r"^-?[0-9]{1,18}:[0-9]{1,18}$", description="The last page's `next`")]


@router.get("")
async def cards(ctx: Here) -> Json:
    """The digest, and the cards that are in the model's sight, newest first."""

    def read(tx: Tx) -> Json:
        archive, keys = archives.get(tx, ctx.conversation.id), _in_context(tx, ctx)
        stored = events.get(tx, ctx.conversation.id, [*keys, *(card.key for card in archive.cards)])
        return {
            "digest": redact(archive.digest),
            "condensed": redact(archive.condensed),
            "archived": [_card(stored[c.key]) if c.key in stored else _expired(c) for c in reversed(archive.cards)],
            "current": [_card(stored[key]) for key in reversed(keys) if key in stored],
        }

    return await ctx.host.store.read(read)


@router.get("/earlier")
async def earlier_cards(ctx: Here, after: Place = None, oldest_first: bool = False) -> Json:
    """A page of the messages that are out of the model's sight: they sank, came before /new, or were imported."""

    def read(tx: Tx) -> list[Event]:
        in_sight = [*_in_context(tx, ctx), *(card.key for card in archives.get(tx, ctx.conversation.id).cards)]
        beyond, order, edge = (">", "ASC", -(2**62)) if oldest_first else ("<", "DESC", 2**62)
        time, key = map(int, after.split(":")) if after else (edge, edge)
        rows = tx.execute(
            f"""SELECT {events.COLUMNS} FROM events WHERE conversation_id = ? AND namespace = ? AND type IN (?, ?)
                AND (time, key) {beyond} (?, ?) AND key NOT IN (SELECT value FROM json_each(?))
                ORDER BY time {order}, key {order} LIMIT ?""",
            (ctx.conversation.id, ctx.agent.memory.path, *SAID, time, key, json.dumps(in_sight), PAGE_SIZE + 1),
        )
        return [events.from_row(row) for row in rows]

    found = await ctx.host.store.read(read)
    page = found[:PAGE_SIZE]
    return {"cards": list(map(_card, page)), "next": f"{page[-1].time}:{page[-1].key}" if found != page else None}


def _in_context(tx: Tx, ctx: Context) -> list[int]:
    return [entry.key for entry in projection.load(tx, ctx.conversation.id) if entry.type in SAID]


def _card(event: Event) -> Json:
    return event_heading(event) | {"text": first_line(redact(original(event)[:2000])), "starred": event.starred}


def _expired(card: Card) -> Json:
    """A card whose original has expired. Its line is all that is left."""
    return {"key": format_key(card.key), "expired": True, "text": redact(card.words or card.line)}
