"""Routes for sessions, which are the web adapter's conversations. A session exists while it holds anything."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from bot.builtin.sessions import posts, store
from bot.core.errors import Refused
from bot.core.events import Event, EventType
from bot.core.storage import Tx
from bot.kit.stream import State
from bot.kit.text import format_key
from bot.kit.web import Api, ApiError, Body, Given, SessionId, TheApi
from bot.runtime.local import state_of
from bot.store.names import TITLE

sessions = APIRouter(prefix="/agent/sessions", tags=["sessions"])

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


@sessions.get("")
async def list_sessions(
    api: TheApi, limit: Limit = 100, offset: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> dict[str, list[Session]]:
    """Most recently active first."""
    found = await api.host.store.read(store.sessions, api.address(""), api.address("~"), limit, offset)
    return {"sessions": [_session(api, session) for session in found]}


@sessions.post("", status_code=201)
async def create_session(api: TheApi, titled: Titled | None = None) -> Session:
    return await put_session(api, secrets.token_hex(8), titled or Titled())


@sessions.get("/{session}")
async def get_session(api: TheApi, session: SessionId) -> Session:
    return _session(api, await _find(api, session))


@sessions.put("/{session}")
async def put_session(api: TheApi, session: SessionId, titled: Titled) -> Session:
    """Set its title, and create it if need be."""

    def entitle(tx: Tx) -> store.Session:
        conversation = tx.open_conversation(address := api.address(session))
        tx.state(TITLE, conversation.id).set(TITLE, titled.title)
        return store.sessions(tx, address, address, 1)[0]

    return _session(api, await api.host.store.write(entitle))


@sessions.delete("/{session}")
async def delete_session(api: TheApi, session: SessionId) -> dict[str, str]:
    """Erase it for good, as `/forget all confirm` does."""
    return await erase_session(api, session, (await _find(api, session)).conversation_id)


async def erase_session(api: Api, session: str, conversation_id: int) -> dict[str, str]:
    kept = api.host.state(TITLE, conversation_id)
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
    await api.host.store.write(posts.remove_reply, conversation_id, report)
    return {"status": "erased", "message": report}


@sessions.get("/{session}/messages")
async def list_messages(
    api: TheApi,
    session: SessionId,
    limit: Limit = 100,
    before: Annotated[str | None, Query(pattern="^[0-9a-f]{1,15}$", description="A message's key")] = None,
) -> dict[str, list[StoredMessage]]:
    """The newest inputs and answers, oldest first."""
    found, namespace = await _find(api, session), api.host.config.entry_agent.memory.path
    last = int(before, 16) if before else None
    events = await api.host.store.read(store.messages, found.conversation_id, namespace, last, limit)
    return {"messages": [_message(event) for event in events]}


@sessions.post("/{session}/messages", status_code=202)
async def add_message(api: TheApi, session: SessionId, given: Given) -> dict[str, str]:
    """Add to the history, without a turn."""
    address = api.address(session)
    await api.host.store.write(lambda tx: given.add_to(tx, api.host.config, tx.open_conversation(address)))
    return {"status": "accepted"}


async def _find(api: Api, session: str) -> store.Session:
    address = api.address(session)
    if not (found := await api.host.store.read(store.sessions, address, address, 1)):
        raise ApiError(404, "not_found", f"There is no session {session}. GET /agent/sessions lists them.")
    return found[0]


def _session(api: Api, found: store.Session) -> Session:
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
