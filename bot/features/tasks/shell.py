"""Runs shell commands as tasks."""

import asyncio
import os
import pwd
import shutil
from collections.abc import Container
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from bot import Config, Context, Host, Json, Level, Permission, ToolError, Words
from bot.features.tasks import offline, python_env
from bot.features.tasks.config import TasksConfig
from bot.features.tasks.job import MISSING, Job, Tmux
from bot.features.tasks.job_env import job_identity, passed_variables
from bot.features.tasks.runner import Settle
from bot.features.tasks.sandbox import PATH, Sandbox, behind_proxy, proxy_environment
from bot.features.tasks.store import ACTIVE, Task
from bot.features.workspace import KEPT_FREE, MOUNT, Workspace, quota_of, root
from bot.kit.networks import NetworkConfig
from bot.kit.secrets import redact
from bot.kit.text import readable

KIND = "shell"
MAX_INPUT_BYTES = 4000  # a terminal drops the rest of a longer line
RESUMED_STABLE_SECONDS = 2
PEEK_BYTES, PEEK_CHARACTERS = 4000, 400  # more is read than shown, so that no secret is cut in half
LOST = "It was lost to a reboot, or to a crash as it was starting. Its outcome is unknown: check before you rerun it."
NO_ROOM = (
    "The workspace is past its quota of {mb} MB, so writes may fail. "
    "Remove some files, or ask the owner to raise workspace.quota_mb."
)
NETWORK = Words("use the network in the sandbox", "在沙箱中联网")
# The model's variables and folder take effect only here, inside the sandbox and as the job's own user.
_PROLOGUE = 'cd -- "$1" && shift && exec env -- "$@"'


class Spec(BaseModel, frozen=True):
    """A job's `Task.spec`."""

    command: str
    work_dir: str = ""
    env: dict[str, str] = {}
    is_tui: bool = False
    timeout_seconds: float | None = None
    on_host: bool = False
    network: bool = False
    """The sandbox's proxy lets it through."""


class Progress(BaseModel, frozen=True):
    """A job's `Task.state`. Offsets count the bytes that it has printed."""

    start: int = 0
    """Where its next report begins."""
    reported: int = 0
    resumed: bool = False


