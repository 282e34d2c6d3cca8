"""The tasks of every kind that are active or have just ended."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from bot import ConfigError, Context, Host, Json, Result, Role, ToolError, Words
from bot.features.tasks import reports, store
from bot.features.tasks.config import AgentTasksConfig, TasksConfig
from bot.features.tasks.runner import Runner
from bot.features.tasks.store import Task
from bot.features.tasks.tracker import NOTICE_MS, Tracker
from bot.kit.background import Bell
from bot.kit.text import clip

Spec = Json | Callable[[], Awaitable[Json]]
"""What a runner needs for a task. A function is called only if the call has not started its task already."""

STOP_SECONDS = 15
UNKNOWN = Words("No current task here has the id {id!r}.", "这里没有编号为 {id!r} 的当前任务。")
AMBIGUOUS = Words("Several tasks begin so. Choose one: {ids}", "有多个任务以此开头，请选择一个：{ids}")
NOT_YOURS = Words(
    "Only the person who started that task, or an owner, can do that.", "只有任务发起人或主人可以这样做。"
)


class Manager:
    """Starts and finds tasks. It holds the table's current rows, so a conversation without tasks costs no read."""

    host: Host
    bell: Bell
    """Rung when a task may have something to catch up on."""

    def __init__(self) -> None:
        self._runners: dict[str, Runner] = {}
        self._trackers: dict[int, dict[str, Tracker]] = {}
        self._recovered: list[Task] = []
        self._start_locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    def register(self, kind: str, runner: Runner) -> None:
        """Name the runner of a kind of task. Call it in a feature's `start`, so that a restart finds it."""
        if self._runners.setdefault(kind, runner) is not runner:
            raise ConfigError(f"Two features run tasks of the kind {kind!r}. Rename one of them.")

    async def run(
        self, ctx: Context, kind: str, description: str, spec: Spec, *, key: str, wait: bool = True, sends: bool = False
    ) -> str | Result:
        """Start a task for this tool call, and return the call's result. Safe to run again with the same `ctx.id`.

        With `wait=False` it is acknowledged at once. `sends` says that its work sends data off the machine.
        A sub-agent has no later turn in which to hear of a task. So its call waits for the end, and ends the task too.
        """
        ctx = _silent_for_child(ctx)
        # Reads end in any order, and of two calls the first must get the last free place, or count as the original.
        async with self._start_locks.setdefault(ctx.conversation.id, asyncio.Lock()):
            found = await self._earlier(ctx)
            found = found or self._start(
                ctx, kind, description, await spec() if callable(spec) else spec, key, wait, sends
            )
        if not isinstance(found, Tracker):
            return found
        try:
            await asyncio.sleep(0)  # the follower takes the lock, so nothing is acknowledged before it is stored
            result = await found.wait(ctx)
            while _is_child(ctx) and found.task.active and self._started_by(ctx):  # unless it has been erased
                result = await found.wait_for_next(ctx)
            return result
        finally:
            if _is_child(ctx) and self._started_by(ctx):
                await asyncio.shield(found.abandon())

    async def rejoin(self, ctx: Context) -> str | Result | None:
        """The result of this call, if it had started its task before a crash."""
        found = await self._earlier(ctx)
        return await found.wait(ctx) if isinstance(found, Tracker) else found

    async def resume(self, ctx: Context, tracker: Tracker, text: str) -> str | Result:
        """Give a task more input for this tool call, and return the call's result."""
        ctx, task = _silent_for_child(ctx), tracker.task
        async with tracker.lock:
            if task.call != ctx.id:  # or else this call is being run again, and must not type twice
                tracker.runner.check_resume(task, text)
                if not task.active:
                    self._check_room(ctx)
                task.status, task.ended, task.report, task.notice_due = "running", None, None, None
                task.call, task.turn, task.held = ctx.id, ctx.turn, True
                tracker.follow(partial(tracker.runner.resume, ctx, task, text))
        await asyncio.sleep(0)
        return await tracker.wait(ctx)

    def find(self, ctx: Context, prefix: str) -> Tracker:
        """One of the conversation's tasks that the sender may control."""
        trackers, wanted = self._trackers.get(ctx.conversation.id, {}), prefix.strip().lower()
        if not (found := [task_id for task_id in trackers if wanted and task_id.startswith(wanted)]):
            raise ToolError(ctx.say(UNKNOWN, id=clip(prefix, 40)))
        if len(found) > 1:
            raise ToolError(ctx.say(AMBIGUOUS, ids=", ".join(found)))
        if ctx.role is not Role.OWNER and trackers[found[0]].task.creator.address != ctx.sender.address:
            raise ToolError(ctx.say(NOT_YOURS))
        return trackers[found[0]]

    def current(self, conversation_id: int) -> list[Tracker]:
        """The conversation's tasks that are active or have just ended, newest first."""
        return list(reversed(self._trackers.get(conversation_id, {}).values()))

    def active(self, conversation_id: int) -> list[Task]:
        return [tracker.task for tracker in self.current(conversation_id) if tracker.task.active]

    async def load(self, host: Host) -> list[Task]:
        """Read the tasks that were current when the bot last ran."""
        self.host, self.bell = host, Bell(host.clock)
        self._recovered = await host.store.read(store.current, host.clock.now_ms() - self._ttl_ms)
        return self._recovered

    async def serve(self) -> None:
        """Follow the loaded tasks, send what is due, and drop the tasks that ended long enough ago."""
        recovered = self._reattach()
        try:
            for tracker in recovered:
                if tracker.task.answer == "none":  # a sub-agent's, and the restart has ended that agent
                    await tracker.abandon()
            while True:
                self.bell.reset()
                for tracker in list(self._all()):
                    await tracker.catch_up()
                    if (closed := tracker.task.closed) and closed + self._ttl_ms <= self.host.clock.now_ms():
                        self._drop(tracker.task)
                has_deadline = any(each.task.held or each.task.notice_due or each.task.ended for each in self._all())
                await self.bell.wait(1 if has_deadline else None)
        except asyncio.CancelledError:
            await self.stop(end_work=False)
            raise

    async def stop(self, end_work: bool) -> None:
        self._reattach()
        why = "The bot was stopped."
        stops = [each.cancel("notice", why) if end_work else each.detach() for each in self._all()]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*stops, return_exceptions=True), STOP_SECONDS)

    async def erase(self, doomed: Iterable[Task]) -> None:
        trackers = [tracker for task in doomed if (tracker := self._drop(task))]
        await asyncio.gather(*(tracker.erase() for tracker in trackers))

    async def _earlier(self, ctx: Context) -> Tracker | str | None:
        """This call's task if it is current, or its acknowledgement if it is long over."""
        if tracker := self._started_by(ctx):
            return tracker
        earlier = await self.host.store.read(store.get, ctx.conversation.id, store.id_for(ctx.conversation.id, ctx.id))
        return reports.acknowledgement(earlier) if earlier else None

    def _started_by(self, ctx: Context) -> Tracker | None:
        return self._trackers.get(ctx.conversation.id, {}).get(store.id_for(ctx.conversation.id, ctx.id))

    def _start(
        self, ctx: Context, kind: str, description: str, spec: Json, key: str, wait: bool, sends: bool
    ) -> Tracker | str:
        """The new task, or the acknowledgement of an active one with the same key."""
        conversation_id = ctx.conversation.id
        if same := next((task for task in self.active(conversation_id) if (task.kind, task.key) == (kind, key)), None):
            return reports.acknowledgement(same, duplicate=True)
        self._check_room(ctx)
        task = Task(
            id=store.id_for(conversation_id, ctx.id),
            conversation_id=conversation_id,
            kind=kind,
            description=reports.describe(description),
            spec=spec,
            key=key,
            creator=ctx.sender,
            role=ctx.role,
            answer=ctx.inputs[0].answer if ctx.inputs else "send",
            started=self.host.clock.now_ms(),
            call=ctx.id,
            turn=ctx.turn,
            held=wait,
            sends=sends,
        )
        tracker = self._track(task)
        tracker.follow(partial(tracker.runner.start, ctx, task))
        return tracker

    def _reattach(self) -> list[Tracker]:
        """Follow the tasks that `load` found. By now the features that start later have registered their runners."""
        trackers, self._recovered = [self._track(task) for task in self._recovered], []
        for tracker in trackers:
            if tracker.task.notice_due:  # the turn that the restart interrupted gets its time again
                tracker.task.notice_due = self.host.clock.now_ms() + NOTICE_MS
            if tracker.task.active:
                tracker.follow()
        return trackers

    def _track(self, task: Task) -> Tracker:
        tracker = Tracker(self.host, task, self._runners.get(task.kind), self.bell.ring)
        self._trackers.setdefault(task.conversation_id, {})[task.id] = tracker
        return tracker

    def _drop(self, task: Task) -> Tracker | None:
        trackers = self._trackers.get(task.conversation_id, {})
        tracker = trackers.pop(task.id, None)
        if not trackers:
            self._trackers.pop(task.conversation_id, None)
        return tracker

    def _all(self) -> Iterator[Tracker]:
        return (tracker for trackers in self._trackers.values() for tracker in trackers.values())

    def _check_room(self, ctx: Context) -> None:
        limits = TasksConfig.of(self.host.config)
        if len(self.active(ctx.conversation.id)) >= (limit := limits.max_jobs):
            raise ToolError(f"This chat has {limit} active tasks, its limit (tasks.max_jobs). Wait, or cancel one.")
        # Owners are exempt, or other chats could lock them out of their own machine.
        if ctx.role < Role.OWNER and sum(each.task.active for each in self._all()) >= (limit := limits.max_total_jobs):
            raise ToolError(f"The bot has {limit} active tasks in all, its limit (tasks.max_total_jobs). Try later.")

    @property
    def _ttl_ms(self) -> int:
        return round(AgentTasksConfig.of(self.host.config.entry_agent).task_terminal_ttl * 1000)


def _is_child(ctx: Context) -> bool:
    """Whether a sub-agent is calling. An isolated agent's tools work as its feature gave them."""
    return ctx.child is not None and ctx.isolation is None


def _silent_for_child(ctx: Context) -> Context:
    """The context, such that a sub-agent's task wakes nobody. No turn runs on an input that wants no answer."""
    if not _is_child(ctx):
        return ctx
    return replace(ctx, inputs=tuple(item.model_copy(update={"answer": "none"}) for item in ctx.inputs))
