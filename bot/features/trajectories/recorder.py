"""Appends model calls to each session's file, on a thread, so that no turn waits for the disk."""

import asyncio
import hashlib
import json
import logging
import mmap
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote
from weakref import WeakKeyDictionary

from bot import (
    Catalog,
    Completion,
    Config,
    ConfigError,
    Context,
    Conversation,
    Diverted,
    Host,
    Json,
    Message,
    ModelCall,
    ModelError,
    Request,
)
from bot.features.trajectories import episodes
from bot.kit.secrets import redact, redact_diagnostic
from bot.kit.text import well_formed

log = logging.getLogger(__name__)

MAX_UNWRITTEN = 500
MAX_NAME_LENGTH = 200
_INDEX = re.compile(rb'"batch_index": (\d+)')


@dataclass(frozen=True, slots=True)
class _Record:
    address: str
    user_id: str
    time: datetime
    call: ModelCall


class Recorder:
    """Writes one file of JSON lines for each conversation, with a line for each model call."""

    def __init__(self, config: Config, folder: Path) -> None:
        self.problem: str | None = None
        self._config, self._folder = config, folder
        self._unwritten: list[_Record] = []
        self._waiting, self._writing = asyncio.Event(), asyncio.Lock()
        self._under_way: WeakKeyDictionary[asyncio.Task[object], int] = WeakKeyDictionary()

    def expect(self, conversation: Conversation) -> None:
        """Note that a call begins in this task. If its conversation is erased before it ends, it is not recorded."""
        if task := asyncio.current_task():
            self._under_way[task] = conversation.id

    async def add(self, ctx: Context, call: ModelCall) -> None:
        if (task := asyncio.current_task()) and self._under_way.pop(task, None) is None:
            return
        user_id = (ctx.inputs and ctx.inputs[0].metadata.get("user_id")) or ctx.sender.address
        self._unwritten.append(_Record(ctx.conversation.address, str(user_id), ctx.host.clock.now(), call))
        self._waiting.set()
        if len(self._unwritten) > MAX_UNWRITTEN:  # the disk has fallen behind, and memory must not fill
            await self.flush()

    async def keep_flushing(self) -> None:
        while True:
            await self._waiting.wait()
            await self.flush()

    async def flush(self) -> None:
        await asyncio.shield(self._flush())  # a thread cannot be cancelled, so the lock must outlast it

    async def erase(self, host: Host, conversation: Conversation) -> None:
        addresses = await host.store.read(lambda tx: tx.aliases(conversation.address))
        async with self._writing:
            self._unwritten = [record for record in self._unwritten if record.address not in addresses]
            for task in [task for task, where in self._under_way.items() if where == conversation.id]:
                del self._under_way[task]
            for address in addresses:
                with suppress(FileNotFoundError, NotADirectoryError):
                    self._file(address).unlink()

    async def _flush(self) -> None:
        async with self._writing:
            records, self._unwritten = self._unwritten, []
            self._waiting.clear()
            if records:
                await asyncio.to_thread(self._write, records)

    def _write(self, records: list[_Record]) -> None:
        problem = None
        for record in records:
            try:
                self._append(record)
            except OSError as error:
                problem = f"{error.strerror}. Check trajectory_dir, and the space on its disk."
        if problem and problem != self.problem:
            log.error("Cannot write trajectories in %s: %s", self._folder, problem)
        self.problem = problem

    def _append(self, record: _Record) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with open(self._file(record.address), "a+b", opener=partial(os.open, mode=0o600)) as file:
            line = {
                "timestamp": record.time.isoformat(timespec="milliseconds"),
                "session_id": episodes.session_id(record.address) or record.address,
                "user_id": record.user_id,
                "batch_index": _next_index(file),
                "llm_call": _llm_call(record.call),
                "metadata": {"duration_ms": record.call.milliseconds, "model_endpoint": self._endpoint(record.call)},
            }
            file.write(well_formed(redact(json.dumps(line, ensure_ascii=False))).encode() + b"\n")

    def _file(self, address: str) -> Path:
        """The conversation's file. Only an address keeps its colon, so no RL session can name another's."""
        name = quote(session, safe="@") if (session := episodes.session_id(address)) else quote(address, safe=":@")
        if len(name) > MAX_NAME_LENGTH:
            name = f"{name[:MAX_NAME_LENGTH]}-{hashlib.blake2s(name.encode(), digest_size=16).hexdigest()}"
        return self._folder / f"{name}.jsonl"

    def _endpoint(self, call: ModelCall) -> str:
        where = call.model.provider
        if isinstance(call.request, Diverted) and isinstance(call.request.service, episodes.Trainer):
            where = call.request.service.url
        elif not call.model.is_embedded:
            with suppress(ConfigError):  # its key is missing, which is why the call failed
                where = self._catalog.service(where).endpoint
        return redact_diagnostic(where.partition("?")[0])

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog(self._config)


def _next_index(file: BinaryIO) -> int:
    """The index after the last line's. Any half of a line that a crash has left is dropped first."""
    if not file.seek(0, os.SEEK_END):
        return 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = content.rfind(b"\n", 0) + 1
        last = content[content.rfind(b"\n", 0, max(end - 1, 0)) + 1 : end]
    file.truncate(end)
    return int(found[1]) + 1 if (found := _INDEX.search(last)) else 0


def _llm_call(call: ModelCall) -> Json:
    """The call as a trajectory holds it, with messages in OpenAI's form."""
    response = _answer(call.completion) if call.completion else {"choices": [], "usage": None, "finish_reason": None}
    return {"request": _request(call.request, call.model.model), "response": response | {"error": _error(call.error)}}


def _request(request: Request, model: str) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    functions = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in request.tools]
    return {
        "messages": [*system, *map(_message, request.messages)],
        "model": model,
        "tools": [{"type": "function", "function": function} for function in functions],
        "generation_config": {
            "temperature": request.temperature,
            "max_tokens": request.max_output_tokens,
            "reasoning_effort": request.effort,
        },
    }


def _answer(completion: Completion) -> Json:
    finish = "tool_calls" if completion.calls and completion.finish == "stop" else completion.finish
    message = _message(Message("assistant", completion.text, completion.calls, completion.reasoning))
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": asdict(completion.usage) if completion.usage else None,
        "finish_reason": finish,
    }


def _error(error: ModelError | None) -> str | None:
    return f"{error.reason}: {error.message}" if error else None


def _message(message: Message) -> Json:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    optional = {
        "tool_calls": calls,
        "tool_call_id": message.call_id,
        "reasoning_content": message.reasoning and message.reasoning.text,
    }
    return {"role": message.role, "content": message.text, **{name: value for name, value in optional.items() if value}}
