"""The console's routes within one chat: following its timeline, sending, deciding, and files."""

import asyncio
import mimetypes
from contextlib import suppress
from typing import Annotated, cast

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from bot.builtin.sessions import Sessions, markup, posts, timeline
from bot.builtin.sessions.items import Answer, Item, Posted
from bot.builtin.sessions.list_routes import require_own
from bot.builtin.sessions.posts import Position, Post
from bot.builtin.sessions.timeline import END, Running, Stretch
from bot.core.chat import MAX_MESSAGE_CHARACTERS, Attachment, Incoming, Role, Sender
from bot.core.errors import StoreError
from bot.core.host import Context
from bot.core.model import Json
from bot.core.storage import Tx
from bot.kit.secrets import redact
from bot.kit.text import parse_command, well_formed
from bot.kit.web import CONSOLE, HERE, INTERNAL, UPLOAD, ApiError, Body, Here, TheApi, download_headers
from bot.runtime.host import Runtime
from bot.store import inbox

PAGE = 60
MAX_SIZE = 5 * PAGE
MAX_FILES = 10
WAIT_SECONDS = 2
"""A request waits no longer, so a change that nobody announces, such as another process's, shows within this time."""
GATHER_SECONDS = 0.05
PICTURES = {"png": "image/png", "jpg": "image/jpeg", "jpeg": "image/jpeg", "gif": "image/gif", "webp": "image/webp"}

router = APIRouter(prefix=CONSOLE + HERE, tags=INTERNAL)

Id = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
"""The page makes it up at random, so that a request which is sent twice counts once."""
Number = Annotated[int, Field(ge=-(2**62), le=2**62)]


class Following(Body):
    cursor: str = Field(default="", max_length=64)
    before: tuple[Number, Number, Number] | None = None
    size: int = Field(default=PAGE, ge=1, le=MAX_SIZE)


class Message(Body):
    id: Id
    text: str = Field(default="", max_length=MAX_MESSAGE_CHARACTERS)
    files: list[Id] = Field(default=[], max_length=MAX_FILES)
    pressed: int | None = Field(default=None, ge=1, le=2**62, description="The post whose button has this command")


class Decision(Body):
    question: str = Field(min_length=1, max_length=64)
    agreed: bool
    always: bool = False


@router.post("/timeline")
async def follow(ctx: Here, following: Following) -> Json:
    """What has changed since the cursor, as soon as anything has. What it gives counts as seen."""
    sessions, may_wait = ctx.host.feature(Sessions), True
    for is_last_look in False, True:
        stir = sessions.live.watch(ctx.conversation.id)
        stretch = await _read(ctx, following.before or END, following.size)
        state = {"working": stretch.working, "earlier": _earlier(stretch, following)}
        difference = sessions.cursors.since(following.cursor, stretch.items, state)
        if is_last_look or difference.cursor != following.cursor:
            break
        may_wait = await sessions.live.wait(stir, WAIT_SECONDS)
        await asyncio.sleep(GATHER_SECONDS)
    if stretch.unread:
        with suppress(StoreError):  # a chat can be read with the disk full
            await ctx.host.store.write(posts.mark_read, ctx.conversation.id, stretch.unread)
    changed = await asyncio.to_thread(lambda: [_drawn(item) for item in difference.changed])
    return state | {"cursor": difference.cursor, "order": difference.order, "changed": changed, "rest": not may_wait}


@router.post("/say")
async def say(api: TheApi, ctx: Here, message: Message) -> dict[str, str]:
    """Store a message or a command, unless one with its id is stored already."""
    api.require_active()
    require_own(api, chat := ctx.conversation)
    if not (message.text.strip() or message.files):
        raise ApiError(400, "invalid_request", "The message is empty. Write something, or attach a file.")
    if message.files and parse_command(message.text):
        raise ApiError(400, "invalid_request", "A command takes no files. Send them in a message of their own.")
    uploads = await ctx.host.store.read(posts.by_ref, chat.id, "upload", message.files)
    if not all(ref in uploads and uploads[ref].has_file for ref in message.files):
        raise ApiError(404, "not_found", "A file of this message is no longer kept. Attach it again.")
    incoming = Incoming(
        id=message.id,
        address=chat.address,
        sender=Sender(address=chat.address, vouched=Role.OWNER),
        text=message.text,
        time=ctx.host.clock.now_ms(),
        message_id=str(-message.pressed) if message.pressed else f"m{message.id}",
        pressed=bool(message.pressed),
        attachments=tuple(_attachment(uploads[ref]) for ref in dict.fromkeys(message.files)),
    )
    await api.adapter.gateway.accept([incoming])
    return {"id": message.id}


