"""The bot's private tmux server. It starts with the first job and exits with the last."""

import asyncio
import os
import shutil
from pathlib import Path
from subprocess import PIPE, STDOUT

from bot import ToolError

SOCKET = "tmux.sock"  # relative to the folder, because a socket's path may have only about 100 bytes
MISSING = "Commands cannot run, because tmux is not installed. An owner can install it: apt install tmux."


class Tmux:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @staticmethod
    def installed() -> bool:
        return shutil.which("tmux") is not None

    async def open(self, session: str, argv: list[str]) -> None:
        """`argv` must be safe to start twice."""
        arguments = ("new-session", "-d", "-s", session, "-x", "120", "-y", "40", "--", *argv)
        for _ in range(3):
            try:
                await self._run(self._command(*arguments))
                return
            except ToolError:
                await asyncio.sleep(0.01)  # it met a server that was just exiting
        await self._run(self._command(*arguments))

    async def type(self, session: str, text: str) -> None:
        """Through a buffer, so that no part of the text is read as a key's name or a tmux command."""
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
        client = await asyncio.create_subprocess_exec(
            *command, cwd=self._folder, env={"PATH": os.defpath}, stdin=PIPE, stdout=PIPE, stderr=STDOUT
        )
        output, _ = await client.communicate(stdin)
        if client.returncode:
            raise ToolError(f"tmux failed: {output.decode(errors='replace').strip()}")
        return output
