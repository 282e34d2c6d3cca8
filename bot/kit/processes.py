"""Runs one program on the host, without a shell, within limits of time and output."""

import asyncio
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from bot.kit.secrets import protect, require_secret
from bot.kit.settings import (
    Duration,
    LowestRole,
    OneOrMany,
    Section,
    Variable,
)


class ProgramConfig(Section):
    """A program of the owner's that the bot runs on the host."""

    env: dict[Variable, str] = {}
    pass_env: Annotated[tuple[Variable, ...], OneOrMany] = ()
    timeout: Duration | None = None
    role: LowestRole = "member"


MAX_OUTPUT = 1_000_000
WIND_UP_SECONDS = 5
_INHERITED = ("HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR")
_REAPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("process_reaper.py")))


def environment(settings: ProgramConfig) -> dict[str, str]:
    """Nothing of the bot's secrets, unless the owner passes it by name."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # A relative entry would find programs in the workspace, where the model can write.
    path = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder).is_absolute())
    for name, value in settings.env.items():
        if name.endswith(("KEY", "TOKEN", "SECRET", "PASSWORD")):
            protect(value)
    passed = {name: require_secret(name, "the value that pass_env is to pass on") for name in settings.pass_env}
    return inherited | {"PATH": path} | passed | settings.env


class Output:
    """What a program has printed so far. With `keep_tail` the oldest is dropped at the limit; without, it is ended."""

    def __init__(self, *, keep_tail: bool = False) -> None:
        self.stdout, self.stderr, self._keep_tail = bytearray(), bytearray(), keep_tail

    def __str__(self) -> str:
        return "\n".join(part.decode(errors="replace").rstrip() for part in (self.stdout, self.stderr) if part)

    async def collect(self, stream: asyncio.StreamReader, into: bytearray) -> None:
        while chunk := await stream.read(1 << 16):
            into += chunk
            if self._keep_tail:
                del into[:-MAX_OUTPUT]
            elif len(self.stdout) + len(self.stderr) > MAX_OUTPUT:
                del self.stdout[2000:], self.stderr[2000:]
                raise OverflowError


async def run(
    command: Sequence[str], stdin: bytes, cwd: Path, env: Mapping[str, str], seconds: float | None, output: Output
) -> str | None:
    """How it failed, if it did. However this ends, cancelled or not, the program and its children have ended."""
    theirs, ours = os.pipe()
    with os.fdopen(ours, "wb") as lifeline:
        with os.fdopen(theirs, "rb"):
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(
                *(*_REAPER, str(theirs), *command),
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=cwd,
                env=env,
                pass_fds=[theirs],
                start_new_session=True,
            )
        assert process.stdin and process.stdout and process.stderr
        try:
            process.stdin.write(stdin)
            process.stdin.close()
            async with asyncio.timeout(seconds):
                async with asyncio.TaskGroup() as group:
                    group.create_task(output.collect(process.stdout, output.stdout))
                    group.create_task(output.collect(process.stderr, output.stderr))
                code = await process.wait()
            failure = f"failed with exit code {code}" if code else None
        except* TimeoutError:
            failure = f"was stopped at its time limit of {seconds:g} s"
        except* OverflowError:
            failure = f"was stopped for printing more than {MAX_OUTPUT:,} bytes"
        finally:
            lifeline.close()
            with suppress(TimeoutError):
                ending = asyncio.gather(process.stdout.read(), process.stderr.read(), process.wait())
                await asyncio.wait_for(ending, WIND_UP_SECONDS)
    return failure