@router.post("/decide")
async def decide(api: TheApi, ctx: Here, decision: Decision) -> dict[str, bool]:
    require_own(api, ctx.conversation)
    await ctx.host.controller.decide(ctx, decision.question, decision.agreed, decision.always)
    return {"agreed": decision.agreed}


@router.put("/uploads/{ref}", openapi_extra=UPLOAD)
async def upload(
    api: TheApi, ctx: Here, ref: Id, name: Annotated[str, Query(min_length=1, max_length=255)], request: Request
) -> dict[str, str]:
    """Keep the body as a file, for a message to name."""
    require_own(api, ctx.conversation)
    if not (data := await request.body()):
        raise ApiError(400, "invalid_request", "The file is empty. Choose another.")
    plain = "".join(c if c.isprintable() and c not in "/\\" else "_" for c in redact(well_formed(name)))
    await ctx.host.store.write(posts.add_upload, ctx.conversation.id, ref, plain, data)
    return {"ref": ref}


@router.delete("/uploads/{ref}")
async def withdraw_upload(ctx: Here, ref: Id) -> dict[str, str]:
    """Remove a file that no message has named."""

    def remove(tx: Tx) -> None:
        here = ctx.conversation.id
        sent = [file.ref for event in tx.history(here).with_files() for file in event.attachments]
        waiting = [file.ref for item in inbox.waiting(tx, here).values() for file in item.attachments]
        if ref not in (*sent, *waiting):
            posts.remove(tx, posts.by_ref(tx, here, "upload", [ref]).values())

    await ctx.host.store.write(remove)
    return {"ref": ref}


@router.get("/posts/{post_id}/file", response_class=Response)
async def download(ctx: Here, post_id: Annotated[int, Path(ge=1, le=2**62)]) -> Response:
    def read(tx: Tx) -> Response:
        for post in posts.select(tx, "id = ? AND conversation_id = ?", post_id, ctx.conversation.id):
            if (data := posts.file_of(tx, post.id)) is not None:
                return Response(data, headers=download_headers(post.file_name or "file"))
        raise ApiError(404, "not_found", "The chat no longer has that file. Look for it under Files.")

    return await ctx.host.store.read(read)


async def _read(ctx: Context, before: Position, size: int) -> Stretch:
    host = cast(Runtime, ctx.host)
    draft = host.feature(Sessions).live.drafts.get(ctx.conversation.id)
    running = Running(draft.turn, "".join(draft.pieces), dict(draft.progress)) if draft else None
    namespace = host.config.entry_agent.memory.path
    return await host.store.read(timeline.read, ctx.conversation, namespace, host.approvals, running, before, size)


def _earlier(stretch: Stretch, following: Following) -> Json | None:
    """What to follow in order to see a page more. A stretch that is at its longest loses its newest page."""
    if not stretch.has_earlier:
        return None
    if following.size + PAGE <= MAX_SIZE:
        return {"before": following.before, "size": following.size + PAGE}
    return {"before": stretch.positions[-PAGE], "size": following.size}


def _drawn(item: Item) -> Json:
    fields = item.model_dump(exclude={"links", "markdown"})
    if isinstance(item, Answer | Posted):
        fields["body"] = markup.tree(fields.pop("text"), item.markdown, item.links)
    return fields


def _attachment(upload: Post) -> Attachment:
    name = upload.file_name or ""
    picture = PICTURES.get(name.rpartition(".")[2].lower())
    kind, media_type = "photo" if picture else "file", picture or mimetypes.guess_type(name)[0]
    return Attachment(kind=kind, name=name, media_type=media_type, size=upload.file_size, ref=upload.ref)
