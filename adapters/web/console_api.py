"""The console's files, and the routes that only it uses. They change with it, so programs should use /agent."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import timedelta
from importlib.resources import files
from pathlib import Path as FilePath
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.responses import FileResponse, RedirectResponse
from pydantic import Field

from adapters.web.api import Api, Body, Content, InSession, TheApi
from adapters.web.errors import ApiError
from bot.context.cards import card_line, first_line
from bot.core.chat import Conversation, Role, Sender
from bot.core.events import Event, EventType, format_key, parse_key
from bot.core.host import Context
from bot.core.model import Json
from bot.core.secrets import redact
from bot.core.storage import Db
from bot.core.words import clip
from bot.features.recall import Recall
from bot.features.recall.originals import original
from bot.features.recall.query import MAX_QUERY
from bot.features.recall.results import focus
from bot.features.recall.searcher import readable_namespaces
from bot.features.reminders import book, wording
from bot.features.skills.feature import Skills
from bot.features.tasks import Tasks
from bot.runtime.chat import state_of
from bot.store import (
    archives,
    conversations,
    events,
    overview,
    people,
    profiles,
    projection,
    reminders,
    state,
    tasks,
    usage,
)
from bot.store.overview import TITLE
from bot.store.search import Scope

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
router = APIRouter(prefix="/console/api", tags=["console (internal)"])
HERE = "/conversations/{conversation_id}"


@pages.get("/")
async def home() -> Response:
    return RedirectResponse("console/")


@pages.get("/console/")
@pages.get("/console/{name}")
def console_file(name: str = "index.html") -> Response:
    if not (file := next((each for each in FOLDER.iterdir() if each.name == name), None)):
        raise ApiError(404, "not_found", "The console has no such file. Open /console/.")
    return FileResponse(file, media_type=MEDIA_TYPES.get(file.suffix), headers=HEADERS)


async def _as_owner(api: TheApi, conversation_id: Annotated[int, Path(ge=1, le=2**53)]) -> Context:
    if not (conversation := await api.host.store.read(overview.conversation, conversation_id)):
        raise ApiError(404, "not_found", "There is no such conversation. Choose one from the list.")
    owner = Sender(address=api.address("console"), vouched=Role.OWNER)
    return Context(api.host, conversation, owner, Role.OWNER, api.host.config.zone)


Here = Annotated[Context, Depends(_as_owner)]


class Message(InSession):
    input: Content


class Search(Body):
    query: str = Field(min_length=1, max_length=MAX_QUERY)


class Switch(Body):
    name: str = Field(max_length=200)
    enabled: bool


@router.get("/overview")
async def sidebar(api: TheApi, address: Annotated[str, Query(max_length=200)] = "") -> Json:
    def read(db: Db) -> Json:
        found = overview.recent_conversations(db, address.strip(), LISTED)
        counts = overview.counts(db)
        badges = {"tasks": counts.tasks, "reminders": counts.reminders, "undelivered": counts.parked + counts.failed}
        return {"conversations": [_described(db, api, each) for each in found], "counts": badges}

    return await api.host.store.read(read) | {"model": str(api.host.models.default), "problems": api.host.problems()}


@router.post("/open")
async def open_session(api: TheApi, where: InSession) -> dict[str, int]:
    return {"id": (await api.context(where.session)).conversation.id}


@router.post("/say")
async def say(api: TheApi, message: Message) -> dict[str, str]:
    """Store a message. What comes of it appears in the session's event stream."""
    chat = api.chat(message.session)
    try:
        return {"id": await chat.send(message.input)}
    finally:
        await chat.close()


@router.get(HERE)
async def conversation(api: TheApi, ctx: Here) -> Json:
    described = await ctx.host.store.read(_described, api, ctx.conversation)
    here = ctx.conversation.id
    return described | {"state": state_of(ctx.host, here), "asking": ctx.host.controller.awaits_approval(here)}


@router.get(f"{HERE}/events")
async def history(ctx: Here, before: str | None = None) -> Json:
    last = parse_key(before) if before else None
    found = await ctx.host.store.read(overview.history, ctx.conversation.id, ctx.agent.memory.path, last, PAGE + 1)
    return {"events": [_shown(event) for event in found[-PAGE:]], "more": len(found) > PAGE}


@router.get(HERE + "/events/{key}")
async def originals(ctx: Here, key: str) -> Json:
    """The event, after those that led to it in its turn."""
    found = await ctx.host.store.read(events.leading_to, ctx.conversation.id, await _event(ctx, key), PAGE)
    return {"events": [_heading(event) | {"original": redact(original(event))} for event in found]}


@router.get(f"{HERE}/cards")
async def cards(ctx: Here) -> Json:
    def read(db: Db) -> Json:
        archive, here = archives.get(db, ctx.conversation.id), ctx.conversation.id
        keys = [entry.key for entry in projection.load(db, here) if entry.type in SAID]
        current = sorted(events.get(db, here, keys).items())
        return {
            **archive.model_dump(include={"digest", "condensed", "earlier"}),
            "sunk": [format_key(key) for key in archive.sunk_keys],
            "archived": [{"key": format_key(card.key), "line": card.line} for card in archive.cards],
            "current": [{"key": format_key(key), "line": card_line(event, ctx.zone)} for key, event in current],
        }

    return await ctx.host.store.read(read)


@router.post(f"{HERE}/search")
async def search(api: TheApi, ctx: Here, wanted: Search) -> Json:
    """A POST, to keep people's words out of any proxy's log."""
    scope = Scope(ctx.conversation.id, readable_namespaces(ctx.agent))
    found = await api.feature(Recall).searcher.search(scope, wanted.query, ctx.now(), HITS)
    return {"hits": [_heading(event) | {"excerpt": _excerpt(event, found.terms)} for event in found.events]}


