"""The tools that start and steer tasks."""

import asyncio
import hashlib
import re
import shlex
from functools import partial
from typing import Annotated, Literal

from pydantic_core import to_json

from bot import Context, Json, Level, Permission, Result, Role, Tool, ToolError, tool
from bot.features.tasks import reports
from bot.features.tasks.config import TasksConfig
from bot.features.tasks.manager import Manager
from bot.features.tasks.shell import KIND, Shell, Spec
from bot.kit.secrets import MASK

MAX_COMMAND_BYTES = 120_000  # Linux refuses an argument of 128 KiB
MAX_TIMEOUT_SECONDS = 366 * 86_400
TaskId = Annotated[str, "From the result that started it, or from list_tasks"]
_PYTHON_FACTS = "import platform, sys; print(sys.version, sys.executable, platform.platform(), sep='\\n')"


def shell_tools(manager: Manager, shell: Shell) -> list[Tool]:
    async def run(ctx: Context, spec: Spec, description: str) -> str | Result:
        spec, is_open = shell.placed(spec), TasksConfig.of(ctx.host.config).network
        if is_open and not (spec.network or await ctx.host.has_outside_content(ctx)):
            spec = spec.model_copy(update={"network": True})
        key = hashlib.blake2s(spec.model_dump_json(exclude={"timeout_seconds", "network"}).encode()).hexdigest()
        if spec.network and not is_open:  # its twin without the network may still be retrying
            key += "+network"
        if ctx.child:  # a job has one report, which a child and whoever else ran the command cannot share
            key = ctx.id
        fields = spec.model_dump(exclude_defaults=True)
        return await manager.run(ctx, KIND, description, fields, key=key, sends=spec.network)

    @tool(
        name="exec",
        role=Role.MEMBER,
        level=lambda ctx, arguments: shell.command_level(ctx, _command(**arguments)),
        permission=lambda ctx, arguments: shell.permission(ctx, _command(**arguments)),
        sends=lambda ctx, arguments: _command(**arguments).network,
        resumable=True,
        concurrent=True,
        advanced=("work_dir", "env", "is_tui", "timeout_seconds", "on_host"),
        examples=[("run ls -la", {"command": "ls -la"}), ("execute whoami", {"command": "whoami"})],
    )
    async def exec_(
        ctx: Context,
        command: Annotated[str, "The whole command line"],
        work_dir: Annotated[str | None, "The workspace's folder to run it in"] = None,
        env: Annotated[dict[str, str] | None, "Environment variables to add"] = None,
        is_tui: Annotated[bool | None, "True for a full-screen program, such as top"] = None,
        timeout_seconds: Annotated[float | None, "End it after this long. By default there is no limit"] = None,
        on_host: Annotated[bool | None, "Run outside the sandbox. An owner must approve it"] = None,
        network: Annotated[bool | None, "True if it needs the internet, as pip and git clone do"] = None,
    ) -> str | Result:
        """Run a shell command, and get what it prints."""
        spec = _command(command, work_dir, env, is_tui, timeout_seconds, on_host, network)
        return await run(ctx, spec, command)

    @tool(
        role=Role.MEMBER,
        level=lambda ctx, arguments: shell.command_level(ctx, _python(**arguments)),
        permission=lambda ctx, arguments: shell.permission(ctx, _python(**arguments)),
        sends=lambda ctx, arguments: _python(**arguments).network,
        resumable=True,
        advanced=("action",),
    )
    async def python_runner(
        ctx: Context,
        code: Annotated[str, "The program. It must print its result"] = "",
        action: Annotated[
            Literal["run", "pip", "sys"], "pip installs the packages named in code; sys shows the version"
        ] = "run",
    ) -> str | Result:
        """Run Python code for up to 30 seconds, and get what it prints. Use it for any calculation."""
        return await run(ctx, _python(action, code), f"python {action}: {code}")

    return [exec_, python_runner]


