"""Turns speech into text, with Whisper on this machine or an OpenAI-compatible endpoint."""

import asyncio
import logging
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from bot import CardloopError, Catalog, Config, ConfigError, Language, Words
from bot.features.media import whisper
from bot.features.media.config import MediaConfig
from bot.kit.extras import install_command
from bot.kit.secrets import redact_diagnostic
from bot.kit.text import clip

log = logging.getLogger(__name__)

DEFAULT_MODEL = "small"
REMOTE_SECONDS = 120
# Endpoints go by the file's name. Voice notes are Ogg unless they say otherwise.
_EXTENSIONS = {"mpeg": "mp3", "mp3": "mp3", "mp4": "m4a", "m4a": "m4a", "wav": "wav", "webm": "webm", "flac": "flac"}

NOT_AUDIO = Words("Its audio format cannot be read. Please type it.", "无法识别它的音频格式，请改用文字。")
TOO_LONG = Words("It is longer than {minutes} minutes. Send it in parts.", "它超过了 {minutes} 分钟，请分段发送。")
FAILED = Words(
    "Transcription failed ({cause}). Send it again or type it; if this lasts, the owner should check "
    "media.transcription.",
    "语音转写失败（{cause}）。请重发或改用文字；如果一直这样，请机器人的主人检查 media.transcription。",
)


class Transcriber(Protocol):
    async def transcribe(self, audio: bytes, media_type: str | None, language: Language) -> str:
        """Raises `CardloopError`, in `language`, if it cannot. The speech may be in any."""


def choose(config: Config) -> Transcriber | None:
    model, provider = MediaConfig.of(config).transcription.strip(), MediaConfig.of(config).provider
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
    def __init__(self, model: str) -> None:
        self._model, self._one_at_a_time = model, asyncio.Lock()

    async def transcribe(self, audio: bytes, media_type: str | None, language: Language) -> str:
        command, pipe = [sys.executable, "-P", whisper.__file__, self._model], asyncio.subprocess.PIPE
        async with self._one_at_a_time:
            process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
            try:
                text, errors = await process.communicate(audio)
            finally:
                if process.returncode is None:
                    process.kill()
                    await process.wait()
        match process.returncode:
            case 0:
                return text.decode()
            case whisper.NOT_AUDIO:
                raise CardloopError(NOT_AUDIO(language))
            case whisper.TOO_LONG:
                raise CardloopError(TOO_LONG(language, minutes=whisper.MAX_MINUTES))
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        log.warning("The speech model %s failed: %s", self._model, clip(redact_diagnostic(last_line), 300))
        raise CardloopError(FAILED(language, cause=f"exit {process.returncode}"))


class RemoteTranscriber:
    def __init__(self, model: str, provider: str, config: Config) -> None:
        catalog = Catalog(config)
        self._model, self._service = catalog.resolve(model, provider).model, catalog.service(provider)

    async def transcribe(self, audio: bytes, media_type: str | None, language: Language) -> str:
        import httpx

        from bot.kit.http import network_errors, open_transport

        service = self._service
        url = httpx.URL(service.url("/audio/transcriptions"))
        subtype = (media_type or "").partition(";")[0].partition("/")[2].removeprefix("x-")
        files = {"file": (f"voice.{_EXTENSIONS.get(subtype, 'ogg')}", audio)}
        failures: tuple[type[Exception], ...] = (*network_errors(), ValueError, LookupError, TypeError)
        try:
            transport = open_transport(url, service.route())
            async with httpx.AsyncClient(transport=transport, timeout=REMOTE_SECONDS) as client:
                response = await client.post(url, headers=service.bearer, data={"model": self._model}, files=files)
            if response.is_success:
                return str(response.json()["text"] or "")
            cause = f"HTTP {response.status_code}"
        except failures as error:
            cause = type(error).__name__
        log.warning("The provider %s gave no transcript (%s).", service.name, cause)
        raise CardloopError(FAILED(language, cause=cause))