@router.get(f"{HERE}/profile")
async def profile(ctx: Here) -> Json:
    found = await ctx.host.store.read(profiles.visible, ctx.conversation)
    return {"entries": [each.model_dump() | {"sources": list(map(format_key, each.sources))} for each in found]}


@router.get(f"{HERE}/skills")
async def skills(api: TheApi, ctx: Here) -> Json:
    shelf = await api.feature(Skills).shelf(ctx)
    listed = sorted(shelf.skills.items())
    return {"skills": [{"name": n, "description": s.description, "choice": shelf.choices[n]} for n, s in listed]}


@router.post(f"{HERE}/skills")
async def switch_skill(api: TheApi, ctx: Here, switch: Switch) -> Switch:
    await api.feature(Skills).enable(ctx, switch.name, switch.enabled)
    return switch


@router.get("/tasks")
async def task_board(api: TheApi) -> Json:
    """Newest first: those that are active, and those of the last day."""

    def read(db: Db) -> list[Json]:
        found = tasks.current(db, db.clock.now_ms() - DAY_MS)[::-1]
        return [
            task.model_dump(include={"id", "conversation_id", "description", "status", "started", "ended"})
            | {"address": conversations.get(db, task.conversation_id).address}
            | {"output": task.report and redact(task.report.error or task.report.output)[-600:].strip()}
            for index, task in enumerate(found)
            if task.active or index < LISTED
        ]

    return {"tasks": await api.host.store.read(read)}


@router.post(HERE + "/tasks/{task_id}/cancel")
async def cancel_task(ctx: Here, task_id: str) -> dict[str, str]:
    tracker = Tasks.of(ctx.host).manager.find(ctx, task_id)
    await asyncio.shield(tracker.cancel("history"))
    return {"status": tracker.task.status}


@router.get("/reminders")
async def waiting_reminders(api: TheApi) -> Json:
    def read(db: Db) -> list[Json]:
        listed = []
        for each in reminders.due_by(db, 2**62, LISTED):
            address = conversations.get(db, each.conversation_id).address
            zone = people.zone(db, each.sender.address, api.host.config.zone)
            timing = [wording.timing(each.schedule, zone, "en"), wording.timing(each.schedule, zone, "zh")]
            where = {"id": each.id, "conversation_id": each.conversation_id, "address": address}
            listed.append(where | {"text": each.text, "run_agent": each.run_agent, "timing": timing})
        return listed

    return {"reminders": await api.host.store.read(read)}


@router.post(HERE + "/reminders/{reminder_id}/cancel")
async def cancel_reminder(ctx: Here, reminder_id: int) -> dict[str, str]:
    return {"message": await book.cancel(ctx, reminder_id)}


@router.get("/usage")
async def spending(api: TheApi) -> Json:
    today = api.host.clock.now().astimezone(api.host.config.zone).date()
    days = [today - timedelta(days=ago) for ago in reversed(range(USAGE_DAYS))]
    spent = await api.host.store.read(usage.since, days[0], None)
    models = sorted({str(each.model) for each in spent})
    return {
        "days": [{"day": day, **_total(each for each in spent if each.day == day)} for day in days],
        "models": [{"model": name, **_total(each for each in spent if str(each.model) == name)} for name in models],
    }


@router.get("/undelivered")
async def undelivered(api: TheApi) -> Json:
    found = await api.host.store.read(overview.undelivered, LISTED)
    return {"messages": [asdict(each) | {"text": clip(redact(each.text), 600)} for each in found]}


async def _event(ctx: Context, text: str) -> Event:
    key = parse_key(text) or 0
    if event := (await ctx.host.store.read(events.get, ctx.conversation.id, [key])).get(key):
        return event
    raise ApiError(404, "not_found", "Nothing in this conversation has that key. It may have been erased or expired.")


def _described(db: Db, api: Api, conversation: Conversation) -> Json:
    first, last = overview.said(db, conversation.id, newest=False), overview.said(db, conversation.id, newest=True)
    ours = conversation.adapter == api.adapter.gateway.name
    title = "" if conversation.group or not first else first_line(first.content, 40) if ours else first.speaker
    return {
        "id": conversation.id,
        "address": conversation.address,
        "session": conversation.chat if ours else None,
        "title": state.get(db, conversation.id, TITLE, TITLE) or redact(title) or conversation.address,
        "preview": redact(first_line(last.content)) if last else "",
    }


def _heading(event: Event) -> Json:
    who = {"speaker": event.speaker, "source": event.source}
    return {"key": format_key(event.key), "type": event.type, "time": event.time, **who}


def _shown(event: Event) -> Json:
    stored = event.details.model_dump(mode="json", exclude_defaults=True)
    details = {name: stored.get(name) for name in ("calls", "call_id", "failed", "unanswered", "confirmation")}
    text = event.content if event.type is EventType.STEP else original(event)
    return _heading(event) | details | {"text": redact(text if event.type in SAID else clip(text, 4000))}


def _excerpt(event: Event, terms: Sequence[str]) -> str:
    text = " ".join(redact(original(event)).split())
    return clip("…" + text[at - 60 :] if (at := focus(text, terms)) > 160 else text, 280)


def _total(spendings: Iterable[usage.Spending]) -> dict[str, int]:
    spent = list(spendings)
    return {
        "calls": sum(each.calls for each in spent),
        "prompt": sum(each.usage.prompt_tokens for each in spent),
        "cached": sum(each.usage.cached_tokens for each in spent),
        "completion": sum(each.usage.completion_tokens for each in spent),
    }
