"""Joins tasks to the bot: the board, /tasks, /status, stopping and erasure."""

import asyncio
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bot import (
    Command,
    Config,
    Context,
    Erasure,
    ExportFile,
    Finding,
    Host,
    Refused,
    Revocation,
    Role,
    Tool,
    Tx,
    Words,
)
from bot.builtin.backups import Backups, Restorable
from bot.features.tasks import erasing, reports, store
from bot.features.tasks.config import AgentTasksConfig, TasksConfig
from bot.features.tasks.job import Tmux
from bot.features.tasks.manager import Manager
from bot.features.tasks.quiet import QuietCommands
from bot.features.tasks.runner import PEEK_CHARACTERS
from bot.features.tasks.shell import KIND, Shell
from bot.features.tasks.store import Task
from bot.features.tasks.tools import shell_tools, task_tools
from bot.features.workspace import Workspaces, WorkspaceWriter
from bot.kit.networks import NetworkConfig

if TYPE_CHECKING:
    from fastapi import APIRouter

BOARD_SIZE = 20
NO_TASKS = Words("No tasks are running.", "当前没有任务。")
USAGE = Words(
    "/tasks lists the tasks; /tasks cancel ID ends one.", "/tasks 查看任务；/tasks cancel 编号 可以取消任务。"
)
ACTIVE = Words("Active tasks: {count}", "进行中的任务：{count} 个")
ENDED = Words("Jobs and sub-agents ended: {count}", "已结束的任务和子代理：{count} 个")
SHUT_OUT = "The person who started it no longer has access."
_EXPORTED = {"id", "kind", "description", "spec", "status", "started", "ended", "report", "state"}
NO_TMUX = Words(
    "⚠️ Commands cannot run: install tmux (apt install tmux).", "⚠️ 无法执行命令：请安装 tmux（apt install tmux）。"
)
UNCONFINED = Words(
    "⚠️ No sandbox, so commands need an owner's approval: {why}.", "⚠️ 没有沙箱，执行命令需要主人批准：{why}。"
)
NO_SANDBOX = Words("⚠️ No sandbox, so commands cannot run: {why}.", "⚠️ 没有沙箱，无法执行命令：{why}。")


