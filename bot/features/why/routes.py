"""The console's receipt for an answer."""

from fastapi import APIRouter

from bot import Context, Tx
from bot.features.why import finding
from bot.features.why.reading import read_receipt
from bot.features.why.receipt import Receipt
from bot.features.why.sight import EVERYTHING
from bot.kit.text import parse_key
from bot.kit.web import CONSOLE, HERE, INTERNAL, ApiError, Here

router = APIRouter()


@router.get(f"{CONSOLE}{HERE}/receipts/{{key}}", tags=INTERNAL)
async def receipt(ctx: Here, key: str) -> Receipt:
    """`key` is that of the answer, of any other event of its turn, or `last`."""
    if not (found := await ctx.host.store.read(_read, ctx, key)):
        raise ApiError(404, "not_found", "No answer here has that key. It may have been erased, or imported.")
    return found


def _read(tx: Tx, ctx: Context, key: str) -> Receipt | None:
    here = ctx.conversation.id
    turn = finding.last_turn(tx, here) if key == "last" else finding.turn_of(tx, here, parse_key(key) or 0)
    return read_receipt(tx, ctx, turn, EVERYTHING) if turn else None
