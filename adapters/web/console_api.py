"""The console's files, and the routes that only it uses. They change with it, so programs should use /agent."""

from dataclasses import asdict
from importlib.resources import files
from pathlib import Path as FilePath
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse, RedirectResponse

from bot import Context, Conversation, Event, EventType, Json, Tx
from bot.builtin.operations import overview
from bot.builtin.operations.overview import TITLE
from bot.kit.cards import original
from bot.kit.secrets import redact
from bot.kit.text import clip, first_line, parse_key
from bot.kit.web import HERE, Api, ApiError, Content, Here, InSession, TheApi, event_heading
from bot.runtime.chat import state_of
from bot.store import events, state

FOLDER = FilePath(str(files("adapters.web") / "console"))
PUBLIC = (r"/", r"/console(/[a-z.]*)?")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
LISTED, PAGE, HITS, USAGE_DAYS, DAY_MS = 200, 60, 30, 30, 86_400_000
SAID = (EventType.INPUT, EventType.OUTPUT)

pages = APIRouter(include_in_schema=False)
console = APIRouter(prefix="/console/api", tags=["console (internal)"])


@pages.get("/")
async def home() -> Response:
    return RedirectResponse("console/")


@pages.get("/console/")
@pages.get("/console/{name}")
def console_file(name: str = "index.html") -> Response:
    if not (file := next((each for each in FOLDER.iterdir() if each.name == name), None)):
        raise ApiError(404, "not_found", "The console has no such file. Open /console/.")
    return FileResponse(file, media_type=MEDIA_TYPES.get(file.suffix), headers=HEADERS)


class Message(InSession):
    input: Content


@console.get("/overview")
async def sidebar(api: TheApi, address: Annotated[str, Query(max_length=200)] = "") -> Json:
    def read(tx: Tx) -> Json:
        found = overview.recent_conversations(tx, address.strip(), LISTED)
        counts = overview.counts(tx)
        badges = {"tasks": counts.tasks, "reminders": counts.reminders, "undelivered": counts.parked + counts.failed}
        return {"conversations": [_described(tx, api, each) for each in found], "counts": badges}

    return await api.host.store.read(read) | {"model": str(api.host.models.default), "problems": api.host.problems()}


@console.post("/open")
async def open_session(api: TheApi, where: InSession) -> dict[str, int]:
    return {"id": (await api.context(where.session)).conversation.id}


@console.post("/say")
async def say(api: TheApi, message: Message) -> dict[str, str]:
    """Store a message. What comes of it appears in the session's event stream."""
    chat = api.chat(message.session)
    try:
        return {"id": await chat.send(message.input)}
    finally:
        await chat.close()


@console.get(HERE)
async def conversation(api: TheApi, ctx: Here) -> Json:
    described = await ctx.host.store.read(_described, api, ctx.conversation)
    here = ctx.conversation.id
    return described | {"state": state_of(ctx.host, here), "asking": ctx.host.controller.awaits_approval(here)}


@console.get(f"{HERE}/events")
async def history(ctx: Here, before: str | None = None) -> Json:
    last = parse_key(before) if before else None
    found = await ctx.host.store.read(overview.history, ctx.conversation.id, ctx.agent.memory.path, last, PAGE + 1)
    return {"events": [_shown(event) for event in found[-PAGE:]], "more": len(found) > PAGE}


@console.get(HERE + "/events/{key}")
async def originals(ctx: Here, key: str) -> Json:
    """The event, after those that led to it in its turn."""
    found = await ctx.host.store.read(events.leading_to, ctx.conversation.id, await _event(ctx, key), PAGE)
    return {"events": [event_heading(event) | {"original": redact(original(event))} for event in found]}


@console.get("/undelivered")
async def undelivered(api: TheApi) -> Json:
    found = await api.host.store.read(overview.undelivered, LISTED)
    return {"messages": [asdict(each) | {"text": clip(redact(each.text), 600)} for each in found]}


async def _event(ctx: Context, text: str) -> Event:
    key = parse_key(text) or 0
    if event := (await ctx.host.store.read(events.get, ctx.conversation.id, [key])).get(key):
        return event
    raise ApiError(404, "not_found", "Nothing in this conversation has that key. It may have been erased or expired.")


def _described(tx: Tx, api: Api, conversation: Conversation) -> Json:
    first, last = overview.said(tx, conversation.id, newest=False), overview.said(tx, conversation.id, newest=True)
    ours = conversation.adapter == api.adapter.gateway.name
    title = "" if conversation.group or not first else first_line(first.content, 40) if ours else first.speaker
    return {
        "id": conversation.id,
        "address": conversation.address,
        "session": conversation.chat if ours else None,
        "title": state.get(tx, conversation.id, TITLE, TITLE) or redact(title) or conversation.address,
        "preview": redact(first_line(last.content)) if last else "",
    }


def _shown(event: Event) -> Json:
    stored = event.details.model_dump(mode="json", exclude_defaults=True)
    details = {name: stored.get(name) for name in ("calls", "call_id", "failed", "unanswered", "confirmation")}
    text = event.content if event.type is EventType.STEP else original(event)
    return event_heading(event) | details | {"text": redact(text if event.type in SAID else clip(text, 4000))}
