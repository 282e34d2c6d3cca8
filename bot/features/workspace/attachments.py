"""Saves the files that people send. Each one's path follows from its message, so nothing is stored to find it."""

import asyncio
import fnmatch
import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath

from bot import (
    Attachment,
    CardloopError,
    Config,
    Context,
    Conversation,
    Event,
    Host,
    Input,
    Note,
    ToolError,
    ToolUse,
    Tx,
)
from bot.features.workspace import reading
from bot.features.workspace.config import WorkspaceConfig
from bot.features.workspace.folder import Missing, Workspace, in_thread, quota_of, require_room, write_within
from bot.features.workspace.store import Author
from bot.kit import charsets, links
from bot.kit.documents import is_document

FOLDER = "received"
_NAMED = re.compile(rf"{FOLDER}/(?:[0-9a-f]{{8}}|[\w.-]*[*?][\w.*?-]*)")
MAX_SHOWN_BYTES = 2000


async def saved_path(ctx: Context, item: Input, attachment: Attachment) -> str:
    """The attachment's path in the workspace. It is downloaded if need be; `CardloopError` says why it cannot be."""
    if not WorkspaceConfig.of(ctx.agent).enabled:
        raise CardloopError("Files are not kept here. The owner can turn on workspace.enabled.")
    workspace, quota = Workspace(ctx.host.config, ctx.conversation), quota_of(ctx.agent, ctx.role)
    path = _path(item.time, item.message_id, attachment)
    try:
        await in_thread(Workspace.stat, workspace, path)
    except Missing:
        await in_thread(require_room, workspace, attachment.size or 1, quota)
        data = await ctx.host.fetch(ctx.conversation, attachment)
        if given := await asyncio.to_thread(_links_in, data):  # now, before the model can change it
            await ctx.host.store.write(_note_links, ctx.conversation.id, path, given)
        await in_thread(write_within, workspace, path, data, quota)
    return path


async def save_all(ctx: Context) -> Note:
    """Tells the model where each of the turn's attachments is, and shows it short text files, which saves it a step."""
    lines, shown, prompts = [], set(), ctx.host.prompts
    room = min(MAX_SHOWN_BYTES, ctx.budget // 4)
    for item in ctx.inputs:
        for attachment in item.attachments:
            if attachment.kind == "sticker":
                continue
            try:
                path = await saved_path(ctx, item, attachment)
                lines.append(prompts.get("workspace-saved.md", path=path))
                if attachment.kind == "file" and (text := await _short_text(ctx, path, room)):
                    lines.append(prompts.get("workspace-whole.md", text=text))
                    shown.add(path)
                    room -= len(text.encode())
            except CardloopError as error:
                lines.append(prompts.get("workspace-not-saved.md", name=_safe_name(attachment), why=error))
    messages = await ctx.host.store.read(lambda tx: tx.history(ctx.conversation.id).with_files()) if shown else []
    return Note("\n".join(lines), tuple(each.key for each in messages if shown & paths_of([each])))


async def _short_text(ctx: Context, path: str, room: int) -> str:
    if "read_file" not in ctx.host.tools(ctx):
        return ""
    return await in_thread(reading.whole, Workspace(ctx.host.config, ctx.conversation), path, room)


async def read_by(ctx: Context, use: ToolUse) -> list[int]:
    """The keys of the messages whose files a call names, as a path or a pattern. A plugin may read one too."""
    if use.name == "send_file" or not (named := _NAMED.findall(str(use.arguments))):
        return []
    messages = await ctx.host.store.read(lambda tx: tx.history(ctx.conversation.id).with_files())
    patterns = {f"{pattern}*" for pattern in named}
    return [each.key for each in messages if any(fnmatch.filter(paths_of([each]), pattern) for pattern in patterns)]


async def senders(host: Host, conversation_id: int, paths: Iterable[str]) -> dict[str, Author]:
    """Those of the paths that hold a message's file, each with that message."""
    if not (wanted := {path for path in paths if path.startswith(f"{FOLDER}/")}):
        return {}
    messages = await host.store.read(lambda tx: tx.history(conversation_id).with_files())
    return {path: Author(keys=(each.key,), received=True) for each in messages for path in paths_of([each]) & wanted}


def remove_saved(workspace: Workspace, events: Sequence[Event]) -> None:
    for path in paths_of(events):
        workspace.remove(path)


def paths_of(events: Sequence[Event]) -> set[str]:
    """Where the files that came with these messages were saved, if they were."""
    return {path_of(event, attachment) for event in events for attachment in event.attachments}


def path_of(message: Event, attachment: Attachment) -> str:
    """Where a stored message's attachment was saved, if it was."""
    return _path(message.time, message.source_id, attachment)


def _path(time: int, message_id: str | None, attachment: Attachment) -> str:
    """Where an attachment is saved. Erasure finds old files by this, so it must never change."""
    mark = hashlib.sha256(f"{time} {message_id} {attachment.ref}".encode()).hexdigest()[:8]
    return f"{FOLDER}/{mark}-{_safe_name(attachment)}"


def _safe_name(attachment: Attachment) -> str:
    """A name for the file that needs no quoting in a shell, and is short enough even in four-byte letters."""
    subtype = (attachment.media_type or "").partition("/")[2]
    given = attachment.name or f"{attachment.kind}.{subtype}".rstrip(".")
    name = PurePosixPath("".join(letter if letter.isalnum() or letter in ".-" else "_" for letter in given))
    return name.stem[:50] + name.suffix[:10]


def _links_in(data: bytes) -> tuple[str, ...]:
    return links.fingerprints_in_file(charsets.decode(data[: links.MAX_FILE_SEARCHED]).encode())


def _note_links(tx: Tx, conversation_id: int, path: str, fingerprints: Sequence[str]) -> None:
    tx.history(conversation_id).note_links(path, fingerprints)


def short_texts(tx: Tx, config: Config, conversation: Conversation, keys: Collection[int]) -> list[str]:
    """The text of the short files that came with these messages, which the model was shown without asking."""
    texts, workspace = [], Workspace(config, conversation)
    for message in tx.history(conversation.id).get(keys).values():
        for path in sorted(paths_of([message])):
            try:
                with workspace.open(path) as file:
                    data = file.read(MAX_SHOWN_BYTES + 1)
            except ToolError:  # it was moved, or an erasure that was cut short has deleted it
                shown = [each for each in tx.history(conversation.id).context() if each.turn == message.turn]
                texts += [entry.note for entry in shown if message.key in entry.sources]
                continue
            if len(data) <= MAX_SHOWN_BYTES and not is_document(data, path):
                encoding = charsets.encoding_of(data)
                texts += [] if charsets.is_binary(data, encoding) else [charsets.decode(data, encoding)]
    return texts
