"""/export, and the format of an export."""

import json
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime, tzinfo

from bot.core.chat import File, Outgoing
from bot.core.command import command
from bot.core.events import Event, EventType, format_key
from bot.core.host import Context
from bot.core.secrets import redact
from bot.core.words import Words
from bot.store import transfer

FILE_PREFIX = "cardloop-export-"
PART_BYTES = 15_000_000  # within what the platforms let a bot send

EVERYTHING = Words("This conversation's history ({count} in all).", "本对话的全部记录（共 {count} 条）。")
YOUR_OWN = Words("Your own part of this group's history ({count} in all).", "你在本群的记录（共 {count} 条）。")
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


@command("export", Words("Get your history as a file", "导出你的聊天记录"))
async def export(ctx: Context, _: str) -> str | Outgoing:
    whole = await ctx.host.is_admin(ctx)
    part, parts_sent, count = bytearray(), 0, 0
    async for event in _events(ctx, whole):
        line = to_line(replace(event, content=redact(event.content)), ctx.zone)
        if part and len(part) + len(line) > PART_BYTES:
            parts_sent += 1
            await ctx.send(Outgoing(text="", file=_file(ctx, part, f"-part{parts_sent}")))
            part.clear()
        part += line
        count += 1
    if not count:
        return ctx.say(NOTHING)
    last = _file(ctx, part, f"-part{parts_sent + 1}" if parts_sent else "")
    return Outgoing(text=ctx.say(EVERYTHING if whole else YOUR_OWN, count=count), file=last)


async def _events(ctx: Context, whole: bool) -> AsyncIterator[Event]:
    async for page in transfer.history(ctx.host.store, ctx.conversation.id):
        for event in page:
            if whole:
                yield event
            # Quotes and recall's results are other people's words.
            elif event.sender == ctx.sender.address and (event.type, event.speaker) != (EventType.RESULT, "recall"):
                yield replace(event, details=event.details.model_copy(update={"quote": None})) if event.quote else event


def _file(ctx: Context, data: bytearray, suffix: str) -> File:
    return File(name=f"{FILE_PREFIX}{ctx.now():%Y-%m-%d}{suffix}.jsonl", data=bytes(data))
