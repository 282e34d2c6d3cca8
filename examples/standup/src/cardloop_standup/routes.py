"""A chat's updates over HTTP, for a dashboard."""

from datetime import date

from fastapi import APIRouter

from bot.kit.web import ApiError, TheApi
from cardloop_standup import store

router = APIRouter()


@router.get("/standup/{address:path}")
async def standup_updates(api: TheApi, address: str, day: date | None = None) -> list[dict[str, object]]:
    """The updates of the chat at this address, by default today's."""
    host = api.host
    if not (conversation := await host.store.read(lambda tx: tx.find_conversation(address))):
        raise ApiError(404, "not_found", "No chat has that address. /whoami in a chat shows its own.")
    day = day or host.clock.now().astimezone(host.config.zone).date()
    return [update.shown() for update in await host.store.read(store.updates, conversation.id, day)]
