"""The bot's side of a job's folder, which the supervisor writes and the sandbox cannot see."""

import asyncio
import marshal
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bot import ToolError
from bot.features.tasks.tmux import Tmux
from bot.features.workspace import disk_use

# Imported rather than run as a script, so that its compiled form is cached.
_BOOT = "import sys; sys.path += sys.argv[1:3]; import supervisor; supervisor.main(sys.argv[3])"
SUPERVISOR = (sys.executable, "-I", "-S", "-c", _BOOT, str(Path(__file__).parent), str(Path(disk_use.__file__).parent))
START_SECONDS = 30
END_SECONDS = 6


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.network_mark = folder / "online"
        """It exists once the job has connected to anything, so that its output may hold outside content."""

    def create(self) -> None:
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        self.folder.mkdir(mode=0o700)

    async def launch(self, tmux: Tmux, spec: dict[str, Any]) -> None:
        """Returns once the supervisor runs, so that from then on a pipe with no writer means that it has ended."""
        (self.folder / "spec").write_bytes(marshal.dumps(spec))
        os.mkfifo(self.folder / "alive", 0o600)
        pipe, greeted, loop = self._open_pipe(), asyncio.Event(), asyncio.get_running_loop()

        def on_greeting() -> None:
            loop.remove_reader(pipe)
            greeted.set()

        loop.add_reader(pipe, on_greeting)
        try:
            async with asyncio.timeout(START_SECONDS):
                await tmux.open(self.folder.name, [*SUPERVISOR, str(self.folder)])
                await greeted.wait()
        except TimeoutError:
            raise ToolError(f"tmux did not start the job within {START_SECONDS} s. Try again.") from None
        finally:
            loop.remove_reader(pipe)
            os.close(pipe)

    @contextmanager
    def ending(self) -> Iterator[asyncio.Future[None]]:
        """A future that is done when the supervisor has gone. Nothing polls: the kernel closes its pipe."""
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[None] = loop.create_future()
        try:
            pipe = self._open_pipe()
        except FileNotFoundError:
            ended.set_result(None)
            yield ended
            return

        def check() -> None:
            with suppress(BlockingIOError):
                while os.read(pipe, 64):
                    pass
                loop.remove_reader(pipe)
                ended.set_result(None)

        loop.add_reader(pipe, check)
        try:
            check()
            yield ended
        finally:
            loop.remove_reader(pipe)
            os.close(pipe)

    async def end(self) -> None:
        """Have the supervisor end every process of the job."""
        with self.ending() as ended:
            if not ended.done():  # so the process id is still the supervisor's
                with suppress(ProcessLookupError):
                    os.kill(int((self.folder / "pid").read_text()), signal.SIGTERM)
                await asyncio.wait([ended], timeout=END_SECONDS)

    def status(self) -> str | None:
        """The exit code, or the name of the limit that ended the job."""
        return (self._read("status") or b"").decode() or None

    def exited_past_quota(self) -> bool:
        return self._read("past_quota") is not None

    def last_screen(self) -> bytes:
        return self._read("screen") or b""

    def size(self) -> int:
        """How many bytes it has printed, kept or not."""
        if not (offsets := self._offsets()):
            return 0
        try:
            return offsets[-1] + (self.folder / f"output.{offsets[-1]}").stat().st_size
        except FileNotFoundError:
            return offsets[-1]

    def output(self, start: int, end: int) -> bytes:
        """That part of what it printed, with a remark where some was dropped."""
        parts, position = [], start
        for offset in self._offsets():
            skipped = max(position - offset, 0)
            if offset < end and (data := self._read(f"output.{offset}", skipped, max(end - offset - skipped, 0))):
                if offset > position:
                    parts.append(f"\n[… {offset - position:,} bytes were dropped: see tasks.max_output_mb]\n".encode())
                parts.append(data)
                position = offset + skipped + len(data)
        return b"".join(parts)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _offsets(self) -> list[int]:
        try:
            return sorted(int(file.suffix[1:]) for file in self.folder.iterdir() if file.stem == "output")
        except FileNotFoundError:
            return []

    def _read(self, name: str, start: int = 0, length: int = -1) -> bytes | None:
        try:
            with (self.folder / name).open("rb") as file:
                file.seek(start)
                return file.read(length)
        except FileNotFoundError:
            return None

    def _open_pipe(self) -> int:
        return os.open(self.folder / "alive", os.O_RDONLY | os.O_NONBLOCK)
