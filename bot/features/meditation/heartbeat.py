"""Decides when a conversation meditates, and on what."""

import logging
from collections import Counter
from datetime import timedelta

from bot import NOBODY, ConfigError, Context, Host, Input, Tx
from bot.features.meditation import store as meditations
from bot.features.meditation.config import MeditationConfig
from bot.features.meditation.store import SOURCE, Due
from bot.features.tasks import Tasks
from bot.kit.background import WriteBehind
from bot.kit.text import first_line, stamp

log = logging.getLogger(__name__)

AT_ONCE = 2
SPACING_SECONDS = 1
FIRST_BEAT_SECONDS = 60  # not a whole interval, or a bot that restarts often would never meditate
MAX_TASKS = 8
NOTHING = "NOTHING"


class Heartbeat:
    def __init__(self, host: Host) -> None:
        self._host, self._config = host, MeditationConfig.of(host.config.entry_agent)
        self.ended = WriteBehind(host.store, host.clock, meditations.note_turns)

    async def keep_beating(self) -> None:
        await self._host.clock.sleep(min(self._config.interval, FIRST_BEAT_SECONDS))
        while True:
            try:
                await self._beat()
            except ConfigError as error:  # the prompt is being edited, which is no reason to stop the bot
                log.error("Meditation waits for the next interval. %s", error)
            await self._host.clock.sleep(self._config.interval)

    async def _beat(self) -> None:
        host = self._host
        while due := await self._next_due():
            ctx = await host.context(due.conversation_id, NOBODY)
            # The embedded model reflects badly, and answers would wait behind it.
            if ctx is None or ctx.model.is_embedded:
                await host.store.write(meditations.take, due)
                continue
            if await host.store.read(meditations.under_way) < AT_ONCE:
                await host.store.write(_begin, ctx, due, host.prompts.read(self._config.prompt_file))
            await host.clock.sleep(SPACING_SECONDS)

    async def _next_due(self) -> Due | None:
        await self.ended.flush()
        quiet_before = self._host.clock.now_ms() - round(self._config.min_gap * 1000)
        return await self._host.store.read(meditations.next_due, quiet_before)


def _begin(tx: Tx, ctx: Context, due: Due, instructions: str) -> None:
    here = due.conversation_id
    if meditations.take(tx, due) and tx.history(here).context():  # after /new there is nothing to review
        text = _prompt(tx, ctx, due, instructions)
        tx.wake(here, Input(text=text, time=tx.clock.now_ms(), source=SOURCE, answer="keep", idle_only=True))


def _prompt(tx: Tx, ctx: Context, due: Due, instructions: str) -> str:
    now, zone = tx.clock.now_ms(), tx.person(ctx.conversation.address).zone
    return ctx.host.prompts.get(
        "meditation-frame.md",
        now=stamp(now, zone),
        previous=stamp(due.previous, zone) if due.previous else "none",
        idle=timedelta(seconds=(now - due.quiet_since) // 1000),
        tasks=_tasks(tx, ctx, due),
        instructions=instructions,
        steps=MeditationConfig.of(ctx.agent).max_steps - 1,
        nothing=NOTHING,
    )


def _tasks(tx: Tx, ctx: Context, due: Due) -> str:
    """Those that are active, or have ended since the previous meditation."""
    everything = sorted(
        ctx.host.feature(Tasks).of_conversation(tx, due.conversation_id), key=lambda task: -task.started
    )
    recent = [task for task in everything if task.ended is None or task.ended >= (due.previous or 0)]
    counts = ", ".join(f"{count} {status}" for status, count in Counter(task.status for task in recent).items())
    troubled = [task for task in recent if task.status in ("suspect", "dead", "failed")][:MAX_TASKS]
    lines = [f"- {task.id} {task.status}: {first_line(task.description)}" for task in troubled]
    return "\n".join([counts or "none", *lines])