def task_tools(manager: Manager, shell: Shell) -> list[Tool]:
    def level(name: str, ctx: Context, arguments: Json) -> Level:
        tracker = manager.find(ctx, arguments["task_id"])
        return tracker.runner.level(ctx, tracker.task, name, arguments)

    def permission(ctx: Context, arguments: Json) -> Permission | None:
        task = manager.find(ctx, arguments["task_id"]).task
        return shell.permission(ctx, Spec(**task.spec)) if task.kind == KIND else None

    def sends(ctx: Context, arguments: Json) -> bool:
        return manager.find(ctx, arguments["task_id"]).task.sends

    @tool(role=Role.MEMBER, read_only=True, on_demand=True)
    async def list_tasks(ctx: Context) -> Result:
        """List the background tasks, with their latest output."""
        listed, trackers = [], manager.current(ctx.conversation.id)
        sources = tuple(dict.fromkeys(filter(None, (tracker.task.turn for tracker in trackers))))
        for tracker in trackers:
            task = tracker.task
            entry = {"task_id": task.id, "status": task.status, "description": task.description}
            entry["age"] = reports.age(task, ctx.host.clock.now_ms())
            if task.active:
                entry["latest_output"] = await tracker.runner.peek(task)
            listed.append(entry)
        outside = any(task.sends for task in manager.active(ctx.conversation.id))  # it may be printing what it fetched
        return Result(to_json(listed).decode(), sources=sources, outside=outside)

    @tool(role=Role.MEMBER, level="always", resumable=True, on_demand=True)
    async def cancel_task(ctx: Context, task_id: TaskId) -> str | Result:
        """End a background task."""
        tracker = manager.find(ctx, task_id)
        await asyncio.shield(tracker.cancel("caller"))
        return reports.as_result(tracker.task)

    @tool(
        role=Role.MEMBER,
        level=partial(level, "resume_task"),
        permission=permission,
        sends=sends,
        resumable=True,
        concurrent=True,
        on_demand=True,
    )
    async def resume_task(
        ctx: Context, task_id: TaskId, input: Annotated[str, "The line or the follow-up"]
    ) -> str | Result:
        """Send a line to a quiet program, or a follow-up to a finished sub-agent."""
        return await manager.resume(ctx, manager.find(ctx, task_id), input)

    @tool(
        role=Role.MEMBER,
        level=partial(level, "relaunch_task"),
        permission=permission,
        sends=sends,
        resumable=True,
        on_demand=True,
    )
    async def relaunch_task(
        ctx: Context,
        task_id: TaskId,
        command: Annotated[str | None, "Its command, repeated for whoever must approve it"] = None,
    ) -> str | Result:
        """Start a task afresh."""
        if result := await manager.rejoin(ctx):
            return result
        tracker = manager.find(ctx, task_id)
        task = tracker.task
        if command not in (None, task.spec.get("command")):
            raise ToolError("That is not this task's command. Use exec to run a different one.")
        await asyncio.shield(tracker.cancel("caller"))
        return await manager.run(ctx, task.kind, task.description, task.spec, key=task.key, sends=task.sends)

    return [list_tasks, cancel_task, resume_task, relaunch_task]


def _command(
    command: str,
    work_dir: str | None = None,
    env: dict[str, str] | None = None,
    is_tui: bool | None = None,
    timeout_seconds: float | None = None,
    on_host: bool | None = None,
    network: bool | None = None,
) -> Spec:
    work_dir, env = work_dir or "", env or {}
    whole = "".join([command, work_dir, *env, *env.values()])
    if not command.strip():
        raise ToolError("The command is empty. Give one to run.")
    if len(whole.encode()) > MAX_COMMAND_BYTES or len(env) > 200:
        raise ToolError(f"A command may have {MAX_COMMAND_BYTES:,} bytes and 200 variables. Put it in a file instead.")
    if "\0" in whole:
        raise ToolError("A command cannot hold a NUL character. Write it as an escape, such as printf '\\0'.")
    if MASK in whole:  # most likely a file that was read, and is now being written back
        raise ToolError(
            f"{MASK} stands for a key that you are not shown, and a command would write it in the key's place. "
            "Leave the key where it is, and change only the text around it."
        )
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in env):
        raise ToolError("A name in env may hold only letters, digits and _. Correct it.")
    if not 0 <= (timeout_seconds or 0) <= MAX_TIMEOUT_SECONDS:
        raise ToolError("timeout_seconds must be positive and at most a year. Leave it out for no limit.")
    return Spec(
        command=command,
        work_dir=work_dir,
        env=env,
        is_tui=bool(is_tui),
        timeout_seconds=timeout_seconds or None,
        on_host=bool(on_host),
        network=bool(network),
    )


def _python(action: str, code: str) -> Spec:
    if action != "sys" and not code.strip():
        raise ToolError("`code` is empty. Give the Python to run, or for pip the packages to install.")
    if action == "pip":
        install = ["pip", "install", "--quiet", "--upgrade", "--"]
        return _command(shlex.join([*install, *code.split()]), timeout_seconds=120, network=True)
    source = shlex.quote(code if action == "run" else _PYTHON_FACTS)
    return _command(f"python3 -c {source} </dev/null", timeout_seconds=30)
