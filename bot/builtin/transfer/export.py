"""/export and `cardloop export`: a history as JSON Lines, and features' files in zips that are small enough to send."""

import asyncio
import io
import itertools
import json
import logging
import sys
import zipfile
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import replace
from datetime import datetime, tzinfo
from pathlib import Path

from bot import CardloopError, Context, Event, ExportFile, File, Outgoing, Tx, Words, command
from bot.builtin.search import Originals, keys
from bot.builtin.search.keys import Keys
from bot.kit.cli import checked_address, open_data
from bot.kit.history import pages
from bot.kit.secrets import redact
from bot.kit.text import format_key, well_formed
from bot.loading import Broken

log = logging.getLogger(__name__)

FILE_PREFIX = "cardloop-export-"
PART_BYTES = 15_000_000  # within what the platforms let a bot send
SENDING_SECONDS = 120
LEFT_OUT_FILE = "not-included.txt"

EVERYTHING = Words("This conversation's history ({count} in all).", "本对话的全部记录（共 {count} 条）。")
YOUR_OWN = Words("Your own part of this group's history ({count} in all).", "你在本群的记录（共 {count} 条）。")
THE_REST = Words(
    "The rest, such as files, reminders and what I remember, comes zipped ({count} in all).",
    "文件、提醒、记忆等其余内容在 zip 压缩包中（共 {count} 个）。",
)
LEFT_OUT = Words(
    "⚠️ Some of it could not be read ({count} in all), and /forget all would erase it. See {name} in the last zip.",
    "⚠️ 有 {count} 项无法读取，/forget all 也会删除它们。详见最后一个压缩包中的 {name}。",
)
FEATURE_FAILED = Words("it failed. The bot's log has the details.", "导出失败，详情见机器人的日志。")
NOTHING = Words("I hold no messages of yours here.", "这里没有保存你的消息。")


def to_line(event: Event, zone: tzinfo, search_keys: Keys | None = None) -> bytes:
    """The event as a line of an export."""
    fields: dict[str, object] = {
        "id": event.source_id,
        "time": datetime.fromtimestamp(event.time / 1000, zone).isoformat(timespec="milliseconds"),
        "speaker": event.speaker,
        "text": event.content,
        "key": format_key(event.key),
        "type": event.type.value,
        "turn": format_key(event.turn) if event.turn else None,
        "sender": event.sender,
        "namespace": event.namespace,
        "details": event.details.model_dump(mode="json", exclude_defaults=True),
    }
    if search_keys and search_keys.words:
        fields["search_keys"] = redact(search_keys.words)
        if search_keys.seen:
            fields["search_keys_from"] = list(map(format_key, search_keys.seen))
    return f"{json.dumps(fields, ensure_ascii=False)}\n".encode()


@command("export", Words("Get a copy of all that I hold here", "导出这里保存的全部内容"))
async def export(ctx: Context, _: str) -> str | Outgoing:
    whole, sending = await ctx.host.is_admin(ctx), _Sending(ctx)
    left_out: list[str] = []
    archives = _archives(await _files(ctx, whole, left_out), PART_BYTES, ctx.now(), left_out)
    while archive := await asyncio.to_thread(next, archives, b""):
        await sending.add(archive, ".zip")
    part, count = bytearray(), 0
    async for event, search_keys in _events(ctx, whole):
        line = to_line(replace(event, content=redact(event.content)), ctx.zone, search_keys)
        if part and len(part) + len(line) > PART_BYTES:
            await sending.add(bytes(part), ".jsonl")
            part.clear()
        part += line
        count += 1
    report = []
    if count:
        await sending.add(bytes(part), ".jsonl")
        report.append(ctx.say(EVERYTHING if whole else YOUR_OWN, count=count))
    if zips := sending.counts[".zip"]:
        report.append(ctx.say(THE_REST, count=zips))
    if left_out:
        report.append(ctx.say(LEFT_OUT, count=len(left_out), name=LEFT_OUT_FILE))
    return Outgoing(text="\n".join(report), file=sending.take(more=False), export=True) if report else ctx.say(NOTHING)


async def print_history(config_file: Path | None, address: str) -> None:
    """The work of `cardloop export`."""
    address = checked_address(address)
    async with open_data(config_file) as (config, store):
        if not (conversation := await store.read(lambda tx: tx.find_conversation(address))):
            raise CardloopError(f"There is no conversation {address} in {config.data_dir}. /whoami shows a chat's.")
        async for page in pages(store, conversation.id):
            keyed = await store.read(keys.of, conversation.id, page)
            sys.stdout.buffer.writelines(to_line(event, config.zone, keyed.get(event.key)) for event in page)
    sys.stdout.buffer.flush()


