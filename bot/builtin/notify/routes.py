"""The route that takes a ping."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import AfterValidator, Field

from bot.builtin.notify import pings
from bot.core.storage import Tx
from bot.kit.text import parse_address
from bot.kit.web import ApiError, Body, TheApi

router = APIRouter(tags=["work"])


class Ping(Body, extra="ignore"):
    to: Annotated[str, Field(max_length=300, examples=["web:main"]), AfterValidator(parse_address)]
    text: str = Field(min_length=1, max_length=pings.MAX_CHARACTERS)
    run_agent: bool = False


@router.post("/notify", status_code=202)
async def notify(api: TheApi, ping: Ping) -> dict[str, str]:
    """Send text to any chat and its history. With `run_agent` it starts a turn instead, as outside content."""
    if not (text := pings.plain(ping.text)):
        raise ApiError(400, "invalid_request", "text: it is blank. Give some text to send.")
    adapters = pings.adapter_names(api.host.config)

    def store(tx: Tx) -> None:
        if ping.to.partition(":")[0] not in adapters and not tx.find_conversation(ping.to):
            raise ApiError(404, "not_found", f"to: no adapter has that name. Use one of: {', '.join(adapters)}.")
        if ping.run_agent:
            pings.queue_turn(tx, ping.to, text, api.host.prompts)
        else:
            pings.queue(tx, ping.to, text)

    await api.host.store.write(store)
    return {"status": "accepted"}
