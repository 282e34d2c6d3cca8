"""Turns voice notes into text, with Whisper on this machine or at a provider.

A transcript is an input event of its turn: the sender's own words, kept and erased like typed ones.
"""

import asyncio
import logging
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from bot import (
    Attachment,
    CardloopError,
    Catalog,
    Config,
    ConfigError,
    Context,
    Entry,
    Event,
    EventType,
    Input,
    InputDetails,
    Language,
    Tx,
    Words,
)
from bot.features.media import received, whisper
from bot.features.media.config import MediaConfig
from bot.kit import processes
from bot.kit.extras import install_command
from bot.kit.http import network_errors, open_client
from bot.kit.secrets import redact, redact_diagnostic
from bot.kit.text import clip, well_formed

log = logging.getLogger(__name__)

MAX_BYTES = 20 * received.MB
MAX_SECONDS = 900
REMOTE_SECONDS = 120
DEFAULT_MODEL = "small"
# Endpoints go by the file's name. Voice notes are Ogg unless they say otherwise.
_EXTENSIONS = {"mpeg": "mp3", "mp3": "mp3", "mp4": "m4a", "m4a": "m4a", "wav": "wav", "webm": "webm", "flac": "flac"}

UNHEARD = Words("⚠️ I could not listen to your voice note. {why}", "⚠️ 我没能听取你的语音。{why}")
NOT_SET_UP = Words(
    "Transcription is not set up here, so please type it. The owner can set media.transcription, or add the "
    "`voice` extra with the command that `cardloop doctor` gives.",
    "这里没有开启语音转写，请改用文字。机器人的主人可以设置 media.transcription，"
    "或按 `cardloop doctor` 给出的命令安装 `voice` 扩展。",
)
SILENT = Words("I found no speech in it. Please record it again.", "其中没有听到人声，请重新录制。")
TOO_SLOW = Words("Transcribing it took too long. Send a shorter one.", "转写耗时过长，请发送短一些的语音。")
NOT_AUDIO = Words("Its audio format cannot be read. Please type it.", "无法识别它的音频格式，请改用文字。")
TOO_LONG = Words("It is longer than {minutes} minutes. Send it in parts.", "它超过了 {minutes} 分钟，请分段发送。")
FAILED = Words(
    "Transcription failed ({cause}). Send it again or type it; if this lasts, the owner should check "
    "media.transcription.",
    "语音转写失败（{cause}）。请重发或改用文字；如果一直这样，请机器人的主人检查 media.transcription。",
)


class Transcriber(Protocol):
    async def transcribe(self, audio: bytes, media_type: str | None, language: Language) -> str:
        """Return the words of the speech, in any language. Raises `CardloopError`, in `language`, if it cannot."""


def choose_transcriber(config: Config) -> Transcriber | None:
    """The transcriber that the configuration asks for. None if transcription is off, or not installed."""
    settings = MediaConfig.of(config)
    model, provider = settings.transcription.strip(), settings.provider
    if model.lower() == "off":
        return None
    if model.lower() == "auto":
        if provider:
            raise ConfigError(f"media.provider needs a model. Set media.transcription to one that {provider} serves.")
        return LocalTranscriber(DEFAULT_MODEL) if find_spec("faster_whisper") else None
    if provider:
        return RemoteTranscriber(model, provider, config)
    if not find_spec("faster_whisper"):
        remedy = f"Set it to off, or run: {install_command('voice')}"
        raise ConfigError(f"media.transcription needs the `voice` extra or media.provider. {remedy}")
    folder = config.folder / Path(model).expanduser()
    return LocalTranscriber(str(folder) if folder.is_dir() else model)


