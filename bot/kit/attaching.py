"""How `cardloop chat` talks to a bot that is already running: where its socket is, and what each side sends."""

import asyncio
import base64
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter

from bot.core.chat import File
from bot.core.errors import CardloopError
from bot.core.words import Language, Words
from bot.kit.stream import Posted, State, StreamEvent
from bot.kit.text import well_formed

ADDRESS = "terminal:main"
SOCKET_FILE = "chat.sock"
VERSION = 1
OTHER_VERSION = "The running bot is of another version of Cardloop than this command. Restart the bot."
MAX_SOCKET_PATH = 100  # bytes. Linux allows 107, and macOS 103

Action = Literal["send", "cancel", "withdraw", "approve", "reject", "language", "is_alone"]


class AlreadyRunning(CardloopError):
    """Another process runs the bot on this data folder."""


@dataclass(frozen=True, slots=True)
class Hello:
    """The terminal's first frame."""

    name: str
    version: int = VERSION
    type: Literal["hello"] = "hello"


@dataclass(frozen=True, slots=True)
class Welcome:
    """The bot's answer to `Hello`."""

    model: str
    commands: dict[str, Words]
    language: Language
    state: State
    type: Literal["welcome"] = "welcome"


@dataclass(frozen=True, slots=True)
class Call:
    """Asks for a method of `Chat`, or whether no other terminal is open. Each call gets one `Outcome`, in order."""

    action: Action
    argument: str = ""
    type: Literal["call"] = "call"


@dataclass(frozen=True, slots=True)
class Outcome:
    value: str = ""
    error: str | None = None
    type: Literal["outcome"] = "outcome"


@dataclass(frozen=True, slots=True)
class Changed:
    state: State
    type: Literal["changed"] = "changed"


@dataclass(frozen=True, slots=True)
class Happened:
    """One event of the conversation."""

    event: Annotated[StreamEvent, Field(discriminator="type")]
    file: tuple[str, str] | None = None
    """The name and the Base64 content of a posted file, since JSON cannot hold bytes."""
    type: Literal["happened"] = "happened"

    @classmethod
    def of(cls, event: StreamEvent) -> Self:
        if not (isinstance(event, Posted) and (file := event.message.file)):
            return cls(event)
        return cls(
            Posted(event.message.model_copy(update={"file": None})), (file.name, base64.b64encode(file.data).decode())
        )

    def whole(self) -> StreamEvent:
        if not (isinstance(self.event, Posted) and self.file):
            return self.event
        file = File(name=self.file[0], data=base64.b64decode(self.file[1]))
        return Posted(self.event.message.model_copy(update={"file": file}))


@dataclass(frozen=True, slots=True)
class Taken:
    """The terminal has taken one more event. A message that it never takes waits for the next terminal."""

    type: Literal["taken"] = "taken"


Frame = Hello | Welcome | Call | Outcome | Changed | Happened | Taken


def write_frame(writer: asyncio.StreamWriter, frame: Frame) -> None:
    """Queue a frame: its length in four bytes, then its JSON. On a connection that has closed, do nothing."""
    if not writer.is_closing():
        body = well_formed(json.dumps(_frames().dump_python(frame), ensure_ascii=False)).encode()
        writer.write(len(body).to_bytes(4) + body)


async def read_frame(reader: asyncio.StreamReader, max_bytes: int | None = None) -> Frame | None:
    """The next frame, or None once the other side has gone. Raises `ValueError` for anything else."""
    try:
        length = int.from_bytes(await reader.readexactly(4))
        if max_bytes is not None and length > max_bytes:
            raise ValueError(f"a frame may have {max_bytes} bytes")
        return _frames().validate_json(await reader.readexactly(length))
    except (asyncio.IncompleteReadError, OSError):
        return None


@cache
def _frames() -> TypeAdapter[Frame]:
    return TypeAdapter(Annotated[Frame, Field(discriminator="type")])


@contextmanager
def socket_address(data_dir: Path) -> Iterator[str]:
    """A path to the data folder's socket that is short enough to bind or connect to, while the block lasts."""
    if len(os.fsencode(direct := data_dir / SOCKET_FILE)) <= MAX_SOCKET_PATH:
        yield str(direct)
        return
    with TemporaryDirectory(dir="/tmp") as private:  # TMPDIR may be too long as well
        (link := Path(private, "data")).symlink_to(data_dir.absolute())
        yield str(link / SOCKET_FILE)
