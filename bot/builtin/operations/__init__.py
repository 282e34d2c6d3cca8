"""For whoever runs the bot as a service: its health, its running totals, and tools switched off everywhere."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from bot.core.config import Config
from bot.core.feature import Feature, ModelCall
from bot.core.host import Context, Host
from bot.core.storage import Tx
from bot.kit.tokens import usage_of

if TYPE_CHECKING:
    from fastapi import APIRouter

log = logging.getLogger(__name__)

NAME, DISABLED = "operations", "disabled_tools"
TURN_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, float("inf"))
ALWAYS_COUNTED = ("tasks", "reminders")
"""The HTTP API promises these counts, so they are 0 if no feature gives them."""


@dataclass(frozen=True, slots=True)
class Counts:
    """How much the whole bot holds. `pending`, `parked` and `failed` are messages in the outbox."""

    conversations: int
    inputs: int
    commands: int
    turns: int
    pending: int
    parked: int
    failed: int
    of_features: dict[str, int]


class Operations(Feature):
    def __init__(self, config: Config) -> None:
        super().__init__(NAME)
        self.turns = [0] * len(TURN_SECONDS)
        """How many turns took up to each of `TURN_SECONDS`, and longer than the one before."""
        self.turn_seconds = 0.0
        self.tokens = Counter(prompt=0, completion=0, cached=0)
        self.model_calls = Counter(answered=0, failed=0)

    async def start(self, host: Host) -> None:
        host.disabled_tools.update(await host.store.read(_disabled))

    async def switch_tool(self, host: Host, name: str, enable: bool) -> None:
        await host.store.write(_switch, name, enable)
        if enable:
            host.disabled_tools.discard(name)
        else:
            host.disabled_tools.add(name)

    async def after_model(self, ctx: Context, call: ModelCall) -> None:
        self.model_calls[outcome := "answered" if call.completion else "failed"] += 1
        log.debug("%s %s after %d ms in %s", call.model, outcome, call.milliseconds, ctx.conversation.address)
        if call.completion:
            used = usage_of(call.request, call.completion)
            self.tokens.update(prompt=used.prompt_tokens, completion=used.completion_tokens, cached=used.cached_tokens)

    async def after_turn(self, ctx: Context) -> None:
        if ctx.turn:  # its key is the time at which it began, or a little more
            seconds = max(ctx.host.clock.now_ms() - ctx.turn, 0) / 1000
            self.turns[bisect_left(TURN_SECONDS, seconds)] += 1
            self.turn_seconds += seconds
            log.debug("A turn in %s took %.1f s", ctx.conversation.address, seconds)

    def routes(self) -> "APIRouter":
        from bot.builtin.operations.routes import router

        return router


def count_work(tx: Tx, features: Sequence[Feature]) -> Counts:
    """Count the kernel's queues and every feature's unfinished work."""
    of_features = dict.fromkeys(ALWAYS_COUNTED, 0)
    for feature in features:
        try:
            of_features.update(feature.counts(tx))
        except Exception:
            log.exception("The feature %s could not count its work.", feature.name)
    [(conversations, inputs, commands, turns, pending, parked, failed)] = tx.execute(
        """SELECT (SELECT count(*) FROM conversations), (SELECT count(*) FROM inbox WHERE NOT is_command),
                  (SELECT count(*) FROM inbox WHERE is_command), (SELECT count(*) FROM turns),
                  (SELECT count(*) FROM outbox WHERE status = 'pending'),
                  (SELECT count(*) FROM outbox WHERE status = 'parked'),
                  (SELECT count(*) FROM outbox WHERE status = 'failed')"""
    )
    return Counts(conversations, inputs, commands, turns, pending, parked, failed, of_features)


def _disabled(tx: Tx) -> set[str]:
    return set(cast(list[str], tx.state(NAME).get(DISABLED) or []))


def _switch(tx: Tx, name: str, enable: bool) -> None:
    names = _disabled(tx) - {name} if enable else _disabled(tx) | {name}
    tx.state(NAME).set(DISABLED, [*sorted(names)])