class Shell:
    """The `Runner` of shell jobs."""

    host: Host

    def __init__(self, config: Config) -> None:
        self._config, self._limits = config, TasksConfig.of(config)
        self._folder = config.data_dir.absolute() / "jobs"
        self._tmux, self._identity = Tmux(self._folder), job_identity(config)
        self._passed = passed_variables(config)
        self.sandbox = Sandbox(config, self._identity, root(config))

    def placed(self, spec: Spec) -> Spec:
        """The spec, with `on_host` saying where it would really run. Raises `ToolError` if it may run nowhere."""
        if not Tmux.installed():
            raise ToolError(MISSING)
        if not spec.on_host and not self.sandbox.problem:
            return spec
        if self._limits.sandbox == "required":
            why = "on_host is not allowed" if spec.on_host else self.sandbox.problem
            raise ToolError(f"Commands must run in the sandbox (tasks.sandbox is required), and {why}.")
        return spec.model_copy(update={"on_host": True})

    def command_level(self, ctx: Context, spec: Spec) -> Level:
        """The Gate level of `exec`, which also holds for every other way of running code."""
        asks_for_network = spec.network and not self._limits.network
        level = ctx.gate_level("exec", "approve" if self.placed(spec).on_host or asks_for_network else "always")
        # A rule that opens the host covers the network too. Where the host is shut, it was not written for either.
        if asks_for_network and self._limits.sandbox == "required" and level == "always":
            raise ToolError("There is no network, as the rule for exec asks nobody. An owner can set tasks.network.")
        return level

    def permission(self, ctx: Context, spec: Spec) -> Permission | None:
        """What an owner may allow for good: the network in the sandbox, and never the host."""
        if self._limits.network or not spec.network or self.placed(spec).on_host:
            return None
        return Permission("network", NETWORK, level=ctx.gate_level("exec", "always"))

    def level(self, ctx: Context, task: Task, tool: str, arguments: Json) -> Level:
        level = self.command_level(ctx, spec := Spec(**task.spec))
        if tool == "relaunch_task" and level in ("confirm", "approve") and arguments["command"] is None:
            raise ToolError(f"Whoever approves this must see what will run. Repeat it as `command`:\n{spec.command}")
        return level

    async def start(self, ctx: Context, task: Task) -> None:
        spec, limits = self.placed(Spec(**task.spec)), self._limits
        if spec.on_host and not task.spec.get("on_host"):
            raise ToolError(f"The sandbox no longer works: {self.sandbox.problem}. Run the command again with exec.")
        workspace = Workspace(self._config, ctx.conversation)
        workspace.create()
        path = workspace.path.absolute()
        shell = shutil.which("bash", path=PATH) or "/bin/sh"
        if spec.on_host:
            argv = [shell, "-c", _PROLOGUE, "exec", spec.work_dir or "."]
        else:
            # Twice the limit, so that the supervisor sees it broken and can say so.
            prologue = f"ulimit -u {2 * limits.max_processes} 2>/dev/null; cd {MOUNT} && {_PROLOGUE}"
            walls = await self.sandbox.command(ctx.conversation, ctx.role, path, python_env.mounts())
            argv = [*walls, shell, "-c", prologue, "exec", spec.work_dir or "."]
        argv += [*(f"{name}={value}" for name, value in spec.env.items()), shell, "-c", spec.command]
        job, variables = self._job(task), self._environment(spec, path)
        if (limits.network or spec.network) and not spec.on_host:
            argv = behind_proxy(argv)
            variables |= proxy_environment(NetworkConfig.of(self._config), job.network_mark, is_granted=spec.network)
        job.create()
        await job.footprint.begin(ctx, spec.command, spec.work_dir)
        await job.launch(
            self._tmux,
            {
                "argv": [os.fsencode(argument) for argument in argv],
                "environment": {os.fsencode(name): os.fsencode(value) for name, value in variables.items()},
                "workspace": os.fsencode(path),
                "identity": self._identity,
                "on_host": spec.on_host,
                "is_tui": spec.is_tui,
                "timeout": spec.timeout_seconds,
                "kept_free": KEPT_FREE,
                "quota": quota_of(self._config.entry_agent, task.role),
                "capture": self._tmux.capture_command(task.id),
                **limits.model_dump(include={"max_output_mb", "max_memory_mb", "max_processes"}),
            },
        )

    async def watch(self, task: Task) -> Settle:
        with self._job(task).ending() as ended:
            settle = await self._probe(task, ended) if task.status in ("running", "suspect") else None
            if not settle:
                await ended
        settle = settle or await self._outcome(task, Settle("dead", error=LOST))
        return await self._traced(task, settle)

    async def _probe(self, task: Task, ended: asyncio.Future[None]) -> Settle | None:
        """Watch for a pause in its output. None if it ends first."""
        job, progress, limits = self._job(task), Progress(**task.state), self._limits
        began = changed = self.host.clock.now_ms()
        size, pause = job.size(), 1
        while not await self.host.clock.wait(ended, pause):
            now = self.host.clock.now_ms()
            began, changed = min(began, now), min(changed, now)  # the clock may have been set back
            pause = 1 if now - began < limits.dense_duration * 1000 else 5
            if (latest := job.size()) != size:
                size, changed = latest, now
                if task.status == "suspect":
                    return Settle("running")
            quiet = (now - changed) / 1000
            if not task.spec.get("is_tui") and (size or progress.resumed):
                if quiet >= self._stable_after(job, size, progress):
                    state = progress.model_copy(update={"reported": size}).model_dump()
                    return Settle("stable", await self._text(job, progress.start, size), state=state)
            elif task.status == "running" and quiet >= limits.fake_dead_duration:
                error = f"It is alive but has printed nothing for {quiet:.0f} s. It may be working, or stuck."
                return Settle("suspect", await self.peek(task), error)
        return None

    def _stable_after(self, job: Job, size: int, progress: Progress) -> float:
        if progress.resumed:
            return min(RESUMED_STABLE_SECONDS, self._limits.stable_duration)
        at_prompt = job.output(size - 1, size) != b"\n"
        return self._limits.interactive_stable_duration if at_prompt else self._limits.stable_duration

    def check_resume(self, task: Task, text: str) -> None:
        if not task.active:
            raise ToolError(f"That command has ended ({task.status}). Use relaunch_task, or exec.")
        if task.spec.get("is_tui"):
            raise ToolError("A full-screen program takes no input. Use cancel_task, then run a plain command.")
        if task.status in ("running", "suspect"):
            raise ToolError(f"It is {task.status}, not waiting at a prompt. Wait for its report, or use cancel_task.")
        if len(text.encode()) > MAX_INPUT_BYTES:
            raise ToolError(f"Input may have {MAX_INPUT_BYTES} bytes. Put more in a file for the program to read.")

    async def resume(self, ctx: Context, task: Task, text: str) -> None:
        reported = Progress(**task.state).reported
        task.state = Progress(start=reported, reported=reported, resumed=True).model_dump()
        await self._job(task).footprint.add_input(ctx, text)
        try:
            await self._tmux.type(task.id, f"{text}\n")
        except ToolError:
            if self._job(task).status() is None:  # or else it has just exited, which `watch` reports
                raise

    async def peek(self, task: Task) -> str:
        job = self._job(task)
        if not task.spec.get("is_tui"):
            size = job.size()
            return redact(readable(job.output(max(size - PEEK_BYTES, 0), size)))[-PEEK_CHARACTERS:]
        try:
            return readable(await self._tmux.screen(task.id)).strip()
        except (ToolError, FileNotFoundError):
            return ""  # it is just starting or ending

    async def printed(self, task: Task) -> str:
        """All that a job which is still running has printed, or the screen of a full-screen program."""
        job = self._job(task)
        return await (self.peek(task) if task.spec.get("is_tui") else self._text(job, 0, job.size()))

    async def latest(self, task: Task, max_bytes: int) -> tuple[str, bool]:
        """The end of what a job that is still running has printed, and whether it printed more before that."""
        if task.spec.get("is_tui"):
            return await self.peek(task), False
        size = (job := self._job(task)).size()
        return await self._text(job, max(size - max_bytes, 0), size), size > max_bytes

    async def cancel(self, task: Task) -> Settle:
        await self._job(task).end()
        settle = await self._outcome(task, Settle("cancelled"))
        return await self._traced(task, settle)

    async def discard(self, task: Task) -> None:
        job = self._job(task)
        await job.end()
        job.remove()

    async def sweep(self, active: Container[str]) -> None:
        """Remove what a crash left of jobs whose end had already been stored."""
        for folder in self._folder.glob("*/"):
            if folder.is_dir() and folder.name not in active:
                await (job := Job(folder)).end()
                job.remove()

    async def _outcome(self, task: Task, without_status: Settle) -> Settle:
        job, limits = self._job(task), self._limits
        if screen := readable(job.last_screen()).strip():
            output = screen
        else:
            output = await self._text(job, Progress(**task.state).start, job.size())
        if (status := job.status()) is None:
            return replace(without_status, output=output)
        no_room = NO_ROOM.format(mb=quota_of(self._config.entry_agent, task.role) >> 20)
        if status.isdigit():
            warning = no_room if job.exited_past_quota() else self._network_advice(task, output, status != "0")
            return Settle("completed" if status == "0" else "failed", output, warning, exit_code=int(status))
        errors = {
            "timeout": f"Timed out after {task.spec.get('timeout_seconds') or 0:g} s, and was ended.",
            "memory": f"Ended for using more than {limits.max_memory_mb} MB of memory (tasks.max_memory_mb).",
            "processes": f"Ended for having over {limits.max_processes} processes and threads (tasks.max_processes).",
            "disk": "Ended for writing to a nearly full disk. Remove some files, or ask the owner to free some space.",
            "quota": f"Ended for writing too much. {no_room}",
        }
        return Settle("failed", output, errors[status])

    def _network_advice(self, task: Task, output: str, has_failed: bool) -> str | None:
        spec = Spec(**task.spec)
        if spec.on_host or spec.network or self._limits.network:  # a proxy says itself why it refuses
            return None
        return offline.ADVICE if offline.wanted_network(spec.command, output, has_failed) else None

    async def _traced(self, task: Task, settle: Settle) -> Settle:
        """Record the job's changes to the workspace so far, and add its output's provenance."""
        job = self._job(task)
        outside = job.network_mark.exists()
        if settle.status == "running":
            return replace(settle, outside=outside)
        sources, outside = await job.footprint.record(
            self.host, task.conversation_id, settle.output, outside=outside, has_ended=settle.status not in ACTIVE
        )
        return replace(settle, sources=sources, outside=outside)

    async def _text(self, job: Job, start: int, end: int) -> str:
        return await asyncio.to_thread(lambda: readable(job.output(start, end)))

    def _environment(self, spec: Spec, workspace: Path) -> dict[str, str]:
        if not spec.on_host:
            python = python_env.sandbox_variables()
        else:  # where there is a sandbox, commands that nobody approved may have changed the environment
            python = python_env.host_variables(workspace) if self.sandbox.problem else {}
        return {
            "PATH": os.environ.get("PATH", PATH) if spec.on_host else PATH,
            "HOME": self._host_home if spec.on_host else MOUNT,
            "LANG": "C.UTF-8",
            "TERM": "screen" if spec.is_tui else "dumb",
            "PAGER": "cat",
            **python,
            **self._passed,
        }

    @cached_property
    def _host_home(self) -> str:
        return pwd.getpwuid(self._identity[0]).pw_dir if self._identity else os.environ.get("HOME", "/")

    def _job(self, task: Task) -> Job:
        return Job(self._folder / task.id)
