"""The console's view of a conversation's cards."""

from fastapi import APIRouter

from bot import EventType, Json, Tx
from bot.kit.history import card_line
from bot.kit.text import format_key
from bot.kit.web import CONSOLE, HERE, INTERNAL, Here
from bot.store import archives, events, projection

router = APIRouter()

SAID = (EventType.INPUT, EventType.OUTPUT)


@router.get(f"{CONSOLE}{HERE}/cards", tags=INTERNAL)
async def cards(ctx: Here) -> Json:
    def read(tx: Tx) -> Json:
        archive, conversation_id = archives.get(tx, ctx.conversation.id), ctx.conversation.id
        keys = [entry.key for entry in projection.load(tx, conversation_id) if entry.type in SAID]
        current = sorted(events.get(tx, conversation_id, keys).items())
        return {
            **archive.model_dump(include={"digest", "condensed", "earlier"}),
            "sunk": [format_key(key) for key in archive.sunk_keys],
            "archived": [{"key": format_key(card.key), "line": card.line} for card in archive.cards],
            "current": [{"key": format_key(key), "line": card_line(event, ctx.zone)} for key, event in current],
        }

    return await ctx.host.store.read(read)
