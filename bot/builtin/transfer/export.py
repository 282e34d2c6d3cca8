"""/export, and the format of an export."""

import asyncio
import json
import logging
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime, tzinfo

from bot.builtin.transfer import packing
from bot.builtin.transfer.store import is_sending_export
from bot.core.chat import File, Outgoing
from bot.core.command import command
from bot.core.events import Event, EventType
from bot.core.feature import ExportFile
from bot.core.host import Context
from bot.core.words import Words
from bot.kit.secrets import redact
from bot.kit.text import format_key
from bot.kit.transcript import pages

log = logging.getLogger(__name__)

FILE_PREFIX = "cardloop-export-"
PART_BYTES = 15_000_000  # within what the platforms let a bot send
SENDING_SECONDS = 120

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


def to_line(event: Event, zone: tzinfo) -> bytes:
    fields = {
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
    return f"{json.dumps(fields, ensure_ascii=False)}\n".encode()


@command("export", Words("Get a copy of all that I hold here", "导出这里保存的全部内容"))
async def export(ctx: Context, _: str) -> str | Outgoing:
    whole, sending = await ctx.host.is_admin(ctx), _Sending(ctx)
    left_out: list[str] = []
    archives = packing.archives(await _files(ctx, whole, left_out), PART_BYTES, ctx.now(), left_out)
    while archive := await asyncio.to_thread(next, archives, b""):
        await sending.add(archive, ".zip")
    part, count = bytearray(), 0
    async for event in _events(ctx, whole):
        line = to_line(replace(event, content=redact(event.content)), ctx.zone)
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
        report.append(ctx.say(LEFT_OUT, count=len(left_out), name=packing.LEFT_OUT))
    return Outgoing(text="\n".join(report), file=sending.take(more=False), export=True) if report else ctx.say(NOTHING)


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
        """Files wait in the database, which a large workspace should not fill. An outage is not waited out."""
        store, here = self._ctx.host.store, self._ctx.conversation.id
        try:
            async with asyncio.timeout(SENDING_SECONDS):
                while self._patient and await store.read(is_sending_export, here):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        except TimeoutError:
            self._patient = False


async def _files(ctx: Context, whole: bool, left_out: list[str]) -> list[ExportFile]:
    files: list[ExportFile] = []
    for feature in ctx.host.features:
        try:
            files += [replace(file, name=f"{feature.name}/{file.name}") for file in await feature.export(ctx, whole)]
        except Exception:  # the rest is still worth having
            log.exception("The feature %s failed to export its data.", feature.name)
            left_out.append(f"{feature.name}/: {ctx.say(FEATURE_FAILED)}")
    return files


async def _events(ctx: Context, whole: bool) -> AsyncIterator[Event]:
    async for page in pages(ctx.host.store, ctx.conversation.id):
        for event in page:
            if whole:
                yield event
            # Quotes and recall's results are other people's words.
            elif event.sender == ctx.sender.address and (event.type, event.speaker) != (EventType.RESULT, "recall"):
                yield replace(event, details=event.details.model_copy(update={"quote": None})) if event.quote else event