class Tasks(Restorable, WorkspaceWriter):
    """Runs shell jobs and other background work.

    Other features run their own kinds of task with `manager.register` and `manager.run`, and show jobs more files
    with `sandbox.mounts`.
    """

    config_sections = (TasksConfig, AgentTasksConfig, NetworkConfig)
    migrations = store.MIGRATIONS
    requires = (Backups, Workspaces)
    expiring_tables = ("tasks",)

    def __init__(self, config: Config) -> None:
        self.manager, self._shell = Manager(), Shell(config)
        self.sandbox = self._shell.sandbox
        self.quiet = QuietCommands(self._shell)
        self.manager.register(KIND, self._shell)
        board = Command("tasks", Words("List or cancel tasks", "查看或取消任务"), self._command, "[cancel ID]")
        tools = [*shell_tools(self.manager, self._shell), *task_tools(self.manager, self._shell)]
        super().__init__("tasks", tools=tools, commands=[board])
        self._offers_exec = config.entry_agent.lists("exec")
        self._offered, self._can_run = self.tools, True

    @classmethod
    def of(cls, host: Host) -> "Tasks":
        return host.feature(cls)

    async def start(self, host: Host) -> None:
        self._shell.host = host
        await self._shell.sweep({task.id for task in await self.manager.load(host) if task.active})
        settings = TasksConfig.of(host.config)
        is_confined = self._offers_exec and not await asyncio.to_thread(lambda: self.sandbox.problem)
        self._can_run = Tmux.installed() and (is_confined or settings.sandbox != "required")
        self._offered = self.tools if self._can_run else [replace(tool, on_demand=True) for tool in self.tools]

    async def serve(self, host: Host) -> None:
        await self.manager.serve()

    async def stop(self, host: Host) -> None:
        await self.manager.stop(end_work=TasksConfig.of(host.config).on_exit == "stop")

    def offer(self, ctx: Context) -> Sequence[Tool]:
        return self._offered

    async def needed_tools(self, ctx: Context) -> Collection[str]:
        return ("list_tasks", "cancel_task", "resume_task") if self.manager.active(ctx.conversation.id) else ()

    async def prompt(self, ctx: Context) -> str:
        if ctx.role < Role.MEMBER or not self._offers_exec or not self._can_run:
            return ""
        network = "network" if TasksConfig.of(ctx.host.config).network else "no network unless you pass network: true"
        return ctx.host.prompts.get("tasks.md", network=network)

    async def note(self, ctx: Context) -> str:
        if not (active := self.manager.active(ctx.conversation.id)):
            return ""
        now = ctx.host.clock.now_ms()
        lines = [f"- {task.id} {task.status} {reports.age(task, now)}: {task.description}" for task in active]
        if len(lines) > BOARD_SIZE:
            lines[BOARD_SIZE:] = [f"({len(lines) - BOARD_SIZE} more)"]
        return ctx.host.prompts.get("tasks-board.md", tasks="\n".join(lines))

    async def after_turn(self, ctx: Context) -> None:
        if any(tracker.task.held for tracker in self.manager.current(ctx.conversation.id)):
            self.manager.bell.ring()

    async def status(self, ctx: Context) -> Sequence[str]:
        count = len(self.manager.active(ctx.conversation.id))
        lines = [ctx.say(ACTIVE, count=count)] if count else []
        if ctx.role < Role.MEMBER or not self._offers_exec:
            return lines
        if not Tmux.installed():
            lines.append(ctx.say(NO_TMUX))
        if (mode := TasksConfig.of(ctx.host.config).sandbox) != "off" and (why := self.sandbox.problem):
            lines.append(ctx.say(NO_SANDBOX if mode == "required" else UNCONFINED, why=why))
        return lines

    def counts(self, tx: Tx) -> Mapping[str, int]:
        return {"tasks": store.count_active(tx)}

    async def output_so_far(self, task: Task, max_bytes: int) -> tuple[str, bool]:
        """The end of what an active task has produced, and whether there was more before it."""
        if task.kind == KIND:
            return await self._shell.latest(task, max_bytes)
        for tracker in self.manager.current(task.conversation_id):
            if tracker.task.id == task.id:
                return (output := await tracker.runner.peek(tracker.task)), len(output) >= PEEK_CHARACTERS
        return "", False

    def statuses_by_call(self, tx: Tx, conversation_id: int, turn: int) -> Callable[[str], str | None]:
        """A function that gives, for the id of a call in that turn, the status of its task. None if it had none."""
        return store.statuses_by_call(tx, conversation_id, turn)

    def of_conversation(self, tx: Tx, conversation_id: int) -> list[Task]:
        """Every task that is stored for the conversation, however long ago it ended."""
        return store.of_conversation(tx, conversation_id)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        def is_given(task: Task) -> bool:
            return whole or task.creator.address == ctx.sender.address

        # Before the list is read, so that a job which ends meanwhile has its report there.
        jobs = [task for task in self.manager.active(ctx.conversation.id) if task.kind == KIND and is_given(task)]
        outputs = [ExportFile(f"{task.id}-output.txt", await self._shell.printed(task)) for task in jobs]
        listed = [
            task.model_dump(mode="json", include=_EXPORTED, exclude_none=True) | {"creator": task.creator.address}
            for task in filter(is_given, await ctx.host.store.read(store.of_conversation, ctx.conversation.id))
        ]
        return [ExportFile("tasks.json", json.dumps(listed, ensure_ascii=False, indent=1)), *outputs] if listed else []

    async def revoke(self, ctx: Context, revoked: Revocation) -> Sequence[str]:
        covered = [
            tracker
            for chat in await ctx.host.store.read(lambda tx: tx.conversations())
            for tracker in self.manager.current(chat.id)
            if tracker.task.active and revoked.covers(chat, tracker.task.creator.address)
        ]
        await asyncio.shield(asyncio.gather(*(tracker.cancel("history", SHUT_OUT) for tracker in covered)))
        return [ctx.say(ENDED, count=len(covered))] if covered else []

    async def end_writing(self, host: Host, erasure: Erasure) -> str | None:
        """End the tasks that the erasure takes, and take its words out of the others."""
        conversation_id = erasure.conversation.id
        running = {task.id for task in self.manager.active(conversation_id)}
        if erasure.everything:
            await self.manager.erase(doomed := [tracker.task for tracker in self.manager.current(conversation_id)])
        else:
            await self.manager.erase(doomed := await host.store.read(erasing.doomed, erasure))
            repeating = await host.store.read(erasing.repeating, erasure)
            for tracker in self.manager.current(conversation_id):
                if any(tracker.task.id == task.id for task in repeating):
                    erasing.cut_from(tracker.task, erasure)
            await erasing.erase_spills(host, erasure, doomed, repeating)
        count = sum(task.id in running for task in doomed)
        return ENDED(erasure.conversation.settings.language, count=count) if count else None

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        store.remove(tx, erasure.conversation.id, [task.id for task in erasing.doomed(tx, erasure)])
        for task in erasing.repeating(tx, erasure):
            erasing.cut_from(task, erasure)
            store.put(tx, task)

    def routes(self) -> "APIRouter":
        from bot.features.tasks.routes import router

        return router

    def check(self, config: Config) -> Iterable[Finding]:
        if not self._offers_exec:
            return
        mode = TasksConfig.of(config).sandbox
        if not Tmux.installed():
            yield Finding(
                "shell", "warn", "tmux is missing, so the bot cannot run commands. Install it: apt install tmux"
            )
        elif not (problem := self.sandbox.problem):
            yield Finding("shell", "ok", "tmux is installed, and the sandbox works.")
        elif mode == "required":
            yield Finding("shell", "FAIL", f"No command can run: {problem}. Or set tasks.sandbox to auto.")
        else:
            text = f"There is no sandbox, so each command needs an owner's approval: {problem}."
            yield Finding("shell", "note" if mode == "off" else "warn", text)

    async def _command(self, ctx: Context, arguments: str) -> str:
        match arguments.lower().split():
            case [] | ["list"]:
                lines = [_line(ctx, tracker.task) for tracker in self.manager.current(ctx.conversation.id)]
                return "\n".join(lines) or ctx.say(NO_TASKS)
            case ["cancel" | "取消", task_id]:
                tracker = self.manager.find(ctx, task_id)
                await asyncio.shield(tracker.cancel("history"))
                return _line(ctx, tracker.task)
            case _:
                raise Refused(ctx.say(USAGE))


def _line(ctx: Context, task: Task) -> str:
    status = ctx.say(reports.STATUSES[task.status])
    return f"{task.id} · {status} · {reports.age(task, ctx.host.clock.now_ms())} · {task.description}"
