"""The bot's side of a running job: its tmux session, and the folder in which its supervisor reports."""

import asyncio
import inspect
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
from bot.features.workspace import Footprint, bytes_used
from bot.kit import processes

# Imported rather than run as a script, so that its compiled form is cached.
_BOOT = "import sys; sys.path += sys.argv[1:3]; import supervisor; supervisor.main(sys.argv[3])"
_MODULE_FOLDERS = [str(Path(file).parent) for file in (__file__, inspect.getfile(bytes_used))]
SUPERVISOR = (sys.executable, "-I", "-S", "-c", _BOOT, *_MODULE_FOLDERS)
START_SECONDS = 30
END_SECONDS = 6
SOCKET = "tmux.sock"  # relative to the folder, because a socket's path may have only about 100 bytes
MISSING = "Commands cannot run, because tmux is not installed. An owner can install it: apt install tmux."


class Tmux:
    """The bot's private tmux server. It starts with the first job and exits with the last."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @staticmethod
    def installed() -> bool:
        return shutil.which("tmux") is not None

    async def open(self, session: str, argv: list[str]) -> None:
        """Start a session that runs `argv`, which must be safe to start twice."""
        arguments = ("new-session", "-d", "-s", session, "-x", "120", "-y", "40", "--", *argv)
        for _ in range(3):
            try:
                await self._run(self._command(*arguments))
                return
            except ToolError:
                await asyncio.sleep(0.01)  # it met a server that was just exiting
        await self._run(self._command(*arguments))

    async def type(self, session: str, text: str) -> None:
        """Type into a session. It goes through a buffer, so that no part is read as a key's name or a command."""
        paste = ("paste-buffer", "-d", "-r", "-b", session, "-t", f"={session}:")
        await self._run(self._command("load-buffer", "-b", session, "-", ";", *paste), text.encode())

    async def screen(self, session: str) -> bytes:
        return await self._run(self.capture_command(session))

    def capture_command(self, session: str) -> list[str]:
        return self._command("capture-pane", "-p", "-t", f"={session}:")

    def _command(self, *arguments: str) -> list[str]:
        if not (program := shutil.which("tmux")):
            raise ToolError(MISSING)
        return [program, "-u", "-f", os.devnull, "-S", SOCKET, *arguments]

    async def _run(self, command: list[str], stdin: bytes = b"") -> bytes:
        # The server keeps the environment of the client that starts it, so no client is given the bot's.
        done = await processes.run(command, seconds=None, stdin=stdin, cwd=self._folder, env={"PATH": os.defpath})
        if done.failure:
            raise ToolError(f"tmux failed: {(done.stdout + done.stderr).decode(errors='replace').strip()}")
        return done.stdout


class Job:
    """One job's folder, which the supervisor writes and the sandbox cannot see."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.footprint = Footprint(folder / "footprint")
        self.network_mark = folder / "online"
        """It exists once the job has connected to anything, so that its output may hold outside content."""

    def create(self) -> None:
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        self.folder.mkdir(mode=0o700)

    async def launch(self, tmux: Tmux, spec: dict[str, Any]) -> None:
        """Start the supervisor and wait until it runs. From then on, a pipe with no writer means that it has ended."""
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