class LocalTranscriber:
    """Runs Whisper on this machine, for one clip at a time."""

    def __init__(self, model: str) -> None:
        self._model, self._lock = model, asyncio.Lock()

    async def transcribe(self, audio: bytes, media_type: str | None, language: Language) -> str:
        command, output = [sys.executable, "-P", whisper.__file__, self._model], processes.Output(keep_tail=True)
        async with self._lock:
            done = await processes.run(command, seconds=None, stdin=audio, output=output)
        match done.code:
            case 0:
                return done.stdout.decode()
            case whisper.NOT_AUDIO:
                raise CardloopError(NOT_AUDIO(language))
            case whisper.TOO_LONG:
                raise CardloopError(TOO_LONG(language, minutes=whisper.MAX_MINUTES))
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        log.warning("The speech model %s failed: %s", self._model, clip(redact_diagnostic(last_line), 300))
        raise CardloopError(FAILED(language, cause=f"exit {done.code}"))


class RemoteTranscriber:
    """Asks a provider's OpenAI-compatible endpoint."""

    def __init__(self, model: str, provider: str, config: Config) -> None:
        catalog = Catalog(config)
        self._model, self._service = catalog.resolve(model, provider).model, catalog.service(provider)

    async def transcribe(self, audio: bytes, media_type: str | None, language: Language) -> str:
        service = self._service
        url = service.url("/audio/transcriptions")
        subtype = (media_type or "").partition(";")[0].partition("/")[2].removeprefix("x-")
        files = {"file": (f"voice.{_EXTENSIONS.get(subtype, 'ogg')}", audio)}
        failures: tuple[type[Exception], ...] = (*network_errors(), ValueError, LookupError, TypeError)
        try:
            async with open_client(url, service.route(), REMOTE_SECONDS) as client:
                response = await client.post(url, headers=service.bearer, data={"model": self._model}, files=files)
            if response.is_success:
                return str(response.json()["text"] or "")
            cause = f"HTTP {response.status_code}"
        except failures as error:
            cause = type(error).__name__
        log.warning("The provider %s gave no transcript (%s).", service.name, cause)
        raise CardloopError(FAILED(language, cause=cause))


async def transcribe_all(ctx: Context, transcriber: Transcriber | None) -> tuple[list[Entry], str]:
    """Store the transcripts that are still missing. Returns their entries, and a note on any that failed."""
    clips = [(item, file) for item in ctx.inputs for file in item.attachments if file.kind == "voice"]
    done = await ctx.host.store.read(_transcribed, ctx) if clips else set()
    entries, faults = [], []
    for number, (item, file) in enumerate(clips):
        if number not in done:
            try:
                text = await _transcript(ctx, transcriber, item, file)
            except CardloopError as error:
                faults.append(str(error))
            else:
                entries.append(await ctx.host.store.persist(_record, ctx, item, number, text))
    if not faults:
        return entries, ""
    why = " ".join(dict.fromkeys(faults))
    await ctx.send(ctx.say(UNHEARD, why=why))
    return entries, ctx.host.prompts.get("media-unheard.md", why=why)


async def _transcript(ctx: Context, transcriber: Transcriber | None, item: Input, file: Attachment) -> str:
    if transcriber is None:
        raise CardloopError(ctx.say(NOT_SET_UP))
    audio = await received.read(ctx, item, file, MAX_BYTES)
    try:
        async with asyncio.timeout(MAX_SECONDS):
            text = await transcriber.transcribe(audio, file.media_type, ctx.language)
    except TimeoutError:
        raise CardloopError(ctx.say(TOO_SLOW)) from None
    if not text.strip():
        raise CardloopError(ctx.say(SILENT))
    return redact(well_formed(text.strip()))


def _transcribed(tx: Tx, ctx: Context) -> set[int | None]:
    """The numbers of the voice notes whose transcripts this turn has stored, as it may have before a crash."""
    events = tx.history(ctx.conversation.id).of_turn(ctx.turn) if ctx.turn else []
    return {event.details.voice_note for event in events if isinstance(event.details, InputDetails)}


def _record(tx: Tx, ctx: Context, item: Input, number: int, text: str) -> Entry:
    event = Event(
        EventType.INPUT,
        item.time,
        text,
        turn=ctx.turn,
        namespace=ctx.agent.memory.path,
        speaker=item.sender.name,
        sender=item.sender.address,
        details=InputDetails(voice_note=number),
    )
    return tx.history(ctx.conversation.id).add(event, shown_as=ctx.host.prompts.get("media-transcript.md", text=text))
