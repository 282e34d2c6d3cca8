"""What a feature's HTTP routes are built from: the running bot, common parameters, and errors.

It imports FastAPI, so import it only from a module that `Feature.routes` imports.
"""

from dataclasses import replace
from enum import Enum
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import Depends, Path, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from bot.core.chat import MAX_MESSAGE_CHARACTERS, Conversation, Input, Role, Sender
from bot.core.config import Config
from bot.core.errors import CardloopError
from bot.core.events import Event, EventType, InputDetails, OutputDetails
from bot.core.host import Context
from bot.core.model import Json
from bot.core.storage import Tx
from bot.core.words import Language
from bot.kit.secrets import redact
from bot.kit.text import format_key, well_formed
from bot.runtime.local import Chat, LocalAdapter
from bot.store import conversations, inbox

OPEN: Json = {"security": [{}]}
"""Lets a GET or HEAD route be read without the token: `@router.get(path, openapi_extra=OPEN)`."""
MAX_UPLOAD_BYTES = 20 * 2**20
UPLOAD: Json = {"x-max-bytes": MAX_UPLOAD_BYTES}
"""Lets a route take a file as its body: `@router.put(path, openapi_extra=UPLOAD)`."""
MAIN = "main"
"""The session of a request that names none."""
CONSOLE = "/console/api"
"""The prefix of the routes that only the console uses."""
INTERNAL: list[str | Enum] = ["console (internal)"]
"""Their tags."""
HERE = "/conversations/{conversation_id}"
"""The part of a path that a `Here` parameter reads."""
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
"""For serving a page's files, whatever the system's own table says."""


class ApiError(CardloopError):
    """Ends a request with `{error, message}`: a code for programs, and a cause and remedy for people."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank. Give some text")
    return text


SessionId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.:@-]*$", max_length=120)]
Content = Annotated[str, Field(min_length=1, max_length=MAX_MESSAGE_CHARACTERS), AfterValidator(not_blank)]


class Body(BaseModel):
    """A request's JSON body. An unknown field is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class InSession(Body):
    session: SessionId = MAIN


class Switchable(BaseModel):
    name: str
    description: str
    enabled: bool


class Given(Body):
    """A message that a program hands in for a conversation's history."""

    role: Literal["user", "assistant", "system"]
    content: Content

    def as_input(self, tx: Tx, conversation: Conversation) -> Input:
        owner = Sender(address=conversation.address, vouched=Role.OWNER)
        text, now = redact(self.content), tx.clock.now_ms()
        return Input(text=text, time=now, source=self.role, sender=owner, role=Role.OWNER)

    def add_to(self, tx: Tx, config: Config, conversation: Conversation) -> None:
        """Add it without a turn. While the loop has work it is the only writer, so then it queues as an input."""
        item, history = self.as_input(tx, conversation), tx.history(conversation.id)
        if history.open_turn() or inbox.count_waiting(tx, conversation.id):
            tx.wake(conversation.id, item.model_copy(update={"answer": "none"}))
            return
        source = "system" if self.role == "system" else None
        is_answer = self.role == "assistant"
        history.add(
            Event(
                EventType.OUTPUT if is_answer else EventType.INPUT,
                item.time,
                item.text,
                namespace=config.entry_agent.memory.path,
                sender=conversation.address,
                details=OutputDetails() if is_answer else InputDetails(source=source),
            )
        )


class Api:
    """The running bot, as a route sees it. A session is one of the web adapter's own conversations."""

    def __init__(self, adapter: LocalAdapter) -> None:
        self.adapter, self.host = adapter, adapter.gateway.host
        self.active = False
        """False once the bot has begun to stop."""

    def require_active(self) -> None:
        if not self.active:
            raise ApiError(503, "loop_not_active", "The bot is stopping. Send this again when it is back.")

    def address(self, session: str) -> str:
        return f"{self.adapter.gateway.name}:{session}"

    def chat(self, session: str, role: Role = Role.OWNER) -> Chat:
        """Open the session. Its messages count as delivered while it is open, so show them, and `close` it."""
        self.require_active()
        return Chat(self.host, self.address(session), "", role)

    async def context(self, session: str) -> Context:
        """An owner's context, for reading or changing a session without listening to it."""
        store, address = self.host.store, self.address(session)
        found, person = await store.read(lambda tx: (tx.find_conversation(address), tx.person(address)))
        conversation = found or await store.write(lambda tx: tx.open_conversation(address))
        return Context(self.host, conversation, Sender(address=address, vouched=Role.OWNER), Role.OWNER, person.zone)


def api_of(request: Request) -> Api:
    """The `Api`, for a route that is not FastAPI's own kind and so cannot take `TheApi`."""
    api: Api = request.app.state.api
    return api


async def _api(request: Request) -> Api:
    return api_of(request)  # FastAPI would run a plain function on a thread


TheApi = Annotated[Api, Depends(_api)]
"""A route's parameter of this type is given the `Api`."""


async def _as_owner(
    api: TheApi, conversation_id: Annotated[int, Path(ge=1, le=2**53)], language: Language | None = None
) -> Context:
    if not (conversation := await api.host.store.read(conversations.by_id, conversation_id)):
        raise ApiError(404, "not_found", "There is no such conversation. Choose one from the list.")
    owner = Sender(address=api.address("console"), vouched=Role.OWNER)
    return _speaking(Context(api.host, conversation, owner, Role.OWNER, api.host.config.zone), language)


async def _as_owner_alone(api: TheApi, language: Language | None = None) -> Context:
    return _speaking(await api.context("console"), language)


def _speaking(ctx: Context, language: Language | None) -> Context:
    """The context, whose `say` uses the language that the request asks for."""
    settings = ctx.conversation.settings.model_copy(update={"language": language or ctx.language})
    return replace(ctx, conversation=ctx.conversation.model_copy(update={"settings": settings}))


Here = Annotated[Context, Depends(_as_owner)]
"""A parameter of this type is given an owner's context in the conversation, of any platform, that the path names."""
AsOwner = Annotated[Context, Depends(_as_owner_alone)]
"""The same for a deed that concerns no one conversation. With both, the query may give a `language` for `say`."""


def download_headers(name: str) -> dict[str, str]:
    """Headers that have a browser save a response under that name, and never show it as a page."""
    return {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(well_formed(name), safe='')}",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }


def event_heading(event: Event) -> Json:
    """The fields that the console shows above any event."""
    who = {"speaker": event.speaker, "source": event.source}
    return {"key": format_key(event.key), "type": event.type, "time": event.time, **who}
