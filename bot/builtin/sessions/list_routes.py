"""The console's routes for the list of chats, for opening, renaming and deleting one, and for an event's original."""

import re
from contextlib import suppress
from itertools import islice
from typing import Annotated, cast
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import APIRouter, Query
from pydantic import Field

from bot.builtin.operations import count_work, undelivered
from bot.builtin.sessions import posts, store
from bot.builtin.sessions.routes import Titled, erase_session
from bot.core.chat import Conversation
from bot.core.model import Json
from bot.core.storage import Tx
from bot.core.words import Language
from bot.kit.history import original
from bot.kit.secrets import redact
from bot.kit.text import first_line, parse_key, well_formed
from bot.kit.web import CONSOLE, HERE, INTERNAL, Api, ApiError, Here, InSession, TheApi, event_heading
from bot.runtime.host import Runtime
from bot.store import grants, names, people

MAX_LISTED = 200
MAX_LEADING = 60
_MARKS = re.compile(r"^#+ |\*\*|`+")  # Markdown's commonest, which would clutter a preview

router = APIRouter(prefix=CONSOLE, tags=INTERNAL)


class Opening(InSession):
    language: Language | None = None
    zone: str = Field(default="", max_length=64, pattern=r"^[A-Za-z0-9_/+-]*$")


@router.get("/overview")
async def sidebar(api: TheApi, name: Annotated[str, Query(max_length=200)] = "") -> Json:
    """The chats whose name or address holds `name`, and what the frame shows of the whole bot."""
    host, wanted = cast(Runtime, api.host), name.strip().casefold()
    outages = undelivered.Outages.of(host)

    def read(tx: Tx) -> Json:
        asking = {chat for question in host.approvals.undecided(tx) for chat in question.asked_in}
        described = (_described(tx, api, each) for each in store.recent_conversations(tx))
        found = (each for each in described if wanted in f"{each['title']}\n{each['address']}".casefold())
        listed = list(islice(found, MAX_LISTED + 1))
        for each in listed:
            each["preview"] = first_line(_MARKS.sub("", redact(store.last_words(tx, each["id"]))))
            each["asking"] = each["id"] in asking
            each["unread"] = bool(each["session"] and posts.unread(tx, each["id"]))
        badges = count_work(tx, host.features).of_features
        badges |= {"undelivered": undelivered.count(tx, outages), "people": len(grants.waiting(tx))}
        return {"conversations": listed[:MAX_LISTED], "more": len(listed) > MAX_LISTED, "counts": badges}

    features = [feature.name for feature in host.features]
    bot = {"model": str(host.models.default), "problems": host.problems(), "features": features}
    return await host.store.read(read) | bot


@router.post("/open")
async def open_session(api: TheApi, opening: Opening) -> dict[str, int]:
    """Open a session. One in which nothing has been said yet takes the browser's language and time zone."""

    def open_it(tx: Tx) -> int:
        chat = tx.open_conversation(api.address(opening.session))
        if not store.has_begun(tx, chat.id):
            if opening.language and not api.host.config.language:
                tx.change_settings(chat.id, language=opening.language)
            if not tx.person(chat.address).has_chosen_zone:
                with suppress(ZoneInfoNotFoundError, ValueError, OSError):  # the configured zone holds then
                    people.set_zone(tx, chat.address, ZoneInfo(opening.zone).key)
        return chat.id

    return {"id": await api.host.store.write(open_it)}


@router.get(HERE)
async def conversation(api: TheApi, ctx: Here) -> Json:
    features = [feature.name for feature in ctx.host.features]
    return await ctx.host.store.read(_described, api, ctx.conversation) | {"features": features}


@router.post(f"{HERE}/rename")
async def rename(api: TheApi, ctx: Here, titled: Titled) -> Json:
    """Give a chat of any platform a title. An empty one brings back its own name."""
    await ctx.state(names.TITLE).set(names.TITLE, redact(well_formed(titled.title.strip())) or None)
    return await conversation(api, ctx)


@router.post(f"{HERE}/delete")
async def delete(api: TheApi, ctx: Here) -> dict[str, str]:
    require_own(api, ctx.conversation)
    return await erase_session(api, ctx.conversation.chat, ctx.conversation.id)


@router.get(HERE + "/events/{key}")
async def originals(ctx: Here, key: str) -> Json:
    """The event, after those that led to it in its turn."""

    def read(tx: Tx) -> list[Json]:
        history = tx.history(ctx.conversation.id)
        found = [
            each
            for last in history.get([parse_key(key) or 0]).values()
            for each in history.leading_to(last, MAX_LEADING)
        ]
        return [event_heading(event) | {"original": redact(original(event))} for event in found]

    if not (found := await ctx.host.store.read(read)):
        raise ApiError(
            404, "not_found", "Nothing in this conversation has that key. It may have been erased or expired."
        )
    return {"events": found}


def require_own(api: Api, chat: Conversation) -> None:
    if chat.adapter != api.adapter.gateway.name:
        raise ApiError(409, "refused", f"This chat takes place on {chat.adapter}. Do that there.")


def _described(tx: Tx, api: Api, chat: Conversation) -> Json:
    session = chat.chat if chat.adapter == api.adapter.gateway.name else None
    return {"id": chat.id, "address": chat.address, "session": session, "title": names.of_chat(tx, chat)}
