"""Sessions are this adapter's conversations. One exists for as long as it holds anything."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from bot import Event, EventType, Refused, Tx
from bot.builtin.operations import overview
from bot.builtin.operations.overview import TITLE
from bot.kit.text import format_key
from bot.kit.web import Api, ApiError, Body, Given, SessionId, TheApi
from bot.runtime.chat import State, state_of
from bot.store import state

router = APIRouter(prefix="/agent/sessions", tags=["sessions"])

Limit = Annotated[int, Query(ge=1, le=500)]


class Titled(Body):
    title: str = Field(default="", max_length=200)


class Session(BaseModel):
    id: str
    title: str
    updated: int | None
    state: State


class StoredMessage(BaseModel):
    key: str
    role: str
    content: str
    time: int
    source: str | None
    failed: bool = Field(description="The turn failed or was stopped, and `content` says so in place of an answer")


@router.get("")
async def list_sessions(
    api: TheApi, limit: Limit = 100, offset: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> dict[str, list[Session]]:
    """Most recently active first."""
    found = await api.host.store.read(overview.sessions, api.address(""), api.address("~"), limit, offset)
    return {"sessions": [_session(api, session) for session in found]}


@router.post("", status_code=201)
async def create_session(api: TheApi, titled: Titled | None = None) -> Session:
    return await put_session(api, secrets.token_hex(8), titled or Titled())


@router.get("/{session}")
async def get_session(api: TheApi, session: SessionId) -> Session:
    return _session(api, await _find(api, session))


@router.put("/{session}")
async def put_session(api: TheApi, session: SessionId, titled: Titled) -> Session:
    """Set its title, and create it if need be."""

    def entitle(tx: Tx) -> overview.Session:
        state.put(tx, api.ensure(tx, address := api.address(session)).id, TITLE, TITLE, titled.title)
        return overview.sessions(tx, address, address, 1)[0]

    return _session(api, await api.host.store.write(entitle))


@router.delete("/{session}")
async def delete_session(api: TheApi, session: SessionId) -> dict[str, str]:
    """Erase it for good, as `/forget all confirm` does."""
    kept = api.host.state(TITLE, (await _find(api, session)).conversation_id)
    await kept.set("witness", True)  # it goes with the rest, which shows that the command worked
    chat = api.chat(session)
    try:
        report = await chat.ask("/forget all confirm")
    except Refused as refusal:
        report = str(refusal)
    finally:
        api.adapter.hang_up(chat.address)  # or what a listener has not read would be stored again
    if await kept.get("witness"):
        raise ApiError(503, "not_erased", report)
    return {"status": "erased", "message": report}


@router.get("/{session}/messages")
async def list_messages(
    api: TheApi,
    session: SessionId,
    limit: Limit = 100,
    before: Annotated[str | None, Query(pattern="^[0-9a-f]{1,15}$", description="A message's key")] = None,
) -> dict[str, list[StoredMessage]]:
    """The newest inputs and answers, oldest first."""
    here, namespace = (await _find(api, session)).conversation_id, api.host.config.entry_agent.memory.path
    last = int(before, 16) if before else None
    found = await api.host.store.read(overview.history, here, namespace, last, limit, said_only=True)
    return {"messages": [_message(event) for event in found]}


@router.post("/{session}/messages", status_code=202)
async def add_message(api: TheApi, session: SessionId, given: Given) -> dict[str, str]:
    """Add to the history, without a turn."""
    await api.host.store.write(lambda tx: given.add_to(tx, api.host.config, api.ensure(tx, api.address(session))))
    return {"status": "accepted"}


async def _find(api: Api, session: str) -> overview.Session:
    address = api.address(session)
    if not (found := await api.host.store.read(overview.sessions, address, address, 1)):
        raise ApiError(404, "not_found", f"There is no session {session}. GET /agent/sessions lists them.")
    return found[0]


def _session(api: Api, found: overview.Session) -> Session:
    doing = state_of(api.host, found.conversation_id)
    if doing == "idle" and found.unanswered:
        doing = "running"
    return Session(id=found.address.partition(":")[2], title=found.title, updated=found.updated, state=doing)


def _message(event: Event) -> StoredMessage:
    source = event.source
    is_answer = event.type is EventType.OUTPUT or source == "assistant"
    role = "assistant" if is_answer else "system" if source else "user"
    key, failed = format_key(event.key), event.unanswered
    return StoredMessage(key=key, role=role, content=event.content, time=event.time, source=source, failed=failed)
