"""Serves HTML plugins in a sandbox, and makes the two calls of their bridge."""

import asyncio
import hmac
import json
import os
import re
import secrets
from contextlib import suppress
from importlib.resources import files
from pathlib import Path as FilePath
from typing import Annotated, Literal
from urllib.parse import quote, unquote, urlsplit
from weakref import WeakValueDictionary

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.responses import FileResponse
from pydantic import Field, JsonValue

from bot import Chat, Json, Refused, Role, Style
from bot.features.html_plugins import pages
from bot.kit.boards import Names
from bot.kit.http import read_capped
from bot.kit.text import parse_command
from bot.kit.web import CONSOLE, HERE, INTERNAL, MEDIA_TYPES, OPEN, ApiError, Body, Content, Here, TheApi

HEADERS = {
    "Content-Security-Policy": (
        "sandbox allow-scripts allow-forms; default-src 'none'; script-src 'self' 'unsafe-inline'; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src data:; media-src data: blob:; "
        "form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
CALL_SECONDS = 10
MAX_CALL_BYTES = 2**20

_BRIDGE = b"<script>" + (files("bot.features.html_plugins") / "bridge.js").read_bytes() + b"</script>"
_DOCTYPE = re.compile(rb"(?:\xef\xbb\xbf)?(?:(?:\s|<!--[^>]*-->)*+<!doctype[^>]*>)?", re.IGNORECASE)
_TICKET_KEY = secrets.token_bytes(32)
_chat_locks: WeakValueDictionary[FilePath, asyncio.Lock] = WeakValueDictionary()

router = APIRouter(tags=INTERNAL)


def _module(api: TheApi, plugin_id: str) -> FilePath:
    if not (module := pages.modules(api.host.config).get(plugin_id)):
        raise ApiError(404, "not_found", "There is no such plugin, or it is switched off. Choose one from Plugins.")
    return module


Module = Annotated[FilePath, Depends(_module)]
DraftId = Annotated[str, Path(pattern=pages.DRAFT_ID)]


class Prompt(Body):
    prompt: Content
    style: Style | None = None


class Call(Body):
    service: str = Field(max_length=200)
    path: str = Field(pattern=r"^/", max_length=2000)
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE", "get", "post", "put", "patch", "delete"] = "GET"
    body: JsonValue = None


class Reviewed(Body):
    digest: str


@router.get("/plugins/{plugin_id}/{ticket}/{name:path}", include_in_schema=False, openapi_extra=OPEN)
def plugin_file(api: TheApi, plugin_id: str, ticket: str, name: str) -> Response:
    """Serve a plugin's file. A frame cannot send the token, so the path holds a ticket for that plugin alone."""
    if not secrets.compare_digest(ticket.encode(), _ticket(plugin_id).encode()):
        raise ApiError(404, "not_found", "This link has expired. Open the plugin from the console.")
    module = _module(api, plugin_id).resolve()
    with suppress(OSError, ValueError):
        if (file := (module / name).resolve()).is_relative_to(module) and file.is_file():
            if file.suffix.lower() != ".html":
                return FileResponse(file, media_type=MEDIA_TYPES.get(file.suffix), headers=HEADERS)
            # Anything before the doctype would put the page in quirks mode.
            page = _DOCTYPE.sub(lambda start: start[0] + _BRIDGE, file.read_bytes(), count=1)
            return Response(page, media_type="text/html", headers=HEADERS)
    raise ApiError(404, "not_found", "The plugin has no such file. Put it in the plugin's module folder.")


@router.get(CONSOLE + "/plugins")
def installed(api: TheApi) -> Json:
    plugins, problems = [], []
    for plugin_id, module in pages.modules(api.host.config).items():
        try:
            plugins.append(plugin(plugin_id, module))
        except Refused as error:
            problems.append(str(error))
    return {"plugins": plugins, "problems": problems}


@router.get(CONSOLE + "/plugins/{plugin_id}")
def plugin(plugin_id: str, module: Module) -> Json:
    url = f"/plugins/{quote(plugin_id)}/{_ticket(plugin_id)}/{pages.PAGE}"
    return {"id": plugin_id, "url": url, **pages.manifest_of(module).model_dump()}


@router.post(CONSOLE + "/plugins/{plugin_id}/chat")
async def chat(api: TheApi, plugin_id: str, module: Module, asked: Prompt) -> dict[str, str]:
    """`platform.ai.chat`. One at a time, so that each prompt gets its own turn and style."""
    api.require_active()
    if parse_command(asked.prompt):
        raise ApiError(400, "invalid_request", "prompt: a plugin cannot run chat commands. Begin it with a word.")
    async with _chat_locks.setdefault(module, asyncio.Lock()):
        own = await api.host.store.write(lambda tx: tx.open_conversation(f"plugin:{plugin_id}"))
        if asked.style != own.settings.style:
            await api.host.store.write(lambda tx: tx.change_settings(own.id, style=asked.style))
        return {"answer": await Chat(api.host, own.address, "", Role.GUEST).ask(asked.prompt)}


@router.post(CONSOLE + "/plugins/{plugin_id}/call")
async def call(request: Request, module: Module, wanted: Call) -> Json:
    """`platform.api.call`."""
    manifest = await asyncio.to_thread(pages.manifest_of, module)
    if not (base := manifest.services.get(wanted.service)):
        raise ApiError(403, "undeclared_service", "The plugin has no such service. Declare it in module/manifest.json.")
    if urlsplit(base).port == request.scope["server"][1]:
        raise ApiError(403, "forbidden_service", "That is the bot's own port. Use platform.ai.chat to reach the bot.")
    if ".." in re.split(r"[/\\;#]", unquote(wanted.path.partition("?")[0])):
        raise ApiError(400, "invalid_request", "path: it may not leave the service with `..`. Give the full path.")
    return await _forward(base + wanted.path, wanted)


@router.get(CONSOLE + "/plugin-drafts")
async def drafts(api: TheApi) -> Json:
    chats = await api.host.store.read(lambda tx: tx.conversations())
    found = await asyncio.to_thread(lambda: list(pages.drafts(api.host.config, chats)))
    listed = await api.host.store.read(lambda tx: [Names(tx).chat(chat.id) | {"id": name} for chat, name in found])
    return {"drafts": listed}


@router.get(CONSOLE + HERE + "/plugins/{plugin_id}")
def review(ctx: Here, plugin_id: DraftId) -> Json:
    draft = pages.read_draft(ctx.host.config, ctx.conversation, plugin_id)
    return pages.parse_manifest(plugin_id, draft.manifest).model_dump() | {
        "id": plugin_id,
        "conversation_id": ctx.conversation.id,
        "page": draft.page.decode(errors="replace"),
        "digest": draft.digest,
        "replaces": pages.module_for(ctx.host.config, plugin_id).exists(),
    }


@router.post(CONSOLE + HERE + "/plugins/{plugin_id}/install")
def install(ctx: Here, plugin_id: DraftId, reviewed: Reviewed) -> dict[str, str]:
    draft = pages.read_draft(ctx.host.config, ctx.conversation, plugin_id)
    if draft.digest != reviewed.digest:
        raise Refused("The draft has changed since you opened it. Review it again.")
    pages.install(ctx.host.config, plugin_id, draft)
    return {"id": plugin_id}


def _ticket(plugin_id: str) -> str:
    return hmac.new(_TICKET_KEY, os.fsencode(plugin_id), "sha256").hexdigest()[:32]


async def _forward(url: str, wanted: Call) -> Json:
    import aiohttp

    if len(json.dumps(wanted.body)) > MAX_CALL_BYTES:
        raise ApiError(413, "too_large", f"body: it may have {MAX_CALL_BYTES >> 20} MiB. Send it in parts.")
    body: Json = {"data" if isinstance(wanted.body, str) else "json": wanted.body}
    timeout = aiohttp.ClientTimeout(CALL_SECONDS)
    try:
        async with aiohttp.request(wanted.method, url, allow_redirects=False, timeout=timeout, **body) as response:
            content, is_cut = await read_capped(response.content.iter_any(), MAX_CALL_BYTES)
    except TimeoutError:
        raise _failed(f"took over {CALL_SECONDS} seconds. Ask it for less, or try again") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise _failed(f"did not answer ({type(error).__name__}). Check that it is running") from None
    if is_cut:
        raise _failed(f"sent over {MAX_CALL_BYTES >> 20} MiB. Ask it for less")
    is_json = response.content_type.endswith("json")
    return {"status": response.status, "text": content.decode(errors="replace"), "json": is_json}


def _failed(why: str) -> ApiError:
    return ApiError(424, "service_failed", f"The service {why}.")
