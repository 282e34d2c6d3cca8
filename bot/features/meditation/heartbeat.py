"""Decides when a conversation meditates, and on what."""

import logging
from collections import Counter
from datetime import timedelta

from bot.context.cards import first_line
from bot.context.render import stamp
from bot.core.chat import NOBODY, Input
from bot.core.errors import ConfigError
from bot.core.host import Context, Host
from bot.core.storage import Db
from bot.store import inbox, meditations, people, projection, tasks
from bot.store.behind import WriteBehind
from bot.store.meditations import SOURCE, Due

log = logging.getLogger(__name__)

AT_ONCE = 2
SPACING_SECONDS = 1
FIRST_BEAT_SECONDS = 60  # not a whole interval, or a bot that restarts often would never meditate
MOST_TASKS = 8
NOTHING = "NOTHING"


class Heartbeat:
    def __init__(self, host: Host) -> None:
        self._host, self._config = host, host.config.entry_agent.meditation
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
            if ctx is None or ctx.model.provider == "embedded":
                await host.store.write(meditations.take, due)
                continue
            if await host.store.read(meditations.under_way) < AT_ONCE:
                await host.store.write(_begin, ctx, due, host.prompts.read(self._config.prompt_file))
            await host.clock.sleep(SPACING_SECONDS)

    async def _next_due(self) -> Due | None:
        await self.ended.flush()
        quiet_before = self._host.clock.now_ms() - round(self._config.min_gap * 1000)
        return await self._host.store.read(meditations.next_due, quiet_before)


def _begin(db: Db, ctx: Context, due: Due, instructions: str) -> None:
    here = due.conversation_id
    if meditations.take(db, due) and projection.load(db, here):  # after /new there is nothing to review
        text = _prompt(db, ctx, due, instructions)
        inbox.add(db, here, Input(text=text, time=db.clock.now_ms(), source=SOURCE, answer="keep", idle_only=True))


def _prompt(db: Db, ctx: Context, due: Due, instructions: str) -> str:
    now, zone = db.clock.now_ms(), people.zone(db, ctx.conversation.address, ctx.zone)
    return ctx.host.prompts.get(
        "meditation-frame.md",
        now=stamp(now, zone),
        previous=stamp(due.previous, zone) if due.previous else "none",
        idle=timedelta(seconds=(now - due.quiet_since) // 1000),
        tasks=_tasks(db, due),
        instructions=instructions,
        steps=ctx.agent.meditation.max_steps - 1,
        nothing=NOTHING,
    )


def _tasks(db: Db, due: Due) -> str:
    """Those that are active, or have ended since the previous meditation."""
    everything = sorted(tasks.of_conversation(db, due.conversation_id), key=lambda task: -task.started)
    recent = [task for task in everything if task.ended is None or task.ended >= (due.previous or 0)]
    counts = ", ".join(f"{count} {status}" for status, count in Counter(task.status for task in recent).items())
    troubled = [task for task in recent if task.status in ("suspect", "dead", "failed")][:MOST_TASKS]
    lines = [f"- {task.id} {task.status}: {first_line(task.description)}" for task in troubled]
    return "\n".join([counts or "none", *lines])
