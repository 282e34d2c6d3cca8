"""The child process that runs a model."""

import asyncio
import json
import secrets
from asyncio.subprocess import PIPE, Process
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from bot.core.errors import ConfigError
from bot.core.model import EMBEDDED, Completion, Json, Request
from bot.kit.secrets import protect
from bot.kit.stream import Emit
from bot.llm.embedded.weights import program
from bot.llm.openai import OpenAIProvider
from bot.llm.presets import PRESETS
from bot.llm.service import Service


@dataclass(frozen=True, slots=True)
class Server:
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
                *program("serve.py"), stdin=PIPE, stdout=PIPE, stderr=log, start_new_session=True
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
        client = OpenAIProvider(Service(EMBEDDED, self.url, self.key, preset=PRESETS["llama.cpp"]))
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
