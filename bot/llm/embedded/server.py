"""Finds or fetches a model's GGUF file, and runs it in a child process."""

import asyncio
import json
import secrets
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from platformdirs import user_cache_path

from bot.core.errors import ConfigError
from bot.core.model import EMBEDDED, Completion, Json, Request
from bot.kit.extras import install_command
from bot.kit.secrets import protect, redact_diagnostic
from bot.kit.stream import Emit
from bot.kit.text import clip
from bot.llm.catalog import Service
from bot.llm.chat_completions import ChatCompletionsProvider
from bot.llm.presets import PRESETS

DEFAULT_MODEL = "SmolLM2-360M-Instruct"
SOURCE = "HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951"


def _program(name: str) -> list[str]:
    """The command for one of this folder's programs. With -P, no file beside it can pose as a library."""
    return [sys.executable, "-P", str(Path(__file__).with_name(name))]


def is_default(model: str) -> bool:
    return model.lower() == DEFAULT_MODEL.lower()


async def model_file(model: str, folder: Path = Path()) -> Path:
    """The model's GGUF file, which is downloaded if it is the default. A relative path starts at `folder`."""
    _require_extra()
    if not is_default(model):
        return _own_file(model, folder)
    if not (file := _default_file()).exists():
        await _install(file)
    return file


def needs_download(model: str) -> bool:
    _require_extra()
    return is_default(model) and not _default_file().exists()


def _default_file() -> Path:
    return user_cache_path("cardloop") / "models" / f"{DEFAULT_MODEL}-Q8_0.gguf"


def _require_extra() -> None:
    if not all(find_spec(module) for module in ("xllamacpp", "gguf", "huggingface_hub")):
        raise ConfigError(
            "The embedded model needs the `local` extra, which is not installed. Set an API key such as "
            f"DEEPSEEK_API_KEY to use a hosted model, or run: {install_command('local')}"
        )


def _own_file(model: str, folder: Path) -> Path:
    file = (folder / Path(model).expanduser()).absolute()
    remedy = f"With `provider: embedded`, set `model` to the path of a GGUF file, or to {DEFAULT_MODEL}."
    try:
        with file.open("rb") as stream:
            magic = stream.read(4)
    except OSError as error:
        raise ConfigError(f"Cannot read the model {file}: {error.strerror}. {remedy}") from None
    if magic != b"GGUF":
        raise ConfigError(f"{file} is not a GGUF file. {remedy}")
    return file


async def _install(file: Path) -> None:
    process = await asyncio.create_subprocess_exec(*_program("convert.py"), SOURCE, file, stdin=DEVNULL, stdout=PIPE)
    try:
        output, _ = await process.communicate()
    finally:
        await _end(process)
    if process.returncode:
        cause = " ".join(output.decode(errors="replace").split()) or f"exit status {process.returncode}"
        raise ConfigError(
            f"Could not fetch the embedded model ({clip(redact_diagnostic(cause), 300)}). It needs a connection to "
            f"huggingface.co, or to a mirror named in HF_ENDPOINT, and 1.2 GB free in {file.parent}. "
            "Check those and try again, or set an API key such as DEEPSEEK_API_KEY to use a hosted model."
        )


@dataclass(frozen=True, slots=True)
class Server:
    """The child process that runs a model."""

    model: str
    process: Process
    url: str
    key: str

    @classmethod
    async def start(cls, model: str, file: Path, context: int) -> Self:
        key = secrets.token_hex(24)
        protect(key)
        with TemporaryFile() as log:
            # A session of its own keeps the terminal's Ctrl-C away from it.
            process = await asyncio.create_subprocess_exec(
                *_program("serve.py"), stdin=PIPE, stdout=PIPE, stderr=log, start_new_session=True
            )
            assert process.stdin and process.stdout
            process.stdin.write(json.dumps({"file": str(file), "key": key, "context": context}).encode() + b"\n")
            try:
                address = (await process.stdout.readline()).decode().strip()
            except asyncio.CancelledError:
                await _end(process)
                raise
            if address:
                return cls(model, process, f"{address}/v1", key)
            status = await process.wait()
            log.seek(0)
            lines = log.read().decode(errors="replace").splitlines()
        cause = next((line for line in lines if "error" in line.lower()), f"exit status {status}").strip()
        raise ConfigError(
            f"Could not load the model {file} ({cause}). "
            "If the file is damaged, delete it and fetch it again; if memory is short, choose a smaller model."
        )

    @property
    def alive(self) -> bool:
        return self.process.returncode is None

    async def complete(self, request: Request, emit: Emit, extra: Json) -> Completion:
        # A connection each time, since llama.cpp drops it after a stream anyway.
        client = ChatCompletionsProvider(Service(EMBEDDED, self.url, self.key, preset=PRESETS["llama.cpp"]))
        try:
            return await client.complete(self.model, request, emit, extra)
        finally:
            await client.close()

    async def stop(self) -> None:
        await _end(self.process)


async def _end(process: Process) -> None:
    if process.returncode is None:
        process.kill()
    await process.wait()