class _Sending:
    """Sends an export's files one by one. The latest is held back, to go with the command's reply."""

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._patient = ctx, True
        self._held = b"", ""
        self.counts: Counter[str] = Counter()

    async def add(self, data: bytes, suffix: str) -> None:
        if self.counts:
            await self._let_earlier_files_leave()
            await self._ctx.send(Outgoing(text="", file=self.take(more=suffix == self._held[1]), export=True))
        self._held = data, suffix
        self.counts[suffix] += 1

    def take(self, more: bool) -> File:
        data, suffix = self._held
        part = f"-part{self.counts[suffix]}" if more or self.counts[suffix] > 1 else ""
        return File(name=f"{FILE_PREFIX}{self._ctx.now():%Y-%m-%d}{part}{suffix}", data=data)

    async def _let_earlier_files_leave(self) -> None:
        """Wait for the last file to be sent, so that a large export does not fill the database. An outage ends that."""
        store, conversation_id = self._ctx.host.store, self._ctx.conversation.id
        try:
            async with asyncio.timeout(SENDING_SECONDS):
                while self._patient and await store.read(_is_sending_export, conversation_id):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        except TimeoutError:
            self._patient = False


async def _files(ctx: Context, whole: bool, left_out: list[str]) -> list[ExportFile]:
    files: list[ExportFile] = []
    for feature in ctx.host.features:
        if isinstance(feature, Broken):
            left_out.append(f"{feature.name}/: {ctx.say(FEATURE_FAILED)}")
        try:
            files += [replace(file, name=f"{feature.name}/{file.name}") for file in await feature.export(ctx, whole)]
        except Exception:  # the rest is still worth having
            log.exception("The feature %s failed to export its data.", feature.name)
            left_out.append(f"{feature.name}/: {ctx.say(FEATURE_FAILED)}")
    return files


async def _events(ctx: Context, whole: bool) -> AsyncIterator[tuple[Event, Keys | None]]:
    """The events to export, each with its search keys."""
    originals = Originals(ctx.host.features)
    async for page in pages(ctx.host.store, ctx.conversation.id):
        keyed = await ctx.host.store.read(keys.of, ctx.conversation.id, page) if whole else {}
        for event in page:
            if whole:
                yield event, keyed.get(event.key)
            # Quotes and copies of events are other people's words, and search keys may be.
            elif event.sender == ctx.sender.address and not originals.is_copy(event):
                details = event.details.model_copy(update={"quote": None}) if event.quote else event.details
                yield replace(event, details=details), None


def _is_sending_export(tx: Tx, conversation_id: int) -> bool:
    query = (
        "SELECT 1 FROM outbox WHERE status = 'pending' AND conversation_id = ? AND json_extract(message, '$.export')"
    )
    return tx.execute(query, (conversation_id,)).fetchone() is not None


def _archives(files: Iterable[ExportFile], max_bytes: int, now: datetime, left_out: list[str]) -> Iterator[bytes]:
    """Build zips that each open alone, blocking. Unreadable files are named in `left_out`, and in the last zip."""
    buffer, index_bytes = io.BytesIO(), 0
    archive = zipfile.ZipFile(buffer, "w")
    for name, data in _entries(files, max_bytes * 9 // 10, left_out):
        header_bytes = 100 + len(name.encode())  # stored twice: before the data, and in the index
        if index_bytes and buffer.tell() + index_bytes + len(data) * 1.01 + 2 * header_bytes > max_bytes:
            archive.close()
            yield buffer.getvalue()
            buffer, index_bytes = io.BytesIO(), 0
            archive = zipfile.ZipFile(buffer, "w")
        archive.writestr(zipfile.ZipInfo(name, now.timetuple()[:6]), data, zipfile.ZIP_DEFLATED)
        index_bytes += header_bytes
    archive.close()
    if index_bytes:
        yield buffer.getvalue()


def _entries(files: Iterable[ExportFile], max_bytes: int, left_out: list[str]) -> Iterator[tuple[str, bytes]]:
    for file in files:
        try:
            yield from _pieces(file, max_bytes)
        except (OSError, CardloopError) as error:
            left_out.append(f"{_safe(file.name)}: {getattr(error, 'strerror', None) or error}")
    if left_out:
        yield from _pieces(ExportFile(LEFT_OUT_FILE, "\n".join(left_out)), max_bytes)


def _pieces(file: ExportFile, max_bytes: int) -> Iterator[tuple[str, bytes]]:
    """The file whole if it fits, or else as NAME.001, NAME.002 and so on."""
    name, content = _safe(file.name), file.content
    if isinstance(content, str):
        content = redact(well_formed(content)).encode()
    with io.BytesIO(content) if isinstance(content, bytes) else content() as opened:
        piece = opened.read(max_bytes)
        for number in itertools.count(1):
            following = opened.read(max_bytes)
            yield f"{name}.{number:03}" if following or number > 1 else name, piece
            if not (piece := following):
                return


def _safe(name: str) -> str:
    """A name that unpacks inside the chosen folder, on Windows too. Bytes that are not UTF-8 are spelt out."""
    parts = name.encode(errors="backslashreplace").decode().replace("\\", "_").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))
