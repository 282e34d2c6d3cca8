"""The chat API: talking to the bot, and steering a turn while it runs."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from adapters.web.relay import EventList, EventStream
from bot import Chat, Style
from bot.kit.stream import StreamEvent
from bot.kit.web import Api, Content, InSession, SessionId, TheApi

router = APIRouter(prefix="/agent", tags=["chat"])


class Said(InSession):
    input: Content
    style: Style | None = None


class Decision(InSession):
    id: Annotated[str, Field(max_length=64)] | None = None


class Frame(BaseModel, extra="allow"):
    type: str


class Frames(BaseModel):
    events: list[Frame]


@router.post("/chat", response_model=Frames)
async def chat(api: TheApi, said: Said) -> Response:
    """Send a message or a /command, and get its events once the turn is done."""
    return EventList(*await _begin(api, said))


@router.post("/chat/stream", response_class=EventStream)
async def stream(api: TheApi, said: Said) -> Response:
    """Send a message or a /command, and get its events as they happen. The stream closes after `turn_done`."""
    return EventStream(*await _begin(api, said))


@router.get("/sessions/{session}/events", response_class=EventStream)
async def watch(api: TheApi, session: SessionId) -> Response:
    """Every turn, ping and reminder of the session, beginning with what was not delivered, until either side stops."""
    opened = api.chat(session)
    return EventStream(opened, opened.events())


@router.post("/cancel")
async def cancel(api: TheApi, where: InSession | None = None) -> dict[str, bool]:
    """Stop the running turn."""
    ctx = await api.context((where or InSession()).session)
    return {"cancelled": await api.host.controller.stop(ctx.conversation.id)}


@router.post("/approve")
async def approve(api: TheApi, decision: Decision | None = None) -> dict[str, str]:
    """Allow a waiting call. `id` is that of its `approval_request`, and may be left out if only one waits."""
    return await _decide(api, decision or Decision(), agreed=True)


@router.post("/reject")
async def reject(api: TheApi, decision: Decision | None = None) -> dict[str, str]:
    """Refuse a waiting call."""
    return await _decide(api, decision or Decision(), agreed=False)


async def _begin(api: Api, said: Said) -> tuple[Chat, AsyncIterator[StreamEvent]]:
    """Store the input, and return its open chat and the events of its turn."""
    if said.style:
        conversation = (await api.context(said.session)).conversation
        await api.host.store.write(lambda tx: tx.change_settings(conversation.id, style=said.style))
    opened = api.chat(said.session)
    try:
        return opened, await opened.exchange(said.input)
    except BaseException:
        await opened.close()
        raise


async def _decide(api: Api, decision: Decision, agreed: bool) -> dict[str, str]:
    return {"call": await api.host.controller.decide(await api.context(decision.session), decision.id, agreed)}
