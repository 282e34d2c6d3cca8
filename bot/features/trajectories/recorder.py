"""Appends model calls to each session's file, on a thread, so that no turn waits for the disk."""

import asyncio
import hashlib
import json
import logging
import mmap
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote
from weakref import WeakKeyDictionary

from bot import Catalog, Config, ConfigError, Context, Conversation, Diverted, Host, ModelCall
from bot.core.model import EMBEDDED
from bot.features.trajectories import episodes, lines
from bot.features.trajectories.config import TrajectoriesConfig
from bot.kit.secrets import redact, redact_diagnostic
from bot.kit.text import well_formed

log = logging.getLogger(__name__)

MAX_UNWRITTEN = 500
LONGEST_NAME = 200
_INDEX = re.compile(rb'"batch_index": (\d+)')


@dataclass(frozen=True, slots=True)
class _Record:
    address: str
    user_id: str
    time: datetime
    call: ModelCall


class Recorder:
    def __init__(self, config: Config) -> None:
        self.problem: str | None = None
        self._config, self._folder = (
            config,
            TrajectoriesConfig.of(config).trajectory_dir or config.data_dir / "trajectories",
        )
        self._unwritten: list[_Record] = []
        self._waiting, self._writing = asyncio.Event(), asyncio.Lock()
        self._under_way: WeakKeyDictionary[asyncio.Task[object], int] = WeakKeyDictionary()

    def expect(self, conversation: Conversation) -> None:
        """A call begins in this task. If its conversation is erased before it ends, it is not recorded."""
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
                "llm_call": lines.llm_call(record.call),
                "metadata": {"duration_ms": record.call.milliseconds, "model_endpoint": self._endpoint(record.call)},
            }
            file.write(well_formed(redact(json.dumps(line, ensure_ascii=False))).encode() + b"\n")

    def _file(self, address: str) -> Path:
        """Only an address keeps its colon, so no RL session can name another conversation's file."""
        name = quote(session, safe="@") if (session := episodes.session_id(address)) else quote(address, safe=":@")
        if len(name) > LONGEST_NAME:
            name = f"{name[:LONGEST_NAME]}-{hashlib.blake2s(name.encode(), digest_size=16).hexdigest()}"
        return self._folder / f"{name}.jsonl"

    def _endpoint(self, call: ModelCall) -> str:
        where = call.model.provider
        if isinstance(call.request, Diverted) and isinstance(call.request.service, episodes.Trainer):
            where = call.request.service.url
        elif where != EMBEDDED:
            with suppress(ConfigError):  # its key is missing, which is why the call failed
                where = self._catalog.service(where).endpoint
        return redact_diagnostic(where.partition("?")[0])

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog(self._config)


def _next_index(file: BinaryIO) -> int:
    """Read from the last line, after dropping any half of one that a crash has left."""
    if not file.seek(0, os.SEEK_END):
        return 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = content.rfind(b"\n", 0) + 1
        last = content[content.rfind(b"\n", 0, max(end - 1, 0)) + 1 : end]
    file.truncate(end)
    return int(found[1]) + 1 if (found := _INDEX.search(last)) else 0
