"""Routes for sessions, which are the web adapter's conversations, and for the console's view of any conversation.

A session exists for as long as it holds anything.
"""

import secrets
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from bot.builtin.operations import count_work
from bot.builtin.sessions import store
from bot.builtin.sessions.store import TITLE
from bot.core.chat import Conversation
from bot.core.errors import Refused
from bot.core.events import Event, EventType
from bot.core.host import Context
from bot.core.model import Json
from bot.core.storage import Tx
from bot.kit.history import original
from bot.kit.secrets import redact
from bot.kit.text import clip, first_line, format_key, parse_key
from bot.kit.web import CONSOLE, HERE, INTERNAL, Api, ApiError, Body, Given, Here, SessionId, TheApi, event_heading
from bot.runtime.local import State, state_of

MAX_LISTED = 200
PAGE_SIZE = 60

sessions = APIRouter(prefix="/agent/sessions", tags=["sessions"])
console = APIRouter(prefix=CONSOLE, tags=INTERNAL)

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
    events = await api.host.store.read(store.history, found.conversation_id, namespace, last, limit, said_only=True)
    return {"messages": [_message(event) for event in events]}


@sessions.post("/{session}/messages", status_code=202)
async def add_message(api: TheApi, session: SessionId, given: Given) -> dict[str, str]:
    """Add to the history, without a turn."""
    address = api.address(session)
    await api.host.store.write(lambda tx: given.add_to(tx, api.host.config, tx.open_conversation(address)))
    return {"status": "accepted"}


@console.get("/overview")
async def sidebar(api: TheApi, address: Annotated[str, Query(max_length=200)] = "") -> Json:
    def read(tx: Tx) -> Json:
        found = store.recent_conversations(tx, address.strip(), MAX_LISTED)
        counts = count_work(tx, api.host.features)
        badges = counts.of_features | {"undelivered": counts.parked + counts.failed}
        return {"conversations": [_described(tx, api, each) for each in found], "counts": badges}

    return await api.host.store.read(read) | {"model": str(api.host.models.default), "problems": api.host.problems()}


@console.get(HERE)
async def conversation(api: TheApi, ctx: Here) -> Json:
    described = await ctx.host.store.read(_described, api, ctx.conversation)
    is_asking = ctx.host.controller.awaits_approval(ctx.conversation.id)
    return described | {"state": state_of(ctx.host, ctx.conversation.id), "asking": is_asking}


@console.get(f"{HERE}/events")
async def history(ctx: Here, before: str | None = None) -> Json:
    last = parse_key(before) if before else None
    found = await ctx.host.store.read(store.history, ctx.conversation.id, ctx.agent.memory.path, last, PAGE_SIZE + 1)
    return {"events": [_shown(event) for event in found[-PAGE_SIZE:]], "more": len(found) > PAGE_SIZE}


@console.get(HERE + "/events/{key}")
async def originals(ctx: Here, key: str) -> Json:
    """The event, after those that led to it in its turn."""
    last = await _event(ctx, key)
    found = await ctx.host.store.read(lambda tx: tx.history(ctx.conversation.id).leading_to(last, PAGE_SIZE))
    return {"events": [event_heading(event) | {"original": redact(original(event))} for event in found]}


router = APIRouter()
router.include_router(sessions)
router.include_router(console)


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


async def _event(ctx: Context, text: str) -> Event:
    key = parse_key(text) or 0
    if event := (await ctx.host.store.read(lambda tx: tx.history(ctx.conversation.id).get([key]))).get(key):
        return event
    raise ApiError(404, "not_found", "Nothing in this conversation has that key. It may have been erased or expired.")


def _described(tx: Tx, api: Api, conversation: Conversation) -> Json:
    first = store.edge_message(tx, conversation.id, newest=False)
    last = store.edge_message(tx, conversation.id, newest=True)
    ours = conversation.adapter == api.adapter.gateway.name
    title = "" if conversation.group or not first else first_line(first.content, 40) if ours else first.speaker
    return {
        "id": conversation.id,
        "address": conversation.address,
        "session": conversation.chat if ours else None,
        "title": tx.state(TITLE, conversation.id).get(TITLE) or redact(title) or conversation.address,
        "preview": redact(first_line(last.content)) if last else "",
    }


def _shown(event: Event) -> Json:
    stored = event.details.model_dump(mode="json", exclude_defaults=True)
    details = {name: stored.get(name) for name in ("calls", "call_id", "failed", "unanswered", "confirmation")}
    text = event.content if event.type is EventType.STEP else original(event)
    is_message = event.type in (EventType.INPUT, EventType.OUTPUT)
    return event_heading(event) | details | {"text": redact(text if is_message else clip(text, 4000))}
