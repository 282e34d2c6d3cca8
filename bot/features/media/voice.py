"""A voice note's transcript is an input event of its turn: the sender's own words, kept and erased like typed ones."""

import asyncio
from dataclasses import replace

from bot import Attachment, CardloopError, Context, Entry, Event, EventType, Input, InputDetails, Tx, Words
from bot.context import render
from bot.features.media import received
from bot.features.media.transcribers import Transcriber
from bot.kit.secrets import redact
from bot.kit.text import well_formed
from bot.store import events, projection

MAX_BYTES = 20 * received.MB
MAX_SECONDS = 900

UNHEARD = Words("⚠️ I could not listen to your voice note. {why}", "⚠️ 我没能听取你的语音。{why}")
NOT_SET_UP = Words(
    "Transcription is not set up here, so please type it. The owner can set media.transcription, or add the "
    "`voice` extra with the command that `cardloop doctor` gives.",
    "这里没有开启语音转写，请改用文字。机器人的主人可以设置 media.transcription，"
    "或按 `cardloop doctor` 给出的命令安装 `voice` 扩展。",
)
SILENT = Words("I found no speech in it. Please record it again.", "其中没有听到人声，请重新录制。")
TOO_SLOW = Words("Transcribing it took too long. Send a shorter one.", "转写耗时过长，请发送短一些的语音。")


async def listen(ctx: Context, transcriber: Transcriber | None) -> tuple[list[Entry], str]:
    """Stores the transcripts that are still missing. Returns their entries, and a note on any that failed."""
    clips = [(news, file) for news in ctx.inputs for file in news.attachments if file.kind == "voice"]
    done = await ctx.host.store.read(_transcribed, ctx) if clips else set()
    entries, faults = [], []
    for number, (news, file) in enumerate(clips):
        if number not in done:
            try:
                text = await _transcript(ctx, transcriber, news, file)
            except CardloopError as error:
                faults.append(str(error))
            else:
                entries.append(await ctx.host.store.persist(_record, ctx, news, number, text))
    if not faults:
        return entries, ""
    why = " ".join(dict.fromkeys(faults))
    await ctx.send(ctx.say(UNHEARD, why=why))
    return entries, ctx.host.prompts.get("media-unheard.md", why=why)


async def _transcript(ctx: Context, transcriber: Transcriber | None, news: Input, file: Attachment) -> str:
    if transcriber is None:
        raise CardloopError(ctx.say(NOT_SET_UP))
    audio = await received.read(ctx, news, file, MAX_BYTES)
    try:
        async with asyncio.timeout(MAX_SECONDS):
            text = await transcriber.transcribe(audio, file.media_type, ctx.language)
    except TimeoutError:
        raise CardloopError(ctx.say(TOO_SLOW)) from None
    if not text.strip():
        raise CardloopError(ctx.say(SILENT))
    return redact(well_formed(text.strip()))


def _transcribed(tx: Tx, ctx: Context) -> set[int | None]:
    now = Event(EventType.INPUT, 0, "", events.next_key(tx), ctx.turn)
    so_far = tx.history(ctx.conversation.id).leading_to(now, limit=-1)
    return {event.details.voice_note for event in so_far if isinstance(event.details, InputDetails)}


def _record(tx: Tx, ctx: Context, news: Input, number: int, text: str) -> Entry:
    event = Event(
        EventType.INPUT,
        news.time,
        text,
        turn=ctx.turn,
        namespace=ctx.agent.memory.path,
        speaker=news.sender.name,
        sender=news.sender.address,
        details=InputDetails(voice_note=number),
    )
    event = events.append(tx, ctx.conversation.id, event)
    shown = replace(event, content=ctx.host.prompts.get("media-transcript.md", text=text))
    entry = render.input_entry(shown, ctx.zone, in_group=ctx.conversation.group is not None)
    projection.put(tx, ctx.conversation.id, entry)
    return entry
