"""Runs a short command for another feature, as a job that is neither stored nor reported to the chat."""

import asyncio
import uuid
from dataclasses import replace

from bot import Context, Level
from bot.features.tasks import offline
from bot.features.tasks.config import TasksConfig
from bot.features.tasks.runner import Settle
from bot.features.tasks.shell import KIND, Shell, Spec
from bot.features.tasks.store import Task


class QuietCommands:
    """Commands with a job's sandbox, limits and provenance. What a kill leaves of one is swept at the next start."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def needs_host(self) -> bool:
        """Whether there is no sandbox to run in. Raises `ToolError` if commands may run nowhere."""
        return self._shell.placed(Spec(command="")).on_host

    def has_network(self, ctx: Context) -> bool:
        """Whether the owner lets every command reach the network."""
        return TasksConfig.of(ctx.host.config).network

    def level(self, ctx: Context, command: str, *, network: bool) -> Level:
        """The Gate level that `exec` has for this command."""
        return self._shell.command_level(ctx, Spec(command=command, network=network))

    async def run(self, ctx: Context, command: str, seconds: float, *, on_host: bool, network: bool) -> Settle:
        """Run it to its end, or for `seconds`. The caller has seen to the Gate. Raises `ToolError` if it cannot start.

        It runs on the host only with `on_host`, and in the sandbox reaches public addresses only with `network`.
        """
        spec = Spec(command=command, timeout_seconds=seconds, on_host=on_host, network=network)
        task = Task(
            id=f"quiet-{uuid.uuid4().hex}",
            conversation_id=ctx.conversation.id,
            kind=KIND,
            description="",
            spec=spec.model_dump(exclude_defaults=True),
            key="",
            creator=ctx.sender,
            role=ctx.role,
            started=ctx.host.clock.now_ms(),
            status="alive_detached",  # so that only its end is waited for, and no pause in its output
            call=ctx.id,
            turn=ctx.turn,
        )
        try:
            await self._shell.start(ctx, task)
            done = await self._shell.watch(task)
            return replace(done, error=None) if done.error == offline.ADVICE else done  # that is about calling `exec`
        except asyncio.CancelledError:
            await self._shell.cancel(task)  # records what it has written so far
            raise
        finally:
            await self._shell.discard(task)
