"""Runs a child process without a shell, within limits of time and output, and sees that it ends."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, cast

from bot.kit.secrets import protect, require_secret
from bot.kit.settings import Duration, LowestRole, OneOrMany, Section, Variable

P = ParamSpec("P")
T = TypeVar("T")

MAX_OUTPUT = 1_000_000
KEPT_AFTER_OVERFLOW = 2000
WIND_UP_SECONDS = 5
_INHERITED = ("HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR")
_REAPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("process_reaper.py")))


class ProgramConfig(Section):
    """A program of the owner's that the bot runs on the host."""

    env: dict[Variable, str] = {}
    pass_env: Annotated[tuple[Variable, ...], OneOrMany] = ()
    timeout: Duration | None = None
    role: LowestRole = "member"


def environment(settings: ProgramConfig) -> dict[str, str]:
    """The program's environment variables. They hold none of the bot's secrets, unless the owner passes one by name."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # A relative entry would find programs in the workspace, where the model can write.
    path = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder).is_absolute())
    for name, value in settings.env.items():
        if name.endswith(("KEY", "TOKEN", "SECRET", "PASSWORD")):
            protect(value)
    passed = {name: require_secret(name, "the value that pass_env is to pass on") for name in settings.pass_env}
    return inherited | {"PATH": path} | passed | settings.env


class Output:
    """What a program has printed so far. Past `limit` bytes it is stopped or, with `keep_tail`, the oldest go."""

    def __init__(self, limit: int = MAX_OUTPUT, *, keep_tail: bool = False) -> None:
        self.limit, self._keep_tail = limit, keep_tail
        self.stdout, self.stderr = bytearray(), bytearray()
        self.overflowed = False

    def __str__(self) -> str:
        return "\n".join(part.decode(errors="replace").rstrip() for part in (self.stdout, self.stderr) if part)

    def add(self, descriptor: int, data: bytes) -> None:
        if self.overflowed:
            return
        stream = self.stdout if descriptor == 1 else self.stderr
        stream += data
        if self._keep_tail:
            del stream[: -self.limit]
        elif len(self.stdout) + len(self.stderr) > self.limit:
            del self.stdout[KEPT_AFTER_OVERFLOW:], self.stderr[KEPT_AFTER_OVERFLOW:]
            self.overflowed = True


@dataclass(frozen=True, slots=True)
class Finished:
    """How a program ended, and what it printed."""

    code: int | None
    """Its exit code, or None if it was stopped at a limit. Signal N gives -N, or 128 + N with `kill="tree"`."""
    failure: str | None
    """Words to follow its name, such as "failed with exit code 2". None if it succeeded."""
    stdout: bytes
    stderr: bytes
    timed_out: bool


async def run(
    command: Sequence[str],
    *,
    seconds: float | None,
    stdin: bytes = b"",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    output: Output | None = None,
    pass_fds: Sequence[int] = (),
    kill: Literal["group", "tree", "program"] = "group",
) -> Finished:
    """Run a program to its end, or for `seconds`. With no `env` it has the bot's own, secrets included.

    Pass `output` to change the limit on it, or to read it meanwhile. A program that cannot start raises `OSError`.
    However the call ends, cancelled or not, `kill` says what has ended with it:

    - `group`: the program and its process group. A daemon that it started, such as tmux's server, lives on.
    - `tree`: all that it started, even if the bot is killed. Use it for code that is not your own. It costs the start
      of an interpreter, and a program that cannot start then fails with exit code 127.
    - `program`: only the program. It keeps the bot's terminal, so it can ask for a passphrase.
    """
    output = output or Output()
    watcher, timed_out = _Watcher(output), False
    with ExitStack() as ending:
        if kill == "tree":
            lifeline, our_end = os.pipe()
            ending.callback(os.close, lifeline)
            ending.callback(os.close, our_end)
            command, pass_fds = [*_REAPER, str(lifeline), *command], [lifeline, *pass_fds]
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: watcher, *command, cwd=cwd, env=env, pass_fds=pass_fds, start_new_session=kill != "program"
        )
        if kill != "tree":
            ending.callback(_kill, process, whole_group=kill == "group")
        try:
            pipe = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
            pipe.write(stdin)
            pipe.close()
            timed_out = not await _happens(watcher.must_end, seconds)
        finally:
            ending.close()
            with closing(process):
                await _happens(watcher.closed, WIND_UP_SECONDS)
    failure: str | None
    if timed_out:
        code, failure = None, f"was stopped at its time limit of {seconds:g} s"
    elif output.overflowed:
        code, failure = None, f"was stopped for printing more than {output.limit:,} bytes"
    else:
        code = process.get_returncode()
        failure = f"failed with exit code {code}" if code else None
    return Finished(code, failure, bytes(output.stdout), bytes(output.stderr), timed_out)


def _blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        work = function(*args, **kwargs)
        if not _has_running_loop():
            return asyncio.run(work)
        with ThreadPoolExecutor(1) as thread:  # one thread cannot run two loops
            return thread.submit(asyncio.run, work).result()

    return call


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


run_blocking = _blocking(run)
"""`run`, for code that is not a coroutine."""


class _Watcher(asyncio.SubprocessProtocol):
    """Collects a program's output. Unlike `Process.wait`, it sees the exit while a child still holds the pipes."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self.must_end, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._output.add(fd, data)
        if self._output.overflowed:
            self.must_end.set()

    def process_exited(self) -> None:
        self.must_end.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def _happens(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _kill(process: asyncio.SubprocessTransport, *, whole_group: bool) -> None:
    with suppress(OSError):  # it has ended already
        if whole_group:
            os.killpg(process.get_pid(), signal.SIGKILL)
        else:
            process.kill()
