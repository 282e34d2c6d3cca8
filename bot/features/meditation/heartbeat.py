"""Decides when a conversation meditates, and on what."""

import asyncio
import logging
from collections import Counter
from datetime import timedelta

from bot import NOBODY, ConfigError, Context, Host, Input, Tx
from bot.features.meditation import store
from bot.features.meditation.config import MeditationConfig
from bot.features.meditation.store import SOURCE, Due
from bot.features.tasks import Tasks
from bot.kit.background import WriteBehind, every
from bot.kit.text import first_line, stamp

log = logging.getLogger(__name__)

MAX_AT_ONCE = 2
SPACING_SECONDS = 1
FIRST_BEAT_SECONDS = 60  # not a whole interval, or a bot that restarts often would never meditate
MAX_TASKS = 8
NOTHING = "NOTHING"


class Heartbeat:
    """Looks for quiet conversations at every interval, and starts their meditations a few at a time."""

    def __init__(self, host: Host) -> None:
        self._host, self._config = host, MeditationConfig.of(host.config.entry_agent)
        self.ended_turns = WriteBehind(host.store, host.clock, store.note_turns)

    async def serve(self) -> None:
        interval = self._config.interval
        async with asyncio.TaskGroup() as services:
            services.create_task(self.ended_turns.keep_flushing())
            services.create_task(every(self._host.clock, interval, self._beat, first=min(interval, FIRST_BEAT_SECONDS)))

    async def _beat(self) -> None:
        try:
            await self._begin_all_due()
        except ConfigError as error:  # the prompt is being edited, which is no reason to stop the bot
            log.error("Meditation waits for the next interval. %s", error)

    async def _begin_all_due(self) -> None:
        host = self._host
        while due := await self._next_due():
            ctx = await host.context(due.conversation_id, NOBODY)
            # The embedded model reflects badly, and answers would wait behind it.
            if ctx is None or ctx.model.is_embedded:
                await host.store.write(store.take, due)
                continue
            if await host.store.read(store.count_under_way) < MAX_AT_ONCE:
                await host.store.write(_begin, ctx, due, host.prompts.read(self._config.prompt_file))
            await host.clock.sleep(SPACING_SECONDS)

    async def _next_due(self) -> Due | None:
        await self.ended_turns.flush()
        quiet_before = self._host.clock.now_ms() - round(self._config.min_gap * 1000)
        return await self._host.store.read(store.next_due, quiet_before)


def _begin(tx: Tx, ctx: Context, due: Due, instructions: str) -> None:
    if store.take(tx, due) and tx.history(due.conversation_id).context():  # after /new there is nothing to review
        text = _prompt(tx, ctx, due, instructions)
        item = Input(text=text, time=tx.clock.now_ms(), source=SOURCE, answer="keep", idle_only=True)
        tx.wake(due.conversation_id, item)


def _prompt(tx: Tx, ctx: Context, due: Due, instructions: str) -> str:
    now, zone = tx.clock.now_ms(), tx.person(ctx.conversation.address).zone
    return ctx.host.prompts.get(
        "meditation-frame.md",
        now=stamp(now, zone),
        previous=stamp(due.previous, zone) if due.previous else "none",
        idle=timedelta(seconds=(now - due.quiet_since) // 1000),
        tasks=_task_summary(tx, ctx, due),
        instructions=instructions,
        steps=MeditationConfig.of(ctx.agent).max_steps - 1,
        nothing=NOTHING,
    )


def _task_summary(tx: Tx, ctx: Context, due: Due) -> str:
    """A summary of the tasks that are active, or have ended since the previous meditation."""
    tasks = sorted(ctx.host.feature(Tasks).of_conversation(tx, due.conversation_id), key=lambda task: -task.started)
    recent = [task for task in tasks if task.ended is None or task.ended >= (due.previous or 0)]
    counts = ", ".join(f"{count} {status}" for status, count in Counter(task.status for task in recent).items())
    troubled = [task for task in recent if task.status in ("suspect", "dead", "failed")][:MAX_TASKS]
    lines = [f"- {task.id} {task.status}: {first_line(task.description)}" for task in troubled]
    return "\n".join([counts or "none", *lines])
